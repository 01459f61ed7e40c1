/* Each layer's shapes, parameters and forward operations. */
#include "trainer/graph/layers.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/memory.h"

static const Init ZEROS = {INIT_CONSTANT, 0};
static const Init ONES = {INIT_CONSTANT, 1};

/* ---- Convolutions and linear layers ---- */

static int spatial_axes(Value x)
{
    return x->shape.rank - 2;
}

static Window window_over(Value x, Conv options)
{
    Window window = {.kernel = {1, 1, 1}, .stride = {1, 1, 1}};
    int stride = options.stride ? options.stride : 1;
    for (int axis = SPATIAL_AXES - spatial_axes(x); axis < SPATIAL_AXES; axis++) {
        window.kernel[axis] = options.kernels[axis] ? options.kernels[axis] : options.kernel;
        window.stride[axis] = options.strides[axis] ? options.strides[axis] : stride;
        window.padding[axis] = (window.kernel[axis] - 1) / 2;
    }
    return window;
}

typedef struct {
    char text[3 * sizeof "-2147483648"];
} Sides;

/* "3" if x's axes all have that, otherwise "1x3x3". */
static Sides sides_text(Value x, const int sides[SPATIAL_AXES])
{
    Sides written;
    if (spatial_axes(x) == SPATIAL_AXES && (sides[0] != sides[1] || sides[1] != sides[2]))
        snprintf(written.text, sizeof written.text, "%dx%dx%d", sides[0], sides[1], sides[2]);
    else if (sides[1] != sides[2])
        snprintf(written.text, sizeof written.text, "%dx%d", sides[1], sides[2]);
    else
        snprintf(written.text, sizeof written.text, "%d", sides[2]);
    return written;
}

static void begin_window_layer(Scope layer, const char *kind, Value x, const Window *window)
{
    layer_begin(layer, "%s %s, stride %s", kind, sides_text(x, window->kernel).text,
                sides_text(x, window->stride).text);
}

static Value window_output(Scope layer, Value x, const Window *window, int64_t channels)
{
    Shape shape = x->shape;
    for (int axis = 1; axis <= spatial_axes(x); axis++) {
        int at = SPATIAL_AXES - 1 - spatial_axes(x) + axis;
        int64_t room = shape.dims[axis] + 2 * (int64_t)window->padding[at] - window->kernel[at];
        if (room < 0)
            graph_fail(x->graph, STATUS_BAD_INPUT,
                       "the input of %s is smaller than its window; raise data.size", layer.name);
        shape.dims[axis] = room < 0 ? 1 : room / window->stride[at] + 1;
    }
    shape.dims[shape.rank - 1] = channels;
    return value_new(x->graph, x->type, shape);
}

/* How weights of this shape start, and their bias. */
static void default_inits(Shape shape, bool he, Init *weight, Init *bias)
{
    int64_t fan_in = shape_count(shape) / shape.dims[0];
    int64_t fan_out = shape_count(shape) / shape.dims[1];
    Init uniform = {INIT_UNIFORM, 1 / sqrtf((float)fan_in)};
    if (weight->kind == INIT_DEFAULT)
        *weight = he ? (Init){INIT_NORMAL, sqrtf(2 / (float)fan_out)} : uniform;
    if (bias->kind == INIT_DEFAULT)
        *bias = he ? ZEROS : uniform;
}

Value conv(Scope layer, Value x, Conv options)
{
    Graph *graph = x->graph;
    Window window = window_over(x, options);
    int groups = options.groups ? options.groups : 1;
    begin_window_layer(layer, groups > 1 ? "grouped conv" : "conv", x, &window);

    Shape shape = {.rank = x->shape.rank, .dims = {options.out, value_channels(x) / groups}};
    for (int axis = 2; axis < shape.rank; axis++)
        shape.dims[axis] = window.kernel[SPATIAL_AXES - shape.rank + axis];
    Init weight_init = {0};
    Init bias_init = {0};
    default_inits(shape, layer.he_filters, &weight_init, &bias_init);
    Value w = parameter(layer, "weight", shape, weight_init);
    Value bias = options.bias ? parameter(layer, "bias", SHAPE(options.out), bias_init) : NULL;
    if (!graph->options.casts_weights)
        w = cast(w, x->type);

    ConvParams params = {.window = window, .groups = groups};
    Value y = window_output(layer, x, &params.window, options.out);
    EMIT(graph, OP_CONV, .params.conv = params,
         .operands = {[CONV_X] = x, [CONV_W] = w, [CONV_BIAS] = bias, [CONV_Y] = y});
    return layer_end(y);
}

