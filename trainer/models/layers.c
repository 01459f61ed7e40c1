/* The common layers: their parameters, how those start, and the operations that they apply. */
#include "trainer/models/layers.h"

#include <math.h>
#include <sys/param.h>

#include "base/memory.h"

static const Init ZEROS = {INIT_CONSTANT, .scale = 0};
static const Init ONES = {INIT_CONSTANT, .scale = 1};

/* ---- Images ---- */

Value input_image(Network *network)
{
    layer_begin(scope(scope_root(network), "input"), "normalise");
    const DataSettings *data = &network_settings(network)->data;
    NormalizeParams params;
    for (size_t c = 0; c < COUNT_OF(params.mean); c++) {
        params.mean[c] = (float)data->mean[c];
        params.std[c] = (float)data->std[c];
    }
    Value bytes = channels_first(input(network, "image"));
    return layer_end(normalize_bytes(bytes, input(network, "shift"), params, true));
}

Value input_unit_range(Network *network, const char *name, bool narrows)
{
    return normalize_bytes(channels_first(input(network, name)), NULL, (NormalizeParams){.std = {1, 1, 1}},
                           narrows);
}

/* ---- Convolutions and linear layers ---- */

static int spatial_axes(Value x)
{
    return x->shape.rank - 2;
}

static Window window_over(Value x, Conv options)
{
    Window window = {.kernel = {1, 1, 1}, .stride = {1, 1, 1}};
    int stride = options.stride ? options.stride : 1;
    for (int axis = MAX(0, SPATIAL_AXES - spatial_axes(x)); axis < SPATIAL_AXES; axis++) {
        window.kernel[axis] = options.kernels[axis] ? options.kernels[axis] : options.kernel;
        window.stride[axis] = options.strides[axis] ? options.strides[axis] : stride;
        window.padding[axis] = options.unpadded ? 0 : (window.kernel[axis] - 1) / 2;
    }
    return window;
}

static void begin_window_layer(Scope layer, const char *kind, Value x, const Window *window)
{
    Text sides = {0};
    window_describe(window, x->shape.rank, &sides);
    layer_begin(layer, "%s %s", kind, sides.data);
    text_free(&sides);
}

/* How weights of this shape start, and their bias. */
static void default_inits(Scope layer, Shape shape, Init *weight, Init *bias)
{
    int64_t fan_in = shape_count(shape) / MAX(1, shape.dims[0]);
    int64_t fan_out = shape_count(shape) / MAX(1, shape.dims[1]);
    Init uniform = {INIT_UNIFORM, .scale = 1 / sqrtf((float)fan_in)};
    float deviation = layer.he_filters && shape.rank > 2 ? sqrtf(2 / (float)fan_out) : layer.weight_deviation;
    if (weight->kind == INIT_DEFAULT)
        *weight = deviation > 0 ? (Init){INIT_NORMAL, .scale = deviation} : uniform;
    if (bias->kind == INIT_DEFAULT)
        *bias = deviation > 0 ? ZEROS : uniform;
}

typedef struct {
    Value weight;
    Value bias;
} Filters;

static Filters filters_for(Scope layer, Shape shape, Conv options)
{
    Init weight_init = {0};
    Init bias_init = {0};
    default_inits(layer, shape, &weight_init, &bias_init);
    Value weight = parameter(layer, "weight", shape, weight_init);
    return (Filters){weight, options.bias ? parameter(layer, "bias", SHAPE(options.out), bias_init) : NULL};
}

Value conv(Scope layer, Value x, Conv options)
{
    ConvParams params = {.window = window_over(x, options), .groups = options.groups ? options.groups : 1};
    begin_window_layer(layer, params.groups > 1 ? "grouped conv" : "conv", x, &params.window);
    Shape shape = {.rank = x->shape.rank, .dims = {options.out, value_channels(x) / params.groups}};
    for (int axis = 2; axis < shape.rank; axis++)
        shape.dims[axis] = params.window.kernel[MAX(0, SPATIAL_AXES - shape.rank + axis)];
    Filters filters = filters_for(layer, shape, options);
    return layer_end(convolve(x, filters.weight, filters.bias, params));
}

Value conv_transposed(Scope layer, Value x, Conv options)
{
    ConvParams params = {.window = window_over(x, options), .groups = 1};
    begin_window_layer(layer, "transposed", x, &params.window);
    Shape shape = {.rank = x->shape.rank, .dims = {value_channels(x), options.out}};
    Shape grown = shape_resize(x->shape, 1, options.out);
    for (int axis = 2; axis < shape.rank; axis++) {
        shape.dims[axis] = options.kernel;
        grown.dims[axis] *= params.window.stride[SPATIAL_AXES - 1];
    }
    layer.he_filters = false; /* whose fan-out takes the outputs to be axis 0 */
    Filters filters = filters_for(layer, shape, options);
    return layer_end(convolve_transposed(x, filters.weight, filters.bias, params, grown));
}

