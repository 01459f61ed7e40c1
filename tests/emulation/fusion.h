/* The emulated cuDNN's graphs of several operations. */
#ifndef TESTS_EMULATION_FUSION_H
#define TESTS_EMULATION_FUSION_H

#include "tests/emulation/convolution.h"
#include "tests/emulation/descriptions.h"

/* The output of the last operation, which must be pointwise. */
const Description *fusion_result(const Description *graph);

/* Queues the operations of `graph` on the tensors of `pack`. If it has `convolved`, the first is done, and
 * has left its output in the result. Of the flaws it knows FLAW_WRONG. */
void fusion_queue(const Description *graph, const Description *pack, bool convolved, Flaw flaw,
                  cudaStream_t stream, int cost);

#endif
