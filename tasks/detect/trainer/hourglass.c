/* A stem that halves the image twice, then hourglasses, each with a neck and a head. */
#include "tasks/detect/trainer/hourglass.h"

#include "tasks/detect/boxes.h"

enum { PYRAMID_LEVELS = 4, PYRAMID_KERNEL = 5 };

static const double LEAKY_SLOPE = 0.01;

static const DetectModel *design_of(Scope scope)
{
    return &network_settings(scope.network)->tasks.detect.model;
}

/* One slope for all channels. */
static Value prelu(Scope layer, Value x)
{
    layer_begin(layer, "prelu");
    Value slope = parameter(layer, "weight", SHAPE(1), (Init){.kind = INIT_CONSTANT, .scale = 0.25F});
    return layer_end(binary(ELEMENT_LEAKY_RELU, x, slope));
}

static Value nonlinear(Scope layer, Value x, Nonlinearity nonlinearity)
{
    switch (nonlinearity) {
    case NONLINEARITY_RELU:
        return relu(x);
    case NONLINEARITY_LEAKY_RELU:
        return binary_with(ELEMENT_LEAKY_RELU, x, LEAKY_SLOPE);
    case NONLINEARITY_PRELU:
        return prelu(layer, x);
    case NONLINEARITY_MISH:
        return unary(ELEMENT_MISH, x);
    case NONLINEARITY_CELU:
        return unary(ELEMENT_CELU, x);
    case NONLINEARITY_SIGMOID:
        return unary(ELEMENT_SIGMOID, x);
    default:
        return x;
    }
}

static Value residual(Scope block, Value x, int64_t width, Nonlinearity nonlinearity)
{
    Conv wide = {.out = (int)width, .kernel = 3};
    Value y = nonlinear(scope(block, "act1"), conv_bn(block, "conv1", "bn1", x, wide), nonlinearity);
    y = conv_bn(block, "conv2", "bn2", y, wide);
    if (value_channels(x) != width)
        x = conv_bn(scope(block, "skip"), "0", "1", x, (Conv){.out = (int)width, .kernel = 1});
    return nonlinear(scope(block, "act2"), add(y, x), nonlinearity);
}

static Value halve(Scope layer, Value x)
{
    PoolKind pooling = design_of(layer)->pool;
    if (pooling == POOLING_MAX)
        return max_pool(layer, x, 2, 2);
    if (pooling == POOLING_CONV)
        return conv(layer, x, (Conv){.out = (int)value_channels(x), .kernel = 2, .stride = 2, .bias = true});
    /* Each output lies midway between four inputs, so it is their mean. */
    Shape half = x->shape;
    half.dims[3] /= 2;
    half.dims[2] /= 2;
    return resize(layer, x, half, INTERPOLATE_LINEAR);
}

static Value stem(Scope part, Value x)
{
    const ModelSettings *widths = model_settings(part);
    x = relu(conv_bn(part, "conv", "bn", x,
                     (Conv){.out = (int)widths->stem_width, .kernel = 7, .stride = 2, .bias = true}));
    x = residual(scope(part, "block1"), x, 2 * widths->stem_width, NONLINEARITY_RELU);
    x = halve(scope(part, "pool"), x);
    x = residual(scope(part, "block2"), x, 2 * widths->stem_width, NONLINEARITY_RELU);
    return residual(scope(part, "block3"), x, widths->width, NONLINEARITY_RELU);
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each level */
static Value hourglass(Scope level, Value x, int64_t depth)
{
    const DetectModel *design = design_of(level);
    Nonlinearity nonlinearity = design->activation;
    int64_t width = value_channels(x);
    int64_t inner_width = width + design->width_increase;
    Value low = residual(scope(level, "down"), halve(scope(level, "pool"), x), inner_width, nonlinearity);
    low = depth > 1 ? hourglass(scope(level, "inner"), low, depth - 1)
                    : residual(scope(level, "inner"), low, inner_width, nonlinearity);
    low = residual(scope(level, "up"), low, width, nonlinearity);
    low = resize(scope(level, "double"), low, x->shape, INTERPOLATE_NEAREST);
    return add(residual(scope(level, "across"), x, width, nonlinearity), low);
}

/* Pooling a pool of 5 again gives those of 9 and 13. */
static Value pyramid(Scope part, Value x)
{
    int width = (int)value_channels(x);
    Value levels[PYRAMID_LEVELS] = {
        conv(scope(part, "narrow"), x, (Conv){.out = (width + 1) / 2, .kernel = 1})};
    for (int i = 1; i < PYRAMID_LEVELS; i++)
        levels[i] = max_pool(scope(part, "pool%d", i), levels[i - 1], PYRAMID_KERNEL, 1);
    return conv(scope(part, "join"), concat(levels, PYRAMID_LEVELS, 1), (Conv){.out = width, .kernel = 1});
}

static Value neck(Scope part, Value x)
{
    const DetectModel *design = design_of(part);
    int64_t width = model_settings(part)->width;
    if (design->spp)
        x = pyramid(scope(part, "spp"), x);
    x = conv_bn(part, "conv", "bn", x, (Conv){.out = (int)width, .kernel = 1, .bias = true});
    x = nonlinear(scope(part, "act"), x, design->neck_activation);
    return residual(scope(part, "block"), x, width, NONLINEARITY_RELU);
}

/* Heat starts low, or the few centres would drown in the loss of all the other cells. */
static Value head(Scope layer, Value x, int channels)
{
    Value y = conv(layer, x, (Conv){.out = channels, .kernel = 1, .bias = true});
    parameter_start(layer, "bias", (Init){INIT_CONSTANT, .scale = (float)design_of(layer)->heat_bias},
                    channels - CELL_BOX_CHANNELS);
    return y;
}

static void stacks(Scope net, const ModelOrder *order, const void *unused, const Features *none,
                   DenseMaps *maps)
{
    (void)unused;
    (void)none;
    const DetectModel *design = design_of(net);
    Conv merge = {.out = (int)model_settings(net)->width, .kernel = 1, .bias = true};
    /* All that follows the classes lies here, so that weights for other classes can be started from. */
    Scope heads = scope(net, "heads");
    scope_mark_head(heads);

    Value x = stem(scope(net, "stem"), order->image);
    for (int i = 0; i < design->stacks; i++) {
        Value features =
            neck(scope(net, "necks.%d", i), hourglass(scope(net, "hourglasses.%d", i), x, design->depth));
        Value prediction = head(scope(heads, "predict.%d", i), features, order->outputs);
        maps->items[maps->count++] = widen(prediction);
        if (i + 1 < design->stacks) {
            x = add(x, conv(scope(net, "merges.%d", i), features, merge));
            x = add(x, conv(scope(heads, "merge.%d", i), prediction, merge));
        }
    }
}

const Model hourglass_model = {"hourglass", .maps = stacks, .map_stride = BOXES_STRIDE};
