/* The compiler's passes, in their order. Each has a file of its name. */
#ifndef TRAINER_COMPILER_PASSES_H
#define TRAINER_COMPILER_PASSES_H

#include "trainer/compiler/compile.h"

/* These find the network pruned and its readers counted. */
typedef void NetworkPass(Network *network, const CompileOptions *options);

/* Gives each value the type that it has at the run's precision. */
NetworkPass pass_precision;

/* Makes one node of each layer norm. */
NetworkPass pass_layer_norms;

/* For training: merges norm layers into the convolutions of one tap before them, where that saves passes. */
NetworkPass pass_fold_batches;

/* For training: appends the backward pass. */
NetworkPass pass_differentiate;

/* Joins the gradients of a tensor's slices, which would be padded and added. */
NetworkPass pass_pieces;

/* For inference: merges norm layers into the weights of the convolution before them. */
NetworkPass pass_fold;

/* Merges additions and activations, and their gradients, into the products and norm layers beside them. */
NetworkPass pass_patterns;

/* For training: has the backward pass compute the values within each block again, and not keep them. */
NetworkPass pass_recompute;

/* Gives each value its strides, and each node its plain instructions. */
Program *pass_layout(const Network *network, const CompileOptions *options);

/* These find the uses of buffers counted. */
typedef void ProgramPass(Program *program, const CompileOptions *options);

/* For inference: moves what does not depend on the batch into PROGRAM_PREPARE. */
ProgramPass pass_hoist;

/* Has calls write their results where those would only be copied to, such as among the gradients. */
ProgramPass pass_direct;

/* Merges expressions, so that elements cross the memory bus fewer times. */
ProgramPass pass_fuse;

/* Sums the gradients over the ranks in the background, a bucket at a time. */
ProgramPass pass_buckets;

/* Puts the products that give the gradients of weights on a second stream, as nothing waits for them. */
ProgramPass pass_aside;

/* Gives every buffer in the arena its offset, and sets `arena_bytes`. */
ProgramPass pass_memory;

#endif