/* The data gradient of the convolution that leads from y to x, whose weights are laid out alike. */
Value conv_transposed(Scope layer, Value x, Conv options)
{
    int stride = options.stride ? options.stride : 1;
    layer_begin(layer, "transposed %d, stride %d", options.kernel, stride);
    Shape filters = {.rank = x->shape.rank, .dims = {value_channels(x), options.out}};
    Shape grown = x->shape;
    for (int axis = 1; axis <= spatial_axes(x); axis++) {
        filters.dims[axis + 1] = options.kernel;
        grown.dims[axis] *= stride;
    }
    grown.dims[grown.rank - 1] = options.out;

    Init weight_init = {0};
    Init bias_init = {0};
    default_inits(filters, false, &weight_init, &bias_init);
    Value w = parameter(layer, "weight", filters, weight_init);
    Value bias = options.bias ? parameter(layer, "bias", SHAPE(options.out), bias_init) : NULL;
    ConvParams params = {.window = window_over(x, options), .groups = 1};
    Value y = value_new(x->graph, x->type, grown);
    EMIT(x->graph, OP_CONV_BACKWARD_DATA, .params.conv = params,
         .operands = {[CONV_BACKWARD_DATA_DY] = x,
                      [CONV_BACKWARD_DATA_W] = x->graph->options.casts_weights ? w : cast(w, x->type),
                      [CONV_BACKWARD_DATA_BIAS] = bias,
                      [CONV_BACKWARD_DATA_DX] = y});
    return layer_end(y);
}

Value linear(Scope layer, Value x, Linear options)
{
    Graph *graph = x->graph;
    layer_begin(layer, "linear");
    if (options.head)
        memcpy(graph->options.network->head, layer.name, sizeof layer.name);

    int64_t in = value_channels(x);
    Shape shape = options.as_filter ? SHAPE(options.out, in, 1, 1) : SHAPE(options.out, in);
    default_inits(shape, options.as_filter && layer.he_filters, &options.weight, &options.bias);
    Value w =
        reshape(cast(parameter(layer, "weight", shape, options.weight), x->type), SHAPE(options.out, in));
    Value bias = options.unbiased ? NULL : parameter(layer, "bias", SHAPE(options.out), options.bias);
    Value y = value_new(graph, x->type, SHAPE(x->shape.dims[0], options.out));
    EMIT(graph, OP_MATMUL, .params.matmul.transpose_b = true,
         .operands = {[MATMUL_A] = x, [MATMUL_B] = w, [MATMUL_BIAS] = bias, [MATMUL_Y] = y});
    return layer_end(y);
}

/* ---- Batch normalisation ---- */

/* Every rank's x, along a new first axis. */
static Value all_gather(Value x)
{
    Shape shape = {.rank = x->shape.rank + 1, .dims = {x->graph->options.context.ranks}};
    memcpy(shape.dims + 1, x->shape.dims, (size_t)x->shape.rank * sizeof shape.dims[0]);
    Value y = value_new(x->graph, x->type, shape);
    EMIT(x->graph, OP_ALL_GATHER, .operands = {[ALL_GATHER_X] = x, [ALL_GATHER_Y] = y});
    return y;
}

/* NULL where the stored statistics are to be used. */
static Value batch_moments(Scope layer, Value x)
{
    Graph *graph = x->graph;
    const TaskContext *context = &graph->options.context;
    if (!graph_trains(graph) || context->settings->model.frozen_bn)
        return NULL;
    bool synchronized = context->settings->model.sync_bn && context->ranks > 1;
    if (value_rows(x) == 1 && !synchronized)
        graph_fail(graph, STATUS_BAD_INPUT,
                   "a batch of one sample gives %s one value per channel, which cannot be normalised; raise "
                   "data.batch or data.size, lower data.accumulate, or set model.%s = true",
                   layer.name, context->ranks > 1 ? "sync_bn" : "frozen_bn");
    Value moments = value_new(graph, DTYPE_F32, SHAPE(MOMENT_ROWS, value_channels(x)));
    EMIT(graph, OP_NORM_MOMENTS,
         .operands = {[NORM_MOMENTS_X] = x, [NORM_MOMENTS_MOMENTS] = moments, [NORM_MOMENTS_LIVE] = x->live});
    return synchronized ? all_gather(moments) : reshape(moments, SHAPE(1, MOMENT_ROWS, value_channels(x)));
}

