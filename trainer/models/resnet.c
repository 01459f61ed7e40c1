/* ResNet, ResNeXt and Wide ResNet as torchvision has them, and a small ResNet for images of about 32 px. */
#include "trainer/models/models.h"

enum { STAGES = 4, STEM_WIDTH = 64, BOTTLENECK_EXPANSION = 4 };

typedef struct {
    int blocks[STAGES];
    bool bottleneck;
    int groups;     /* of a bottleneck's 3x3 convolution */
    int inner_gain; /* how many times wider than usual that convolution is */
} Design;

static Value shortcut(Scope block, Value x, int width, int stride)
{
    if (stride == 1 && value_channels(x) == width)
        return x;
    return conv_bn(scope(block, "downsample"), "0", "1", x,
                   (Conv){.out = width, .kernel = 1, .stride = stride});
}

static Value basic_block(Scope block, Value x, int width, int stride)
{
    Value y = relu(conv_bn(block, "conv1", "bn1", x, (Conv){.out = width, .kernel = 3, .stride = stride}));
    y = conv_bn(block, "conv2", "bn2", y, (Conv){.out = width, .kernel = 3});
    return relu(add(y, shortcut(block, x, width, stride)));
}

static Value bottleneck(Scope block, Value x, int width, int stride, const Design *design)
{
    int inner = width * design->inner_gain;
    int out = width * BOTTLENECK_EXPANSION;
    Conv spatial = {.out = inner, .kernel = 3, .stride = stride, .groups = design->groups};
    Value y = relu(conv_bn(block, "conv1", "bn1", x, (Conv){.out = inner, .kernel = 1}));
    y = relu(conv_bn(block, "conv2", "bn2", y, spatial));
    y = conv_bn(block, "conv3", "bn3", y, (Conv){.out = out, .kernel = 1});
    return relu(add(y, shortcut(block, x, out, stride)));
}

/* Each stage after the first halves the sides and doubles the width. */
static void stages(Scope net, Value x, int stem_stride, const Design *design, Features *features)
{
    int width = (int)value_channels(x);
    for (int stage = 0; stage < STAGES; stage++, width *= 2) {
        for (int i = 0; i < design->blocks[stage]; i++) {
            Scope block = scope(net, "layer%d.%d", stage + 1, i);
            int stride = stage > 0 && i == 0 ? 2 : 1;
            x = design->bottleneck ? bottleneck(block, x, width, stride, design)
                                   : basic_block(block, x, width, stride);
            features_note(features, stem_stride << stage, x);
        }
    }
}

static void resnet(Scope net, const ModelOrder *order, const void *design, Features *features)
{
    net.he_filters = true;
    Conv stem = {.out = STEM_WIDTH, .kernel = 7, .stride = 2};
    Value x = features_note(features, 2, relu(conv_bn(net, "conv1", "bn1", order->image, stem)));
    stages(net, max_pool(scope(net, "maxpool"), x, 3, 2), 4, design, features);
}

static void resnet_small(Scope net, const ModelOrder *order, const void *design, Features *features)
{
    (void)design;
    net.he_filters = true;
    int blocks = (int)model_settings(net)->blocks;
    Conv stem = {.out = (int)model_settings(net)->width, .kernel = 3};
    Value x = relu(conv_bn(net, "conv1", "bn1", order->image, stem));
    stages(net, x, 1, &(Design){.blocks = {blocks, blocks, blocks}}, features);
}

static Value head(Scope net, const ModelOrder *order, Value x)
{
    x = global_mean(scope(net, "avgpool"), x);
    return linear(scope(net, "fc"), x, (Linear){.out = order->outputs, .head = true});
}

#define RESNET(name, ...) \
    const Model name##_model = {#name, &(const Design){__VA_ARGS__}, resnet, .logits = head}

RESNET(resnet18, {2, 2, 2, 2}, false, 1, 1);
RESNET(resnet34, {3, 4, 6, 3}, false, 1, 1);
RESNET(resnet50, {3, 4, 6, 3}, true, 1, 1);
RESNET(resnet101, {3, 4, 23, 3}, true, 1, 1);
RESNET(resnet152, {3, 8, 36, 3}, true, 1, 1);
RESNET(resnext50_32x4d, {3, 4, 6, 3}, true, 32, 2);
RESNET(wide_resnet50_2, {3, 4, 6, 3}, true, 1, 2);
const Model resnet_small_model = {"resnet_small", .features = resnet_small, .logits = head};
