/* From a network to ONNX's nodes, for batches of any size.
 *
 * A network is built for one size of batch, so the translation reads two of them side by side: a size that is
 * the same in both is fixed, and any other must be a multiple of the batch's. Every tensor becomes fp32.
 * Failures stick to the network, as they do while it is built. */
#ifndef TRAINER_ONNX_TRANSLATION_H
#define TRAINER_ONNX_TRANSLATION_H

#include "trainer/onnx/export.h"
#include "trainer/operations/operations.h"

typedef struct {
    OnnxGraph *graph;
    Network *network;
    Network *twin;       /* the same for a batch of another size */
    const char *weights; /* the state's block, with PyTorch's layouts */

    Wire image;
    Wire samples; /* i64 [1], once something has needed it */
    Wire *wires;  /* these two by the values' numbers */
    Value *twins;
    OnnxResult results[TASK_MAX_OUTPUTS];
    int result_count;
} Translation;

/* ---- translation.c ---- */

/* Builds the networks, which declares their variables. Close it even if this fails. */
Status translation_open(Translation *self, const NetworkSource *source, OnnxGraph *graph);
void translation_close(Translation *self);

/* Adds the input and the nodes, and fills `results`. The graph points into `weights`, which may be filled
 * later. */
Status translation_run(Translation *self, const void *weights);

/* Of a value that has been translated, or that is on demand. NULL for NULL. */
Wire wire_of(Translation *self, Value x);

/* The same node in the other network. */
const Node *twin_of(const Translation *self, const Node *node);

/* From a node's sizes in the two networks: each as it is if it is fixed, and as -k if it is k times the
 * batch's. */
Shape sizes_compare(const Node *node, Shape ours, Shape theirs);
Shape sizes_of(const Translation *self, Value x);

static inline int sizes_count_free(Shape sizes)
{
    int count = 0;
    for (int axis = 0; axis < sizes.rank; axis++)
        count += sizes.dims[axis] < 0;
    return count;
}

/* Those sizes as they are when the model runs: i64 [rank]. */
Wire sizes_wire(Translation *self, Shape sizes);

/* ---- operations.c ---- */

typedef struct {
    const char *operation;
    Wire (*translate)(Translation *self, const Node *node);
    bool on_demand; /* its readers may see through it, so it is translated only if one asks for its wire */
} Rule;

/* NULL if there is none. */
const Rule *rule_for(const Operation *operation);

/* ---- elements.c ---- */

Wire translate_element(Translation *self, const Node *node);

#endif
