/* Networks of inverted residual blocks, as torchvision has them: MobileNetV2 and EfficientNet-B0. */
#include <math.h>

#include "base/memory.h"
#include "trainer/models/models.h"

enum { STEM_WIDTH = 32, FEATURE_WIDTH = 1280, SQUEEZE_RATIO = 4 };

static const double DROPOUT = 0.2;
static const double STOCHASTIC_DEPTH = 0.2;

/* A run of blocks, of which only the first has the stride. */
typedef struct {
    int expansion;
    int kernel;
    int stride;
    int out;
    int blocks;
} Stage;

static Value conv_unit(Scope unit, Value x, Conv options, Element activation)
{
    return unary(activation, conv_bn(unit, "0", "1", x, options));
}

/* Widens the input, unless the expansion is 1, and filters each channel. `*units` counts the units made. */
static Value expand_and_filter(Scope block, Value x, Stage stage, Element activation, int *units)
{
    int wide = (int)value_channels(x) * stage.expansion;
    Conv depthwise = {.out = wide, .kernel = stage.kernel, .stride = stage.stride, .groups = wide};
    if (stage.expansion != 1)
        x = conv_unit(scope(block, "%d", (*units)++), x, (Conv){.out = wide, .kernel = 1}, activation);
    return conv_unit(scope(block, "%d", (*units)++), x, depthwise, activation);
}

static bool has_shortcut(Value x, Stage stage)
{
    return stage.stride == 1 && value_channels(x) == stage.out;
}

static Value classifier(Scope net, Value x, const ModelOrder *order, Init weight)
{
    x = global_mean(scope(net, "avgpool"), x);
    x = dropout(scope(net, "classifier.0"), x, model_rate(model_settings(net)->dropout, DROPOUT));
    Linear head = {
        .out = order->outputs, .head = true, .weight = weight, .bias = {INIT_CONSTANT, .scale = 0}};
    return linear(scope(net, "classifier.1"), x, head);
}

/* ---- MobileNetV2 ---- */

static Value mobilenet_block(Scope block, Value x, Stage stage)
{
    int units = 0;
    Value y = expand_and_filter(block, x, stage, ELEMENT_RELU6, &units);
    y = conv(scope(block, "%d", units), y, (Conv){.out = stage.out, .kernel = 1});
    y = batch_norm(scope(block, "%d", units + 1), y);
    return has_shortcut(x, stage) ? add(y, x) : y;
}

static void mobilenet_v2(Scope net, const ModelOrder *order, const void *design, Features *features)
{
    (void)design;
    static const Stage stages[] = {
        {1, 3, 1, 16, 1}, {6, 3, 2, 24, 2},  {6, 3, 2, 32, 3},  {6, 3, 2, 64, 4},
        {6, 3, 1, 96, 3}, {6, 3, 2, 160, 3}, {6, 3, 1, 320, 1},
    };
    net.he_filters = true;
    Scope body = scope(net, "features");
    Conv stem = {.out = STEM_WIDTH, .kernel = 3, .stride = 2};
    Value x = conv_unit(scope(body, "0"), order->image, stem, ELEMENT_RELU6);
    int stride = stem.stride;
    int place = 1;
    for (size_t s = 0; s < COUNT_OF(stages); s++) {
        Stage stage = stages[s];
        for (int i = 0; i < stage.blocks; i++, stage.stride = 1)
            x = mobilenet_block(scope(body, "%d.conv", place++), x, stage);
        features_note(features, stride *= stages[s].stride, x);
    }
    x = conv_unit(scope(body, "%d", place), x, (Conv){.out = FEATURE_WIDTH, .kernel = 1}, ELEMENT_RELU6);
    features_note(features, stride, x);
}

static Value mobilenet_head(Scope net, const ModelOrder *order, Value x)
{
    return classifier(net, x, order, (Init){INIT_NORMAL, .scale = 0.01F});
}

const Model mobilenet_v2_model = {"mobilenet_v2", .features = mobilenet_v2, .logits = mobilenet_head};

/* ---- EfficientNet ---- */

static Value squeeze_excite(Scope unit, Value x, int squeezed)
{
    Value y = global_mean(scope(unit, "avgpool"), x);
    y = unary(ELEMENT_SILU, linear(scope(unit, "fc1"), y, (Linear){.out = squeezed, .as_filter = true}));
    y = linear(scope(unit, "fc2"), y, (Linear){.out = (int)value_channels(x), .as_filter = true});
    return mul(x, reshape(unary(ELEMENT_SIGMOID, y), SHAPE(value_samples(x), value_channels(x), 1, 1)));
}

static Value efficientnet_block(Scope outer, Value x, Stage stage, double drop_rate)
{
    Scope block = scope(outer, "block");
    int units = 0;
    Value y = expand_and_filter(block, x, stage, ELEMENT_SILU, &units);
    y = squeeze_excite(scope(block, "%d", units), y, (int)value_channels(x) / SQUEEZE_RATIO);
    y = conv_bn(scope(block, "%d", units + 1), "0", "1", y, (Conv){.out = stage.out, .kernel = 1});
    return has_shortcut(x, stage) ? add(drop_samples(scope(outer, "stochastic_depth"), y, drop_rate), x) : y;
}

static void efficientnet_b0(Scope net, const ModelOrder *order, const void *design, Features *features)
{
    (void)design;
    static const Stage stages[] = {
        {1, 3, 1, 16, 1},  {6, 3, 2, 24, 2},  {6, 5, 2, 40, 2},  {6, 3, 2, 80, 3},
        {6, 5, 1, 112, 3}, {6, 5, 2, 192, 4}, {6, 3, 1, 320, 1},
    };
    int blocks = 0;
    for (size_t s = 0; s < COUNT_OF(stages); s++)
        blocks += stages[s].blocks;
    double drop_step = model_rate(model_settings(net)->stochastic_depth, STOCHASTIC_DEPTH) / blocks;

    net.he_filters = true;
    Scope body = scope(net, "features");
    Conv stem = {.out = STEM_WIDTH, .kernel = 3, .stride = 2};
    Value x = conv_unit(scope(body, "0"), order->image, stem, ELEMENT_SILU);
    int stride = stem.stride;
    int depth = 0;
    for (size_t s = 0; s < COUNT_OF(stages); s++) {
        Stage stage = stages[s];
        for (int i = 0; i < stage.blocks; i++, stage.stride = 1)
            x = efficientnet_block(scope(body, "%zu.%d", s + 1, i), x, stage, drop_step * depth++);
        features_note(features, stride *= stages[s].stride, x);
    }
    Scope last = scope(body, "%zu", COUNT_OF(stages) + 1);
    x = conv_unit(last, x, (Conv){.out = FEATURE_WIDTH, .kernel = 1}, ELEMENT_SILU);
    features_note(features, stride, x);
}

static Value efficientnet_head(Scope net, const ModelOrder *order, Value x)
{
    return classifier(net, x, order, (Init){INIT_UNIFORM, .scale = 1 / sqrtf((float)order->outputs)});
}

const Model efficientnet_b0_model = {"efficientnet_b0", .features = efficientnet_b0,
                                     .logits = efficientnet_head};
