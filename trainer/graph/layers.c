/* The common layers: their shapes, parameters and forward operations. */
#include "trainer/graph/layers.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>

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

/* A convolution's parameters, as its operation takes them. */
typedef struct {
    Value weight;
    Value bias;
} Filters;

static Filters filters_for(Scope layer, Value x, Shape shape, Conv options)
{
    Init weight_init = {0};
    Init bias_init = {0};
    default_inits(shape, layer.he_filters, &weight_init, &bias_init);
    Value weight = parameter(layer, "weight", shape, weight_init);
    Value bias = options.bias ? parameter(layer, "bias", SHAPE(options.out), bias_init) : NULL;
    return (Filters){x->graph->options.casts_weights ? weight : cast(weight, x->type), bias};
}

Value conv(Scope layer, Value x, Conv options)
{
    Window window = window_over(x, options);
    int groups = options.groups ? options.groups : 1;
    begin_window_layer(layer, groups > 1 ? "grouped conv" : "conv", x, &window);

    Shape shape = {.rank = x->shape.rank, .dims = {options.out, value_channels(x) / groups}};
    for (int axis = 2; axis < shape.rank; axis++)
        shape.dims[axis] = window.kernel[SPATIAL_AXES - shape.rank + axis];
    Filters filters = filters_for(layer, x, shape, options);
    ConvParams params = {.window = window, .groups = groups};
    Value y = window_output(layer, x, &params.window, options.out);
    EMIT(x->graph, CALL_CONV, .params.conv = params,
         .operands = {[CONV_X] = x, [CONV_W] = filters.weight, [CONV_BIAS] = filters.bias, [CONV_Y] = y});
    return layer_end(y);
}

/* The data gradient of the convolution that leads from y to x, whose weights are laid out alike. */
Value conv_transposed(Scope layer, Value x, Conv options)
{
    int stride = options.stride ? options.stride : 1;
    layer_begin(layer, "transposed %d, stride %d", options.kernel, stride);
    Shape shape = {.rank = x->shape.rank, .dims = {value_channels(x), options.out}};
    Shape grown = x->shape;
    for (int axis = 1; axis <= spatial_axes(x); axis++) {
        shape.dims[axis + 1] = options.kernel;
        grown.dims[axis] *= stride;
    }
    grown.dims[grown.rank - 1] = options.out;

    layer.he_filters = false; /* whose fan-out takes the outputs to be axis 0 */
    Filters filters = filters_for(layer, x, shape, options);
    ConvParams params = {.window = window_over(x, options), .groups = 1};
    Value y = value_new(x->graph, x->type, grown);
    EMIT(x->graph, CALL_CONV_BACKWARD_DATA, .params.conv = params,
         .operands = {[CONV_BACKWARD_DATA_DY] = x,
                      [CONV_BACKWARD_DATA_W] = filters.weight,
                      [CONV_BACKWARD_DATA_BIAS] = filters.bias,
                      [CONV_BACKWARD_DATA_DX] = y});
    return layer_end(y);
}

Value linear(Scope layer, Value x, Linear options)
{
    Graph *graph = x->graph;
    layer_begin(layer, "linear");
    if (options.head)
        scope_mark_head(layer);

    int64_t in = value_channels(x);
    Shape shape = options.as_filter ? SHAPE(options.out, in, 1, 1) : SHAPE(options.out, in);
    default_inits(shape, options.as_filter && layer.he_filters, &options.weight, &options.bias);
    Value w =
        reshape(cast(parameter(layer, "weight", shape, options.weight), x->type), SHAPE(options.out, in));
    Value bias = options.unbiased ? NULL : parameter(layer, "bias", SHAPE(options.out), options.bias);
    Value y = value_new(graph, x->type, SHAPE(x->shape.dims[0], options.out));
    EMIT(graph, CALL_MATMUL, .params.matmul.transpose_b = true,
         .operands = {[MATMUL_A] = x, [MATMUL_B] = w, [MATMUL_BIAS] = bias, [MATMUL_Y] = y});
    return layer_end(y);
}

/* ---- Across the ranks ---- */