Value batch_norm(Scope layer, Value x)
{
    Graph *graph = x->graph;
    layer_begin(layer, "batch norm");
    Shape channels = SHAPE(value_channels(x));
    Value gamma = parameter(layer, "weight", channels, ONES);
    Value beta = parameter(layer, "bias", channels, ZEROS);
    Value mean = buffer(layer, "running_mean", DTYPE_F32, channels, ZEROS);
    Value variance = buffer(layer, "running_var", DTYPE_F32, channels, ONES);
    Value batches = buffer(layer, "num_batches_tracked", DTYPE_I64, (Shape){0}, ZEROS);

    NormParams params = {.epsilon = layer.norm_epsilon, .momentum = layer.norm_momentum};
    Value moments = batch_moments(layer, x);
    Value coefficients = value_new(graph, DTYPE_F32, SHAPE(COEFFICIENT_ROWS, value_channels(x)));
    Value y = value_like(x);
    EMIT(graph, OP_NORM_COEFFICIENTS, .params.norm = params,
         .operands = {[NORM_COEFFICIENTS_MOMENTS] = moments,
                      [NORM_COEFFICIENTS_GAMMA] = gamma,
                      [NORM_COEFFICIENTS_BETA] = beta,
                      [NORM_COEFFICIENTS_RUNNING_MEAN] = mean,
                      [NORM_COEFFICIENTS_RUNNING_VAR] = variance,
                      [NORM_COEFFICIENTS_BATCHES] = moments ? batches : NULL,
                      [NORM_COEFFICIENTS_COEFFICIENTS] = coefficients});
    EMIT(graph, OP_NORM_APPLY, .params.norm = params,
         .operands = {[NORM_APPLY_X] = x,
                      [NORM_APPLY_COEFFICIENTS] = coefficients,
                      [NORM_APPLY_Y] = y,
                      [NORM_APPLY_LIVE] = x->live});
    return layer_end(y);
}

Value conv_bn(Scope parent, const char *conv_name, const char *norm_name, Value x, Conv options)
{
    Value y = conv(scope(parent, "%s", conv_name), x, options);
    return batch_norm(scope(parent, "%s", norm_name), y);
}

/* ---- Element by element ---- */

Value activate(Value x, Activation activation)
{
    if (activation == ACTIVATION_NONE)
        return x;
    Value y = value_like(x);
    EMIT(x->graph, OP_ACTIVATE, .params.activation = activation,
         .operands = {[ACTIVATE_X] = x, [ACTIVATE_Y] = y});
    return y;
}

Value relu(Value x)
{
    return activate(x, ACTIVATION_RELU);
}

Value add(Value a, Value b)
{
    assert(a->type == b->type && shape_equal(a->shape, b->shape));
    Value y = value_like(a);
    EMIT(a->graph, OP_ADD, .operands = {[ADD_A] = a, [ADD_B] = b, [ADD_Y] = y});
    return y;
}

/* One operation rounds all parameters, and each layer takes a view of the result. */
static Value rounded_parameter(Value w)
{
    Graph *graph = w->graph;
    DType type = graph->options.precision;
    if (!graph->rounded) {
        size_t bytes = network_section_bytes(graph->options.network, ROLE_TRAINED, ROLE_AVERAGE);
        Value all = value_at(graph, REGION_STATE, 0, DTYPE_F32, SHAPE((int64_t)(bytes / sizeof(float))));
        graph->rounded = value_new(graph, type, all->shape);
        EMIT(graph, OP_COPY, .operands = {[COPY_X] = all, [COPY_Y] = graph->rounded});
    }
    size_t offset = w->variable->tensor.offset / sizeof(float) * dtype_bytes(type);
    Value rounded = value_view(graph->rounded, offset, type, w->shape);
    rounded->variable = w->variable;
    rounded->detached = w->detached;
    return rounded;
}

Value cast(Value x, DType type)
{
    if (x->type == type)
        return x;
    if (x->variable && x->variable->role <= ROLE_AVERAGE && x->type == DTYPE_F32)
        return rounded_parameter(x);
    Value y = value_new(x->graph, type, x->shape);
    EMIT(x->graph, OP_COPY, .operands = {[COPY_X] = x, [COPY_Y] = y});
    return y;
}

Value reshape(Value x, Shape shape)
{
    assert(shape_count(shape) == value_count(x));
    return shape_equal(shape, x->shape) ? x : value_view(x, 0, x->type, shape);
}

Value stop_gradient(Value x)
{
    Value view = value_view(x, 0, x->type, x->shape);
    view->detached = true;
    return view;
}

