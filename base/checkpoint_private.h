/* What checkpoint.c and weights.c share. */
#ifndef BASE_CHECKPOINT_PRIVATE_H
#define BASE_CHECKPOINT_PRIVATE_H

#include "base/checkpoint.h"
#include "base/safetensors.h"
#include "base/text.h"

#define MODEL_PREFIX "model."

struct Checkpoint {
    Safetensors file;
    int64_t step;
};

bool checkpoint_claimed_by(const Safetensors *file);
HostTensor state_tensor(StateView state, size_t index);

/* Appends "[64, 3, 7, 7]". */
void shape_describe(Shape shape, Text *text);

#endif
