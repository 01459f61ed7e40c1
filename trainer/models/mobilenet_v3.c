/* MobileNetV3-Large (Howard et al., ICCV 2019), under timm's names. */
#include "base/memory.h"
#include "trainer/models/models.h"

enum { STEM_WIDTH = 16, FEATURE_WIDTH = 960, HEAD_WIDTH = 1280, FIRST_HARD_STAGE = 3, LAST_STAGE = 6 };

static const double DROPOUT = 0.2;

typedef struct {
    int stage;
    int kernel;
    int stride;
    int wide;
    int squeezed; /* 0: it has no gate */
    int out;
} Block;

static const Block BLOCKS[] = {
    {0, 3, 1, 16, 0, 16},     {1, 3, 2, 64, 0, 24},     {1, 3, 1, 72, 0, 24},     {2, 5, 2, 72, 24, 40},
    {2, 5, 1, 120, 32, 40},   {2, 5, 1, 120, 32, 40},   {3, 3, 2, 240, 0, 80},    {3, 3, 1, 200, 0, 80},
    {3, 3, 1, 184, 0, 80},    {3, 3, 1, 184, 0, 80},    {4, 3, 1, 480, 120, 112}, {4, 3, 1, 672, 168, 112},
    {5, 5, 2, 672, 168, 160}, {5, 5, 1, 960, 240, 160}, {5, 5, 1, 960, 240, 160},
};

static Value squeeze_excite(Scope module, Value x, int squeezed)
{
    int width = (int)value_channels(x);
    Value y = global_mean(module, x);
    y = relu(linear(scope(module, "conv_reduce"), y, (Linear){.out = squeezed, .as_filter = true}));
    y = linear(scope(module, "conv_expand"), y, (Linear){.out = width, .as_filter = true});
    return mul(x, reshape(unary(ELEMENT_HARD_SIGMOID, y), SHAPE(value_samples(x), width, 1, 1)));
}

static Value block(Scope module, Value x, const Block *design, double drop_rate)
{
    Element activation = design->stage < FIRST_HARD_STAGE ? ELEMENT_RELU : ELEMENT_HARD_SWISH;
    Conv depthwise = {
        .out = design->wide, .kernel = design->kernel, .stride = design->stride, .groups = design->wide};
    bool widens = design->wide != value_channels(x);
    Value y = x;
    if (widens)
        y = unary(activation, conv_bn(module, "conv_pw", "bn1", y, (Conv){.out = design->wide, .kernel = 1}));
    y = unary(activation, conv_bn(module, "conv_dw", widens ? "bn2" : "bn1", y, depthwise));
    if (design->squeezed)
        y = squeeze_excite(scope(module, "se"), y, design->squeezed);
    y = conv_bn(module, widens ? "conv_pwl" : "conv_pw", widens ? "bn3" : "bn2", y,
                (Conv){.out = design->out, .kernel = 1});
    return shape_equal(x->shape, y->shape) && design->stride == 1
               ? add(drop_samples(scope(module, "drop_path"), y, drop_rate), x)
               : y;
}

static void mobilenet_v3(Scope net, const ModelOrder *order, const void *design, Features *features)
{
    (void)design;
    net.he_filters = true;
    int count = COUNT_OF(BLOCKS);
    double drop_step = model_rate(model_settings(net)->stochastic_depth, 0) / (count + 1);
    Conv stem = {.out = STEM_WIDTH, .kernel = 3, .stride = 2};
    Value x = unary(ELEMENT_HARD_SWISH, conv_bn(net, "conv_stem", "bn1", order->image, stem));
    int stride = stem.stride;
    for (int i = 0, place = 0; i < count; i++) {
        place = i > 0 && BLOCKS[i].stage == BLOCKS[i - 1].stage ? place + 1 : 0;
        x = block(scope(net, "blocks.%d.%d", BLOCKS[i].stage, place), x, &BLOCKS[i], drop_step * i);
        features_note(features, stride *= BLOCKS[i].stride, x);
    }
    x = conv_bn(scope(net, "blocks.%d.0", LAST_STAGE), "conv", "bn1", x,
                (Conv){.out = FEATURE_WIDTH, .kernel = 1});
    features_note(features, stride, unary(ELEMENT_HARD_SWISH, x));
}

static Value head(Scope net, const ModelOrder *order, Value x)
{
    net.he_filters = true;
    x = global_mean(scope(net, "global_pool"), x);
    x = unary(ELEMENT_HARD_SWISH,
              linear(scope(net, "conv_head"), x, (Linear){.out = HEAD_WIDTH, .as_filter = true}));
    x = dropout(scope(net, "drop"), x, model_rate(model_settings(net)->dropout, DROPOUT));
    net.weight_deviation = 0.01F;
    return linear(scope(net, "classifier"), x, (Linear){.out = order->outputs, .head = true});
}

const Model mobilenet_v3_large_model = {"mobilenet_v3_large", .features = mobilenet_v3, .logits = head};
