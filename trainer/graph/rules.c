/* The gradients of the common operations, in terms of operations, and the table of all rules. */
#include "trainer/graph/backward.h"
#include "trainer/graph/layers.h"

/* ---- Element by element ---- */

/* The gradient before an activation that has produced y. Only SiLU needs its input x. */
static Value before_activation(Activation activation, Value x, Value y)
{
    Value dy = gradient_of(y);
    if (activation == ACTIVATION_NONE)
        return dy;
    bool from_x = activation == ACTIVATION_SILU;
    Value dx = value_like(dy);
    EMIT(y->graph, CALL_ACTIVATE_BACKWARD, .params.activation = activation,
         .operands = {[ACTIVATE_BACKWARD_DY] = dy,
                      [ACTIVATE_BACKWARD_X] = from_x ? x : NULL,
                      [ACTIVATE_BACKWARD_Y] = from_x ? NULL : y,
                      [ACTIVATE_BACKWARD_DX] = dx});
    return dx;
}

/* A constant passes no gradient on. */
static void fill_rule(Backward *backward, Node *node)
{
    (void)backward;
    (void)node;
}

static void copy_rule(Backward *backward, Node *node)
{
    Value x = node->operands[COPY_X];
    gradient_add(backward, x, cast(gradient_of(node->operands[COPY_Y]), x->type));
}

static void add_rule(Backward *backward, Node *node)
{
    Value dz = before_activation(node->params.activation, NULL, node->operands[ADD_Y]);
    gradient_add(backward, node->operands[ADD_A], dz);
    gradient_add(backward, node->operands[ADD_B], dz);
}

static void activate_rule(Backward *backward, Node *node)
{
    Value x = node->operands[ACTIVATE_X];
    gradient_add(backward, x, before_activation(node->params.activation, x, node->operands[ACTIVATE_Y]));
}

static void dropout_rule(Backward *backward, Node *node)
{
    Value dy = gradient_of(node->operands[DROPOUT_Y]);
    Value dx = value_like(dy);
    EMIT(backward->graph, CALL_DROPOUT, .params = node->params,
         .operands = {[DROPOUT_X] = dy, [DROPOUT_KEYS] = node->operands[DROPOUT_KEYS], [DROPOUT_Y] = dx});
    gradient_add(backward, node->operands[DROPOUT_X], dx);
}

static void splice_rule(Backward *backward, Node *node)
{
    Value dy = gradient_of(node->operands[SPLICE_Y]);
    int64_t start = -node->params.first_channel;
    for (int part = 0; part < SPLICE_PARTS && node->operands[part]; part++) {
        Value x = node->operands[part];
        if (wants_gradient(x))
            gradient_add(backward, x, slice_channels(dy, start, value_channels(x)));
        start += value_channels(x);
    }
}

/* ---- Pooling ---- */

/* The gradient of `of` gains the sum over S of x, times `other` if there is one. */
static void add_sum(Backward *backward, Value of, SpatialParams params, Value x, Value other)
{
    if (!wants_gradient(of))
        return;
    Value sum = gradient_target(backward, of, of->type, &params.accumulate);
    EMIT(backward->graph, CALL_SPATIAL_SUM, .params.spatial = params,
         .operands = {[SPATIAL_SUM_X] = x, [SPATIAL_SUM_OTHER] = other, [SPATIAL_SUM_Y] = sum});
    gradient_add(backward, of, sum);
}

/* The gradient of `of` gains `factor`, which is the same all over S, times x if there is one. */
static void add_scaled(Backward *backward, Value of, SpatialParams params, Value factor, Value x)
{
    if (!wants_gradient(of))
        return;
    Value scaled = value_like(of);
    EMIT(backward->graph, CALL_SPATIAL_SCALE, .params.spatial = params,
         .operands = {[SPATIAL_SCALE_FACTOR] = factor, [SPATIAL_SCALE_X] = x, [SPATIAL_SCALE_Y] = scaled});
    gradient_add(backward, of, scaled);
}

static void spatial_sum_rule(Backward *backward, Node *node)
{
    Value x = node->operands[SPATIAL_SUM_X];
    Value other = node->operands[SPATIAL_SUM_OTHER];
    Value dy = gradient_of(node->operands[SPATIAL_SUM_Y]);
    add_scaled(backward, x, node->params.spatial, dy, other);
    add_scaled(backward, other, node->params.spatial, dy, x);
}

