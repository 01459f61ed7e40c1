/* From a network's forward pass to a program for one backend. */
#ifndef TRAINER_COMPILER_COMPILE_H
#define TRAINER_COMPILER_COMPILE_H

#include "trainer/program/program.h"

typedef struct {
    DType precision;
    bool casts_weights; /* these two as in BackendTable */
    unsigned fusions;
    /* For SCHEME_FOLD_BATCHES: the fewest outputs of a norm layer that is folded. 0: none is. */
    int64_t folds_from;
    bool adds;       /* gradients and meters are added to those of earlier micro-batches */
    bool reduces;    /* gradients are summed over the ranks */
    bool head_only;  /* the other parameters get gradients of 0 */
    bool recomputes; /* as model.recompute */
    /* If `listing` is set, it gets what the pass of that name leaves. */
    const char *listed;
    Text *listing;
} CompileOptions;

/* Runs the passes in order, and verifies what each leaves. They change the network. */
Status compile(Network *network, const CompileOptions *options, Program **program);

/* The gradients are sent in buckets as the backward pass completes them. The first is completed last, and is
 * left for the update to send with the meters and votes. */
size_t first_bucket_bytes(const Variables *variables);

#endif