Value linear(Scope layer, Value x, Linear options)
{
    layer_begin(layer, "linear");
    if (options.head)
        scope_mark_head(layer);
    int last = x->shape.rank - 1;
    int64_t in = x->shape.dims[last];
    Shape shape = options.as_filter ? SHAPE(options.out, in, 1, 1) : SHAPE(options.out, in);
    default_inits(layer, shape, &options.weight, &options.bias);
    Value w = transpose(reshape(parameter(layer, "weight", shape, options.weight), SHAPE(options.out, in)));
    Value bias = options.unbiased ? NULL : parameter(layer, "bias", SHAPE(options.out), options.bias);
    Value y = matmul(reshape(x, SHAPE(value_count(x) / in, in)), w, bias);
    return layer_end(reshape(y, shape_resize(x->shape, last, options.out)));
}

Value mlp(Scope module, Value x, int hidden)
{
    Value y = unary(ELEMENT_GELU, linear(scope(module, "fc1"), x, (Linear){.out = hidden}));
    return linear(scope(module, "fc2"), y, (Linear){.out = (int)x->shape.dims[x->shape.rank - 1]});
}

/* ---- Normalisation ---- */

Value layer_norm(Scope layer, Value x, int axis)
{
    layer_begin(layer, "layer norm");
    Shape width = SHAPE(x->shape.dims[axis]);
    Value gamma = along_axis(parameter(layer, "weight", width, ONES), axis, x->shape.rank);
    Value beta = along_axis(parameter(layer, "bias", width, ZEROS), axis, x->shape.rank);
    return layer_end(
        add(mul(standardize(x, shape_resize(x->shape, axis, 1), layer.norm_epsilon), gamma), beta));
}

Value layer_scale(Scope layer, Value x, float initial)
{
    layer_begin(layer, "layer scale");
    Shape width = SHAPE(x->shape.dims[x->shape.rank - 1]);
    return layer_end(mul(x, parameter(layer, "gamma", width, (Init){INIT_CONSTANT, .scale = initial})));
}

Value batch_norm_live(Scope layer, Value x, Value live)
{
    layer_begin(layer, "batch norm");
    Shape channels = SHAPE(value_channels(x));
    Node norm = {&batch_norm_operation, .operands = {[BATCH_NORM_X] = x, [BATCH_NORM_LIVE] = live},
                 .attributes.call.norm = {.epsilon = layer.norm_epsilon, .momentum = layer.norm_momentum}};
    norm.operands[BATCH_NORM_GAMMA] = parameter(layer, "weight", channels, ONES);
    norm.operands[BATCH_NORM_BETA] = parameter(layer, "bias", channels, ZEROS);
    norm.operands[BATCH_NORM_MEAN] = buffer(layer, "running_mean", DTYPE_F32, channels, ZEROS);
    norm.operands[BATCH_NORM_VARIANCE] = buffer(layer, "running_var", DTYPE_F32, channels, ONES);
    Value batches = buffer(layer, "num_batches_tracked", DTYPE_I64, SCALAR, ZEROS);
    if (network_trains(layer.network) && !network_settings(layer.network)->model.frozen_bn)
        norm.operands[BATCH_NORM_BATCHES] = batches;
    return layer_end(network_apply(layer.network, &norm));
}

Value batch_norm(Scope layer, Value x)
{
    return batch_norm_live(layer, x, NULL);
}

Value conv_bn(Scope parent, const char *conv_name, const char *norm_name, Value x, Conv options)
{
    Value y = conv(scope(parent, "%s", conv_name), x, options);
    return batch_norm(scope(parent, "%s", norm_name), y);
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
    return layer_end(window_maximum(x, window));
}

Value global_mean(Scope layer, Value x)
{
    layer_begin(layer, "global mean");
    return layer_end(mean_from(x, 2));
}

Value resize(Scope layer, Value x, Shape like, Interpolation interpolation)
{
    layer_begin(layer, "resize, %s", interpolation == INTERPOLATE_LINEAR ? "linear" : "nearest");
    return layer_end(interpolate(x, like, interpolation));
}

/* ---- Dropout ---- */

/* One draw decides on each element of `draws`, which broadcasts to x. */
static Value drop(Scope layer, const char *kind, Value x, double rate, Shape draws)
{
    if (!network_trains(layer.network) || rate == 0)
        return x;
    layer_begin(layer, "%s %.3g", kind, rate);
    return layer_end(
        mul(x, binary_with(ELEMENT_KEEP, uniform(layer.network, draws, scope_salt(layer)), rate)));
}

Value dropout(Scope layer, Value x, double rate)
{
    return drop(layer, "dropout", x, rate, x->shape);
}

Value drop_samples(Scope layer, Value x, double rate)
{
    Shape by_sample = shape_resize(shape_at_rank(SCALAR, x->shape.rank), 0, value_samples(x));
    return drop(layer, "stochastic depth", x, rate, by_sample);
}