static void spatial_scale_rule(Backward *backward, Node *node)
{
    Value factor = node->operands[SPATIAL_SCALE_FACTOR];
    Value x = node->operands[SPATIAL_SCALE_X];
    Value dy = gradient_of(node->operands[SPATIAL_SCALE_Y]);
    add_sum(backward, factor, node->params.spatial, dy, x);
    add_scaled(backward, x, node->params.spatial, factor, dy);
}

static void max_pool_rule(Backward *backward, Node *node)
{
    Value y = node->operands[MAX_POOL_Y];
    Value argmax = node->operands[MAX_POOL_ARGMAX] = value_new(backward->graph, DTYPE_U8, y->shape);
    Value dx = value_like(node->operands[MAX_POOL_X]);
    EMIT(backward->graph, CALL_MAX_POOL_BACKWARD, .params = node->params,
         .operands = {[MAX_POOL_BACKWARD_DY] = gradient_of(y),
                      [MAX_POOL_BACKWARD_ARGMAX] = argmax,
                      [MAX_POOL_BACKWARD_DX] = dx});
    gradient_add(backward, node->operands[MAX_POOL_X], dx);
}

static void resize_rule(Backward *backward, Node *node)
{
    Value dy = gradient_of(node->operands[RESIZE_TO]);
    Value dx = value_like(node->operands[RESIZE_FROM]);
    EMIT(backward->graph, CALL_RESIZE_BACKWARD, .params = node->params,
         .operands = {[RESIZE_FROM] = dy, [RESIZE_TO] = dx});
    gradient_add(backward, node->operands[RESIZE_FROM], dx);
}

/* ---- Convolution and matrix products ---- */

void gradient_add_rows(Backward *backward, Value x, Value rows)
{
    add_sum(backward, x,
            (SpatialParams){.n = 1, .s = value_rows(rows), .c = value_channels(rows), .scale = 1}, rows,
            NULL);
}

static void add_filter_gradient(Backward *backward, Value w, ConvParams params, Value x, Value dy)
{
    if (!wants_gradient(w))
        return;
    Value dw = gradient_target(backward, w, DTYPE_F32, &params.accumulate);
    EMIT(
        backward->graph, CALL_CONV_BACKWARD_WEIGHTS, .params.conv = params,
        .operands = {
            [CONV_BACKWARD_WEIGHTS_X] = x, [CONV_BACKWARD_WEIGHTS_DY] = dy, [CONV_BACKWARD_WEIGHTS_DW] = dw});
    gradient_add(backward, w, dw);
}

/* The weights come first, so that x may die before dx is born. */
static void conv_rule(Backward *backward, Node *node)
{
    Value x = node->operands[CONV_X];
    Value w = node->operands[CONV_W];
    Value dz = before_activation(node->params.conv.activation, NULL, node->operands[CONV_Y]);
    ConvParams params = {.window = node->params.conv.window, .groups = node->params.conv.groups};
    gradient_add(backward, node->operands[CONV_RESIDUAL], dz);
    gradient_add_rows(backward, node->operands[CONV_BIAS], dz);
    add_filter_gradient(backward, w, params, x, dz);
    if (wants_gradient(x)) {
        Value dx = value_like(x);
        EMIT(backward->graph, CALL_CONV_BACKWARD_DATA, .params.conv = params,
             .operands = {
                 [CONV_BACKWARD_DATA_DY] = dz, [CONV_BACKWARD_DATA_W] = w, [CONV_BACKWARD_DATA_DX] = dx});
        gradient_add(backward, x, dx);
    }
}

static void conv_transposed_rule(Backward *backward, Node *node)
{
    Value x = node->operands[CONV_BACKWARD_DATA_DY];
    Value w = node->operands[CONV_BACKWARD_DATA_W];
    Value dy = gradient_of(node->operands[CONV_BACKWARD_DATA_DX]);
    gradient_add_rows(backward, node->operands[CONV_BACKWARD_DATA_BIAS], dy);
    add_filter_gradient(backward, w, node->params.conv, dy, x);
    if (wants_gradient(x)) {
        Value dx = value_like(x);
        EMIT(backward->graph, CALL_CONV, .params = node->params,
             .operands = {[CONV_X] = dy, [CONV_W] = w, [CONV_Y] = dx});
        gradient_add(backward, x, dx);
    }
}

