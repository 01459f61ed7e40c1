/* The arithmetic behind the emulated cuDNN, done by the CPU backend. */
#ifndef TESTS_EMULATION_CONVOLUTION_H
#define TESTS_EMULATION_CONVOLUTION_H

#include "trainer/calls/calls.h"

typedef enum { FLAW_NONE, FLAW_TF32, FLAW_NOISE, FLAW_WRONG, FLAW_CRASH, FLAW_HANG } Flaw;

/* In every direction the tensors are the convolution's input, weights and output, or their gradients. */
typedef struct {
    CallKind direction;
    Window window;
    Tensor tensors[3];
    Flaw flaw;
    void *workspace;
    size_t workspace_bytes;
} Convolution;

/* A WorkFunction. */
bool convolution_compute(void *arguments);

#endif