static Value drop(Scope layer, Value x, DropoutParams params)
{
    if (!graph_trains(x->graph) || params.rate == 0)
        return x;
    layer_begin(layer, "%s %.3g", params.whole_samples ? "stochastic depth" : "dropout", (double)params.rate);
    params.salt = XXH32(layer.name, strlen(layer.name), 0);
    Value y = value_like(x);
    EMIT(x->graph, OP_DROPOUT, .params.dropout = params,
         .operands = {[DROPOUT_X] = x, [DROPOUT_KEYS] = input(x->graph, "key"), [DROPOUT_Y] = y});
    return layer_end(y);
}

Value dropout(Scope layer, Value x, double rate)
{
    return drop(layer, x, (DropoutParams){.rate = (float)rate});
}

Value drop_samples(Scope layer, Value x, double rate)
{
    return drop(layer, x, (DropoutParams){.rate = (float)rate, .whole_samples = true});
}

/* ---- Along the channels ---- */

static Value splice(const Value *parts, int count, int64_t first, int64_t channels)
{
    assert(count <= SPLICE_PARTS);
    Shape shape = parts[0]->shape;
    shape.dims[shape.rank - 1] = channels;
    Node node = {.op = OP_SPLICE, .params.first_channel = (int)first};
    for (int part = 0; part < count; part++)
        node.operands[part] = parts[part];
    node.operands[SPLICE_Y] = value_new(parts[0]->graph, parts[0]->type, shape);
    node.operands[SPLICE_Y]->live = parts[0]->live;
    return graph_append(parts[0]->graph, &node)->operands[SPLICE_Y];
}

Value concat(const Value *parts, int count)
{
    int64_t channels = 0;
    for (int part = 0; part < count; part++) {
        assert(parts[part]->type == parts[0]->type && value_rows(parts[part]) == value_rows(parts[0]));
        channels += value_channels(parts[part]);
    }
    return splice(parts, count, 0, channels);
}

Value slice_channels(Value x, int64_t first, int64_t count)
{
    return first == 0 && count == value_channels(x) ? x : splice(&x, 1, first, count);
}

/* ---- Pooling ---- */

Value max_pool(Scope layer, Value x, int kernel, int stride)
{
    return max_pool_like(layer, x, (Conv){.kernel = kernel, .stride = stride});
}

Value max_pool_like(Scope layer, Value x, Conv options)
{
    Window window = window_over(x, options);
    begin_window_layer(layer, "max pool", x, &window);
    Value y = window_output(layer, x, &window, value_channels(x));
    EMIT(x->graph, OP_MAX_POOL, .params.pool = window, .operands = {[MAX_POOL_X] = x, [MAX_POOL_Y] = y});
    return layer_end(y);
}

Value resize(Scope layer, Value x, Shape like, Interpolation interpolation)
{
    layer_begin(layer, "resize, %s", interpolation == INTERPOLATE_LINEAR ? "linear" : "nearest");
    like.dims[0] = x->shape.dims[0];
    like.dims[like.rank - 1] = value_channels(x);
    Value y = value_new(x->graph, x->type, like);
    EMIT(x->graph, OP_RESIZE, .params.interpolation = interpolation,
         .operands = {[RESIZE_FROM] = x, [RESIZE_TO] = y});
    return layer_end(y);
}

static SpatialParams spatial_extent(Value x)
{
    int64_t samples = x->shape.dims[0];
    return (SpatialParams){.n = samples, .s = value_rows(x) / samples, .c = value_channels(x), .scale = 1};
}

Value global_mean(Scope layer, Value x)
{
    layer_begin(layer, "global mean");
    SpatialParams params = spatial_extent(x);
    params.scale = 1 / (float)params.s;
    Value y = value_new(x->graph, DTYPE_F32, SHAPE(params.n, params.c));
    EMIT(x->graph, OP_SPATIAL_SUM, .params.spatial = params,
         .operands = {[SPATIAL_SUM_X] = x, [SPATIAL_SUM_Y] = y});
    return layer_end(y);
}

Value gate(Value x, Value factors)
{
    Value y = value_like(x);
    EMIT(x->graph, OP_SPATIAL_SCALE, .params.spatial = spatial_extent(x),
         .operands = {[SPATIAL_SCALE_FACTOR] = factors, [SPATIAL_SCALE_X] = x, [SPATIAL_SCALE_Y] = y});
    return y;
}