typedef struct {
    Value value;
    bool transposed;
} Factor;

static Factor transpose(Factor factor)
{
    return (Factor){factor.value, !factor.transposed};
}

/* The gradient of `of` gains a b. */
static void add_product(Backward *backward, Factor of, Factor a, Factor b)
{
    if (!wants_gradient(of.value))
        return;
    Factor left = of.transposed ? transpose(b) : a;
    Factor right = of.transposed ? transpose(a) : b;
    MatmulParams params = {.transpose_a = left.transposed, .transpose_b = right.transposed};
    Value product = gradient_target(backward, of.value, of.value->type, &params.accumulate);
    EMIT(backward->graph, CALL_MATMUL, .params.matmul = params,
         .operands = {[MATMUL_A] = left.value, [MATMUL_B] = right.value, [MATMUL_Y] = product});
    gradient_add(backward, of.value, product);
}

static void matmul_rule(Backward *backward, Node *node)
{
    Factor a = {node->operands[MATMUL_A], node->params.matmul.transpose_a};
    Factor b = {node->operands[MATMUL_B], node->params.matmul.transpose_b};
    Factor dy = {cast(gradient_of(node->operands[MATMUL_Y]), a.value->type), false};
    gradient_add_rows(backward, node->operands[MATMUL_BIAS], dy.value);
    add_product(backward, b, transpose(a), dy);
    add_product(backward, a, dy, transpose(b));
}

/* ---- Batch normalisation ---- */

static Value norm_parameter_target(Backward *backward, Value parameter, bool *adds)
{
    return wants_gradient(parameter) ? gradient_target(backward, parameter, DTYPE_F32, adds) : NULL;
}

/* This one rule covers the whole layer, so no gradient ever reaches the statistics' nodes. */
static void norm_rule(Backward *backward, Node *node)
{
    Graph *graph = backward->graph;
    Value x = node->operands[NORM_APPLY_X];
    Value y = node->operands[NORM_APPLY_Y];
    Value residual = node->operands[NORM_APPLY_RESIDUAL];
    Value coefficients = node->operands[NORM_APPLY_COEFFICIENTS];
    const Value *statistics = coefficients->writer->operands;
    NormParams params = node->params.norm;
    Value dy[2];
    gradient_terms(y, dy);

    /* The gradient before the activation is stored only where it cannot be recomputed from x and one dy. */
    bool slope_from_y = residual && params.activation != ACTIVATION_NONE;
    Value dz = slope_from_y || dy[1] ? value_like(y) : NULL;
    Value sums = value_new(graph, DTYPE_F32, SHAPE(SUM_ROWS, value_channels(x)));
    Value dgamma = norm_parameter_target(backward, statistics[NORM_COEFFICIENTS_GAMMA], &params.accumulate);
    Value dbeta = norm_parameter_target(backward, statistics[NORM_COEFFICIENTS_BETA], &params.accumulate);
    EMIT(graph, CALL_NORM_BACKWARD_SUMS, .params.norm = params,
         .operands = {[NORM_SUMS_DY] = dy[0],
                      [NORM_SUMS_DY2] = dy[1],
                      [NORM_SUMS_X] = x,
                      [NORM_SUMS_Y] = slope_from_y ? y : NULL,
                      [NORM_SUMS_COEFFICIENTS] = coefficients,
                      [NORM_SUMS_SUMS] = sums,
                      [NORM_SUMS_DGAMMA] = dgamma,
                      [NORM_SUMS_DBETA] = dbeta,
                      [NORM_SUMS_DZ] = dz,
                      [NORM_SUMS_LIVE] = x->live});
    gradient_add(backward, residual, dz ? dz : dy[0]);
    if (!wants_gradient(x))
        return;

    Value moments = statistics[NORM_COEFFICIENTS_MOMENTS];
    if (moments && moments->shape.dims[0] > 1)
        EMIT(graph, CALL_ALL_REDUCE, .operands = {[ALL_REDUCE_X] = sums});
    Value dx = value_like(x);
    EMIT(graph, CALL_NORM_BACKWARD_APPLY, .params.norm.activation = dz ? ACTIVATION_NONE : params.activation,
         .operands = {[NORM_BACKWARD_DY] = dz ? dz : dy[0],
                      [NORM_BACKWARD_X] = x,
                      [NORM_BACKWARD_COEFFICIENTS] = coefficients,
                      [NORM_BACKWARD_SUMS] = sums,
                      [NORM_BACKWARD_DX] = dx,
                      [NORM_BACKWARD_LIVE] = x->live});
    gradient_add(backward, x, dx);
}