/* Every rank's x, along a new first axis. */
static Value all_gather(Value x)
{
    Shape shape = {.rank = x->shape.rank + 1, .dims = {x->graph->options.context.ranks}};
    memcpy(shape.dims + 1, x->shape.dims, (size_t)x->shape.rank * sizeof shape.dims[0]);
    Value y = value_new(x->graph, x->type, shape);
    EMIT(x->graph, CALL_ALL_GATHER, .operands = {[ALL_GATHER_X] = x, [ALL_GATHER_Y] = y});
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
    Value padded = filled(graph, SHAPE(rows, columns), padding);
    EMIT(graph, CALL_COPY, .operands = {[COPY_X] = x, [COPY_Y] = value_view(padded, 0, DTYPE_F32, x->shape)});
    return reshape(all_gather(padded), SHAPE(context->ranks * rows, columns));
}

/* ---- Batch normalisation ---- */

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
    EMIT(graph, CALL_NORM_MOMENTS,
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
    EMIT(graph, CALL_NORM_COEFFICIENTS, .params.norm = params,
         .operands = {[NORM_COEFFICIENTS_MOMENTS] = moments,
                      [NORM_COEFFICIENTS_GAMMA] = gamma,
                      [NORM_COEFFICIENTS_BETA] = beta,
                      [NORM_COEFFICIENTS_RUNNING_MEAN] = mean,
                      [NORM_COEFFICIENTS_RUNNING_VAR] = variance,
                      [NORM_COEFFICIENTS_BATCHES] = moments ? batches : NULL,
                      [NORM_COEFFICIENTS_COEFFICIENTS] = coefficients});
    EMIT(graph, CALL_NORM_APPLY, .params.norm = params,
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

Value filled(Graph *graph, Shape shape, float value)
{
    Value y = value_new(graph, DTYPE_F32, shape);
    EMIT(graph, CALL_FILL, .params.value = value, .operands = {[FILL_Y] = y});
    return y;
}

Value activate(Value x, Activation activation)
{
    if (activation == ACTIVATION_NONE)
        return x;
    Value y = value_like(x);
    EMIT(x->graph, CALL_ACTIVATE, .params.activation = activation,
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
    EMIT(a->graph, CALL_ADD, .operands = {[ADD_A] = a, [ADD_B] = b, [ADD_Y] = y});
    return y;
}

/* One operation rounds all parameters, and each layer takes a view of the result. */
static Value rounded_parameter(Value w)
{
    Graph *graph = w->graph;
    DType type = graph->options.precision;
    if (!graph->rounded) {
        size_t bytes = network_section_bytes(graph->options.network, ROLE_TRAINED, ROLE_AVERAGE);
        Value all = value_floats(graph, REGION_STATE, 0, bytes);
        graph->rounded = value_new(graph, type, all->shape);
        EMIT(graph, CALL_COPY, .operands = {[COPY_X] = all, [COPY_Y] = graph->rounded});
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
    EMIT(x->graph, CALL_COPY, .operands = {[COPY_X] = x, [COPY_Y] = y});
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
    params.salt = scope_salt(layer);
    Value y = value_like(x);
    EMIT(x->graph, CALL_DROPOUT, .params.dropout = params,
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
    Node node = {.kind = CALL_SPLICE, .params.first_channel = (int)first};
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

/* ---- Pooling and resizing ---- */

Value max_pool(Scope layer, Value x, int kernel, int stride)
{
    return max_pool_like(layer, x, (Conv){.kernel = kernel, .stride = stride});
}

Value max_pool_like(Scope layer, Value x, Conv options)
{
    Window window = window_over(x, options);
    begin_window_layer(layer, "max pool", x, &window);
    Value y = window_output(layer, x, &window, value_channels(x));
    EMIT(x->graph, CALL_MAX_POOL, .params.pool = window, .operands = {[MAX_POOL_X] = x, [MAX_POOL_Y] = y});
    return layer_end(y);
}

Value resize(Scope layer, Value x, Shape like, Interpolation interpolation)
{
    layer_begin(layer, "resize, %s", interpolation == INTERPOLATE_LINEAR ? "linear" : "nearest");
    like.dims[0] = x->shape.dims[0];
    like.dims[like.rank - 1] = value_channels(x);
    Value y = value_new(x->graph, x->type, like);
    EMIT(x->graph, CALL_RESIZE, .params.interpolation = interpolation,
         .operands = {[RESIZE_FROM] = x, [RESIZE_TO] = y});
    return layer_end(y);
}
