/* What the families of calls have in common: tensors, activations and windows. */
#ifndef TRAINER_CALLS_COMMON_H
#define TRAINER_CALLS_COMMON_H

#include "base/dtype.h"

enum { TENSOR_ALIGNMENT = 256, SPATIAL_AXES = 3 };

/* `data` is device memory, which only the CPU backend lets the host touch. An absent operand is all zero. */
typedef struct {
    void *data;
    DType type;
    Shape shape;
} Tensor;

/* Slopes are 0 at corners. A NaN stays a NaN, though a product's own activation may lose it. */
typedef enum {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_RELU6,
    ACTIVATION_SIGMOID,
    ACTIVATION_SILU, /* the only one whose slope cannot be told from its output */
} Activation;

/* Depth, height, width. A 2D operation has kernel and stride 1 and no padding in depth. */
typedef struct {
    int kernel[SPATIAL_AXES];
    int stride[SPATIAL_AXES];
    int padding[SPATIAL_AXES];
} Window;

PORTABLE bool tensor_present(const Tensor *tensor)
{
    return tensor->type != DTYPE_NONE;
}

PORTABLE int64_t tensor_count(const Tensor *tensor)
{
    int64_t count = 1;
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        count *= tensor->shape.dims[axis];
    return count;
}

PORTABLE size_t tensor_bytes(const Tensor *tensor)
{
    return (size_t)tensor_count(tensor) * dtype_bytes(tensor->type);
}

PORTABLE int64_t tensor_channels(const Tensor *tensor)
{
    return tensor->shape.dims[tensor->shape.rank - 1];
}

PORTABLE int64_t tensor_rows(const Tensor *tensor)
{
    return tensor_count(tensor) / tensor_channels(tensor);
}

#endif
