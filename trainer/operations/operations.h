/* The operations that every task can use, with PyTorch's meanings. Each function adds a node to the network
 * of its first value. The file named in a heading has the rows (network/operation.h).
 *
 * C does not fix the order in which arguments are evaluated, so give a call at most one that adds nodes. */
#ifndef TRAINER_OPERATIONS_OPERATIONS_H
#define TRAINER_OPERATIONS_OPERATIONS_H

#include "trainer/network/operation.h"

/* ---- sources.c: where values come from ---- */

/* One of the batch's device tensors; NULL if it has none of that name. */
Value input(Network *network, const char *name);

/* Each variable has one value in a network. For inference it is its average's, if model.ema keeps one. */
Value variable_value(Network *network, const Variable *variable);

/* In fp32, with all elements alike. They take no memory unless a call needs them. */
Value number(Network *network, double value);
Value filled(Network *network, Shape shape, double value);
/* The same in i32. */
Value filled_integers(Network *network, Shape shape, int value);

/* Draws from [0, 1) of shape [N, ...], which depend on the sample's key, the salt and their place alone. */
Value uniform(Network *network, Shape shape, uint32_t salt);
/* Draws for a whole step, alike on all ranks: they depend on the seed, the count of updates and the salt. */
Value uniform_shared(Network *network, Shape shape, uint32_t salt);

/* (x / 255 + shift - mean) / std of u8 [N, C, ...], in fp32 or narrowed. `shift` [N, C] may be NULL. */
Value normalize_bytes(Value x, Value shift, NormalizeParams params, bool narrows);

/* ---- sinks.c: where they go ---- */

/* Hands the value to the host, row-major and in fp32. `name` must outlive the program. */
void output(const char *name, Value x);

/* Reports the mean of x's elements as one of the task's meters. Means are weighted by samples over ranks and
 * micro-batches. */
void meter(const char *name, Value x);

/* The same for the loss. */
void minimize(Value x);

/* Leaves a parameter's gradient, or a queue's arrivals, for the update. Micro-batches add theirs up. */
void deposit(const Variable *variable, Value x);

/* ---- elements.c: any row of calls/elements.h. Operands broadcast, and the narrowest type wins. ---- */

Value unary(Element element, Value a);
Value binary(Element element, Value a, Value b);
Value binary_with(Element element, Value a, double b);

Value add(Value a, Value b);
Value sub(Value a, Value b);
Value mul(Value a, Value b);
Value scaled(Value x, double factor);
Value relu(Value x);

/* To the run's precision, which then spreads to all that follows, and back to fp32. */
Value narrow(Value x);
Value widen(Value x);

/* For gradient rules, which know the types. */
Value cast(Value x, DType type);

/* ---- views.c: rearrangements ---- */

Value reshape(Value x, Shape shape);
Value permute(Value x, Axes axes);
Value expand(Value x, Shape shape);
Value slice(Value x, int axis, int64_t first, int64_t count);
/* Every `stride`th place from `first` on. The last must lie within x, and x have an axis to spare. */
Value slice_every(Value x, int axis, int64_t first, int64_t count, int64_t stride);
Value concat(const Value *parts, int count, int axis);
Value stop_gradient(Value x);

/* Of the last two axes. */
Value transpose(Value x);

/* Between [N, C, ...], which layers take, and [N, ..., C], which batches and the host have. */
Value channels_first(Value x);
Value channels_last(Value x);

/* A vector, shaped to broadcast along that axis of a tensor of that rank. */
Value along_axis(Value vector, int axis, int rank);

/* Makes an axis `size` long, with x from `before` on and `padding` elsewhere. */
Value pad(Value x, int axis, int64_t before, int64_t size, double padding);

/* ---- sums.c: they are fp32 ---- */

/* `scale` times the sum over the axes along which `shape` would have to expand to be x's. */
Value sum_to(Value x, Shape shape, double scale);

/* Over the axes from `first` on, which go. */
Value sum_from(Value x, int first, double scale);
Value mean_from(Value x, int first);

/* For the gradient of a bias: over all axes but 1. */
Value sum_by_channel(Value x);

/* ---- gather.c, maxima.c ---- */

/* For index [N, R, J], each of N * R rows is the weighted sum of J of its own sample's rows of x. `weights`
 * may be NULL. The second is its transpose, with that many rows. */
Value gather(Value x, Value index, Value weights);
Value scatter(Value x, Value index, Value weights, int64_t rows);

/* The places along an axis that `index` (i32) lists, all of which must exist. */
Value take(Value x, int axis, Value index);

/* Of [rows, C], over each of so many runs of rows, which are equal unless `live` says where they end. */
Value maximum_of_runs(Value x, Value live, int64_t runs);

/* The axis stays, with size 1. The gradient goes to the first of equals. */
Value maximum_along(Value x, int axis);

/* ---- conv.c, dilation.c, matmul.c ---- */

/* Of [N, C, (D,) H, W] by [K, C / groups, ...]. Here and below, `bias` may be NULL. */
Value convolve(Value x, Value w, Value bias, ConvParams params);

/* The same with the filters' taps so far apart, by depth, height and width. */
Value convolve_dilated(Value x, Value w, Value bias, ConvParams params, const int dilation[SPATIAL_AXES]);

/* The transpose of the convolution that leads from `shape` to x's. */
Value convolve_transposed(Value x, Value w, Value bias, ConvParams params, Shape shape);

/* The gradient of filters of that shape. Its node also makes that of the bias. */
Value convolve_filters(Value x, Value dy, ConvParams params, Shape shape);

