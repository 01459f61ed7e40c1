/* The emulated cuDNN's graphs of several operations. */
#ifndef TESTS_EMULATION_FUSION_H
#define TESTS_EMULATION_FUSION_H

#include "tests/emulation/convolution.h"
#include "tests/emulation/descriptions.h"

/* Queues the operations of `graph` on the tensors of `pack`. Of the flaws it knows FLAW_WRONG. */
void fusion_queue(const Description *graph, const Description *pack, Flaw flaw, cudaStream_t stream,
                  int cost);

#endif
