/* What cuDNN is asked to compute. Each function fills a zeroed graph. */
#ifndef TRAINER_CUDA_GRAPHS_H
#define TRAINER_CUDA_GRAPHS_H

#include "trainer/cuda/descriptors.h"
#include "trainer/cuda/problem.h"

/* conv_graph.c. A tensor's id is its Side. */
void conv_graph(const ConvProblem *problem, OperationGraph *graph);

/* The same of a CALL_CONV with its bias, which is of its type, any residual and any ReLU. */
enum { TAIL_BIAS = SIDE_COUNT, TAIL_RESIDUAL, TAIL_TENSORS };
void conv_tail_graph(const Call *call, OperationGraph *graph);

/* attention_graph.c, for both directions. A tensor's id is its operand, or one of these, which are fp32. */
enum {
    FUSED_SCALE = ATTENTION_OPERANDS, /* these two: on the host */
    FUSED_ONE,
    FUSED_MEANS, /* going back: room for a number for each query */
    FUSED_TENSORS
};
void attention_graph(const Call *call, OperationGraph *graph);

/* Whether the cuDNN in use has a fused kernel for it, on that kind of card, that can be trusted. */
bool attention_fuses(const Call *call, int architecture, bool deterministic);

#endif
