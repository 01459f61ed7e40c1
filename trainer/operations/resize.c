/* Resizing the spatial axes: by a call for the usual filters, and by products for the rest. */
#include "trainer/operations/operations.h"

/* ---- Attribute: `call.interpolation`. ---- */

static void resize_shape(Node *node)
{
    node_yield(node, RESIZE_TO, node->operands[RESIZE_FROM]->type, node->shape);
}

static const Operation backward_operation = {"resize_gradient", resize_shape, .call = CALL_RESIZE_BACKWARD,
                                             .channels_last = true};

static void resize_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    dx[RESIZE_FROM] = APPLY(node->network, &backward_operation, .operands = {[RESIZE_FROM] = dy},
                            .attributes = node->attributes, .shape = node->operands[RESIZE_FROM]->shape);
}

static const Operation resize_operation = {"resize", resize_shape, resize_gradient, .call = CALL_RESIZE,
                                           .channels_last = true};

Value interpolate(Value x, Shape like, Interpolation interpolation)
{
    like.dims[0] = value_samples(x);
    like.dims[1] = value_channels(x);
    return APPLY(network_of(x), &resize_operation, .operands = {[RESIZE_FROM] = x},
                 .attributes.call.interpolation = interpolation, .shape = like);
}

/* ---- Attribute: `call.resampling`. ---- */

static void weights_shape(Node *node)
{
    node_yield(node, RESAMPLING_WEIGHTS, DTYPE_F32, node->shape);
}

static const Operation weights_operation = {"resampling", weights_shape, .call = CALL_RESAMPLING};

static Value resample_axis(Value x, int axis, int64_t size, ResamplingParams params)
{
    int last = x->shape.rank - 1;
    int64_t inputs = x->shape.dims[axis];
    Axes order = axes_moved(x->shape.rank, axis, last);
    Value weights = APPLY(network_of(x), &weights_operation, .attributes.call.resampling = params,
                          .shape = SHAPE(size, inputs));
    weights = transpose(weights);
    Value lines = permute(widen(x), order);
    Value y = matmul(reshape(lines, SHAPE(value_count(x) / inputs, inputs)), weights, NULL);
    return permute(reshape(y, shape_resize(lines->shape, last, size)), axes_inverse(order));
}

/* At an uneven ratio PyTorch finds the nearest place in floating point, and the call in whole numbers. */
static bool call_serves(int64_t inputs, int64_t outputs, ResamplingParams params)
{
    enum { LONGEST_SIDE = 32767 };
    bool is_plain = !params.corners && !params.antialias && inputs <= LONGEST_SIDE &&
                    outputs <= LONGEST_SIDE &&
                    (params.factor == 0 || params.factor * (float)inputs == (float)outputs);
    return is_plain &&
           (params.filter == RESAMPLE_LINEAR || (params.filter == RESAMPLE_NEAREST && outputs % inputs == 0));
}

Value resample(Value x, Shape like, const ResamplingParams by_axis[SHAPE_MAX_RANK])
{
    bool by_call = true;
    bool changes = false;
    for (int axis = FIRST_SPATIAL_AXIS; axis < like.rank; axis++) {
        by_call &= call_serves(x->shape.dims[axis], like.dims[axis], by_axis[axis]);
        changes |= x->shape.dims[axis] != like.dims[axis];
    }
    if (by_call && changes)
        return interpolate(x, like,
                           by_axis[FIRST_SPATIAL_AXIS].filter == RESAMPLE_LINEAR ? INTERPOLATE_LINEAR
                                                                                 : INTERPOLATE_NEAREST);
    for (int axis = FIRST_SPATIAL_AXIS; axis < like.rank && changes; axis++)
        x = resample_axis(x, axis, like.dims[axis], by_axis[axis]);
    return x;
}
