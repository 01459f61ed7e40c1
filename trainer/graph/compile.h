/* From a forward pass to programs: fusion, gradients, a memory plan, and lowering to backend calls. */
#ifndef TRAINER_GRAPH_COMPILE_H
#define TRAINER_GRAPH_COMPILE_H

#include "trainer/executable.h"
#include "trainer/graph/graph.h"

/* Runs the passes below that apply to the graph's variant, in their order. */
void graph_compile(Graph *graph);

/* Appends each pass of a compiled graph to its program, a job for each node. */
Status graph_lower(const Graph *graph, Executable executables[PROGRAM_PARTS]);

/* Points those jobs' operands into the regions. It may be done again when a region has moved. */
void graph_bind(const Graph *graph, Executable executables[PROGRAM_PARTS], void *const bases[REGION_COUNT]);

/* ---- The passes ---- */

/* Merges additions and activations into the convolution or norm layer before them. */
void graph_fuse(Graph *graph);

/* For inference: merges norm layers into the weights of the convolution before them. */
void graph_fold_norms(Graph *graph);

/* For training: appends the backward pass. */
void graph_differentiate(Graph *graph);

/* Sums the gradients over the ranks in the background, a bucket at a time as the backward pass completes
 * them. The first bucket is completed last, and is left for the update to send with the meters and votes. */
void graph_reduce_gradients(Graph *graph);
size_t graph_first_bucket_bytes(const Network *network);

/* Removes the nodes whose results nothing uses. */
void graph_prune(Graph *graph);

/* For inference: moves what does not depend on the batch into PROGRAM_PREPARE. */
void graph_hoist_constants(Graph *graph);

/* Gives every value in the arena its offset, and sets `arena_bytes`. */
void graph_plan_memory(Graph *graph);

#endif