/* ---- Losses and collectives ---- */

_Static_assert((int)BCE_LOSS_SLOPE == SOFTMAX_LOSS_SLOPE && (int)MASK_LOSS_SLOPE == SOFTMAX_LOSS_SLOPE &&
                   (int)TWO_WAY_LOSS_SLOPE == SOFTMAX_LOSS_SLOPE &&
                   (int)CENTRE_LOSS_SLOPE == SOFTMAX_LOSS_SLOPE,
               "the losses have their operands in one order");

/* Each element of a loss comes from its own run of logits. */
static void loss_rule(Backward *backward, Node *node)
{
    Value logits = node->operands[SOFTMAX_LOSS_LOGITS];
    Value loss = node->operands[SOFTMAX_LOSS_LOSS];
    Value slope = node->operands[SOFTMAX_LOSS_SLOPE] = value_like(logits);
    SpatialParams runs = {
        .n = value_count(loss), .s = value_count(logits) / value_count(loss), .c = 1, .scale = 1};
    if (runs.s == 1) /* kernels go faster along channels than from sample to sample */
        runs = (SpatialParams){.n = 1, .s = 1, .c = runs.n, .scale = 1};
    add_scaled(backward, logits, runs, gradient_of(loss), slope);
}

/* Every rank's loss depends on this rank's part. */
static void all_gather_rule(Backward *backward, Node *node)
{
    Graph *graph = backward->graph;
    Value x = node->operands[ALL_GATHER_X];
    Value dy = gradient_of(node->operands[ALL_GATHER_Y]);
    Value total = value_like(dy);
    EMIT(graph, CALL_COPY, .operands = {[COPY_X] = dy, [COPY_Y] = total});
    EMIT(graph, CALL_ALL_REDUCE, .operands = {[ALL_REDUCE_X] = total});
    size_t own = (size_t)graph->options.context.rank * value_bytes(x);
    gradient_add(backward, x, value_view(total, own, x->type, x->shape));
}

GradientRule *gradient_rule(CallKind kind)
{
    static GradientRule *const rules[CALL_COUNT] = {
        [CALL_FILL] = fill_rule,
        [CALL_COPY] = copy_rule,
        [CALL_ADD] = add_rule,
        [CALL_ACTIVATE] = activate_rule,
        [CALL_DROPOUT] = dropout_rule,
        [CALL_SPLICE] = splice_rule,
        [CALL_MAP] = map_rule,
        [CALL_NOISE] = noise_rule,
        [CALL_SYMMETRIZE] = symmetrize_rule,
        [CALL_DENSITY_BITS] = density_bits_rule,
        [CALL_CONV] = conv_rule,
        [CALL_CONV_BACKWARD_DATA] = conv_transposed_rule,
        [CALL_MATMUL] = matmul_rule,
        [CALL_NORM_APPLY] = norm_rule,
        [CALL_MAX_POOL] = max_pool_rule,
        [CALL_RESIZE] = resize_rule,
        [CALL_SPATIAL_SUM] = spatial_sum_rule,
        [CALL_SPATIAL_SCALE] = spatial_scale_rule,
        [CALL_SOFTMAX_LOSS] = loss_rule,
        [CALL_BCE_LOSS] = loss_rule,
        [CALL_MASK_LOSS] = loss_rule,
        [CALL_TWO_WAY_LOSS] = loss_rule,
        [CALL_CENTRE_LOSS] = loss_rule,
        [CALL_SPARSE_CONV] = sparse_conv_rule,
        [CALL_GATHER] = gather_rule,
        [CALL_SEGMENT_MAX] = segment_max_rule,
        [CALL_UNIT_ROWS] = unit_rows_rule,
        [CALL_ALL_GATHER] = all_gather_rule,
    };
    return rules[kind];
}