Value gather_rows(Value x, float padding)
{
    Graph *graph = x->graph;
    const TaskContext *context = &graph->options.context;
    if (context->ranks == 1)
        return x;
    /* Every rank must send as many rows, and each one's part must be aligned to take its gradient from. */
    int64_t columns = value_channels(x);
    int64_t rows = batch_capacity(context->settings, context->ranks);
    while ((size_t)(rows * columns) * sizeof(float) % TENSOR_ALIGNMENT != 0)
        rows++;
    Value padded = value_new(graph, DTYPE_F32, SHAPE(rows, columns));
    EMIT(graph, OP_FILL, .params.value = padding, .operands = {[FILL_Y] = padded});
    EMIT(graph, OP_COPY, .operands = {[COPY_X] = x, [COPY_Y] = value_view(padded, 0, DTYPE_F32, x->shape)});
    return reshape(all_gather(padded), SHAPE(context->ranks * rows, columns));
}

Value sum_over_ranks(Value x)
{
    Value sum = value_new(x->graph, DTYPE_F32, SHAPE(value_channels(x)));
    SpatialParams rows = {.n = 1, .s = value_rows(x), .c = value_channels(x), .scale = 1};
    EMIT(x->graph, OP_SPATIAL_SUM, .params.spatial = rows,
         .operands = {[SPATIAL_SUM_X] = stop_gradient(x), [SPATIAL_SUM_Y] = sum});
    if (x->graph->options.context.ranks > 1)
        EMIT(x->graph, OP_ALL_REDUCE, .operands = {[ALL_REDUCE_X] = sum});
    return sum;
}

/* ---- Losses ---- */

static Value begin_loss(Value logits, const char *kind, Shape shape)
{
    layer_begin(scope(scope_root(logits->graph), "loss"), "%s", kind);
    return layer_end(value_new(logits->graph, DTYPE_F32, shape));
}

Value cross_entropy(Value logits, Value labels, LossParams params, Value *hits)
{
    Value loss = begin_loss(logits, "cross-entropy", labels->shape);
    *hits = value_like(loss);
    EMIT(logits->graph, OP_SOFTMAX_LOSS, .params.loss = params,
         .operands = {[SOFTMAX_LOSS_LOGITS] = logits,
                      [SOFTMAX_LOSS_LABELS] = labels,
                      [SOFTMAX_LOSS_LOSS] = loss,
                      [SOFTMAX_LOSS_HITS] = *hits});
    return loss;
}

Value binary_cross_entropy(Value logits, Value targets)
{
    Value loss = begin_loss(logits, "binary cross-entropy", logits->shape);
    EMIT(logits->graph, OP_BCE_LOSS,
         .operands = {[BCE_LOSS_LOGITS] = logits, [BCE_LOSS_TARGETS] = targets, [BCE_LOSS_LOSS] = loss});
    return loss;
}

Value mask_loss(Value logits, Value truth, double hardest, Value *overlap)
{
    const int64_t *dims = logits->shape.dims;
    int64_t pixels = value_count(logits) / (dims[0] * dims[1]);
    Shape frames = SHAPE(dims[0], dims[1], pixels);
    Value loss = begin_loss(logits, "binary cross-entropy", SHAPE(dims[0], dims[1]));
    *overlap = value_new(logits->graph, DTYPE_F32, SHAPE(dims[0]));
    EMIT(logits->graph, OP_MASK_LOSS, .params.kept_pixels = (int)fmax(1, hardest * (double)pixels),
         .operands = {[MASK_LOSS_LOGITS] = reshape(logits, frames),
                      [MASK_LOSS_TRUTH] = reshape(truth, frames),
                      [MASK_LOSS_LOSS] = loss,
                      [MASK_LOSS_OVERLAP] = *overlap});
    return loss;
}

Value two_way_loss(Value logits, Value targets, LossParams params)
{
    Value loss = begin_loss(logits, "two-way loss", SHAPE(1));
    EMIT(logits->graph, OP_TWO_WAY_LOSS, .params.loss = params,
         .operands = {
             [TWO_WAY_LOSS_LOGITS] = logits, [TWO_WAY_LOSS_TARGETS] = targets, [TWO_WAY_LOSS_LOSS] = loss});
    return loss;
}

Value centre_loss(Value logits, Value targets, Value census, CentreParams params)
{
    Value loss = begin_loss(logits, "focal and L1 losses", logits->shape);
    EMIT(logits->graph, OP_CENTRE_LOSS, .params.centre = params,
         .operands = {[CENTRE_LOSS_LOGITS] = logits,
                      [CENTRE_LOSS_TARGETS] = targets,
                      [CENTRE_LOSS_LOSS] = loss,
                      [CENTRE_LOSS_CENSUS] = census});
    return loss;
}