/* [M, K] times [K, N], plus [N]. Any earlier axes broadcast. */
Value matmul(Value a, Value b, Value bias);

/* ---- attention.c, softmax.c, standardize.c ---- */

/* softmax(scale * queries keys^T + bias) values, of [B, heads, L, E], [B, heads, S, E] and [B, heads, S, V].
 * `bias` broadcasts to [B, heads, L, S], and may be NULL. A query that it hides all keys from gets zeros. */
Value attend(Value queries, Value keys, Value values, Value bias, double scale);

/* Along the last axis. */
Value softmax(Value x);

/* In fp32, with mean 0 and variance 1 over the axes along which `statistics` would expand to x's shape. */
Value standardize(Value x, Shape statistics, double epsilon);

/* Its node's inputs: the result as general operations compute it, x, and the inverse of the deviation. */
enum { STANDARDIZE_Y, STANDARDIZE_X, STANDARDIZE_INVERSE };

/* ---- norm.c ---- */

/* `live` is that of a sparse x (calls/calls.h), or NULL. */
enum {
    BATCH_NORM_X,
    BATCH_NORM_GAMMA,
    BATCH_NORM_BETA,
    BATCH_NORM_MEAN,
    BATCH_NORM_VARIANCE,
    BATCH_NORM_BATCHES, /* present if the batch's own statistics are used, which updates the stored ones */
    BATCH_NORM_LIVE,
    BATCH_NORM_RESIDUAL,
    BATCH_NORM_Y,
    BATCH_NORM_COEFFICIENTS,
};

/* The same as in CALL_NORM_BACKWARD_SUMS and CALL_NORM_BACKWARD_APPLY. */
enum {
    NORM_GRADIENT_DY,
    NORM_GRADIENT_DY2,
    NORM_GRADIENT_X,
    NORM_GRADIENT_Y,
    NORM_GRADIENT_COEFFICIENTS,
    NORM_GRADIENT_LIVE,
    NORM_GRADIENT_DX,
    NORM_GRADIENT_DGAMMA,
    NORM_GRADIENT_DBETA,
    NORM_GRADIENT_DZ,
};

/* Whether the layer takes its statistics over all ranks. */
bool norm_is_synchronized(const Node *norm);

/* ---- window.c: what convolutions and pools share ---- */

enum { FIRST_SPATIAL_AXIS = 2 };

/* Which of a window's sides lies along that axis of a tensor of that rank. */
static inline int window_side(int rank, int axis)
{
    return SPATIAL_AXES - rank + axis;
}

/* The current layer's window does not fit in its input. */
void window_fail(Network *network);

/* For shape rules: that of the result of sliding the window over x, with x's channels. */
Shape window_result(const Node *node, Shape x, const Window *window);

/* "3, stride 2", or by axis where the axes of an input of that rank differ: "1x3x3, stride 1x2x2". */
void window_describe(const Window *window, int rank, Text *text);

/* ---- pool.c, resize.c ---- */

Value window_maximum(Value x, Window window);

typedef struct {
    Window window;
    bool rounds_up; /* PyTorch's ceil_mode */
} Pool;

/* Of a window of any size. */
Value pool_maximum(Value x, Pool pool);
Value pool_mean(Value x, Pool pool, bool counts_padding);

/* To the spatial axes of `like`, a shape of x's rank. The second has one filter for all axes. */
Value interpolate(Value x, Shape like, Interpolation interpolation);
Value resample(Value x, Shape like, const ResamplingParams by_axis[SHAPE_MAX_RANK]);

/* ---- losses.c: of logits, as in calls/calls.h. They are fp32, and begin a layer named "loss". ---- */

/* Of [N, K], by sample. `*hits` gets 1 for each sample that is classified correctly. */
Value cross_entropy(Value logits, Value labels, LossParams params, Value *hits);
/* The same for a share of each class. `weights` [K] may be NULL, and a hit counts as its class's share. */
Value soft_cross_entropy(Value logits, Value targets, Value weights, LossParams params, Value *hits);
Value binary_cross_entropy(Value logits, Value targets);
Value two_way_loss(Value logits, Value targets, LossParams params);

/* By frame, of [N, frames, pixels], over the `hardest` part of each frame's pixels. */
Value mask_loss(Value logits, Value truth, double hardest, Value *overlap);

/* Of maps [N, K, H, W]. `census` may be NULL. */
Value centre_loss(Value logits, Value targets, Value census, CentreParams params);

/* ---- ranks.c: in fp32, with the same result on every rank ---- */

Value sum_over_ranks(Value x);

/* The rows of x [N, K] on all ranks, with rows of `padding` here and there between them. */
Value gather_rows(Value x, double padding);

/* ---- The rows that passes and layers know ---- */

extern const Operation variable_operation, deposit_operation, element_operation, expand_operation,
    permute_operation, reshape_operation, conv_operation, batch_norm_operation, norm_gradient_operation;
extern const Operation constant_operation, concat_operation, matmul_operation, standardize_operation,
    layer_norm_operation, layer_norm_gradient_operation, conv_transposed_operation;

/* For listings, of a node that has absorbed an activation. */
static inline const char *activation_suffix(Activation activation)
{
    static const char *const suffixes[] = {"", " with RELU", " with RELU6", " with SIGMOID", " with SILU"};
    return suffixes[activation];
}

/* Such a node has its inputs by Argument. */
static inline bool node_is_formula(const Node *node, Element element, Formula formula)
{
    return node->operation == &element_operation && node->attributes.element == element &&
           node->attributes.formula == formula;
}

#endif
