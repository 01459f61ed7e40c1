/* ResNet, ResNeXt and Wide ResNet as torchvision has them, and a small ResNet for images of about 32 px. */
#include "trainer/models/models.h"

enum { STEM_WIDTH = 64, BOTTLENECK_EXPANSION = 4 };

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

static Value bottleneck(Scope block, Value x, int width, int stride, const ResNetDesign *design)
{
    int inner = width * design->inner_gain;
    int out = width * BOTTLENECK_EXPANSION;
    Conv spatial = {.out = inner, .kernel = 3, .stride = stride, .groups = design->groups};
    Value y = relu(conv_bn(block, "conv1", "bn1", x, (Conv){.out = inner, .kernel = 1}));
    y = relu(conv_bn(block, "conv2", "bn2", y, spatial));
    y = conv_bn(block, "conv3", "bn3", y, (Conv){.out = out, .kernel = 1});
    return relu(add(y, shortcut(block, x, out, stride)));
}

/* Each stage after the first halves the sides and doubles the width. Then comes the classifier. */
static Value stages(Scope net, Value x, const ResNetDesign *design, int classes)
{
    int width = (int)value_channels(x);
    for (int stage = 0; stage < RESNET_STAGES; stage++, width *= 2) {
        for (int i = 0; i < design->blocks[stage]; i++) {
            Scope block = scope(net, "layer%d.%d", stage + 1, i);
            int stride = stage > 0 && i == 0 ? 2 : 1;
            x = design->bottleneck ? bottleneck(block, x, width, stride, design)
                                   : basic_block(block, x, width, stride);
        }
    }
    x = global_mean(scope(net, "avgpool"), x);
    return linear(scope(net, "fc"), x, (Linear){.out = classes, .head = true});
}

Value resnet(Scope net, Value image, const ModelOrder *order)
{
    net.he_filters = true;
    Value x = relu(conv_bn(net, "conv1", "bn1", image, (Conv){.out = STEM_WIDTH, .kernel = 7, .stride = 2}));
    x = max_pool(scope(net, "maxpool"), x, 3, 2);
    return stages(net, x, order->design, order->classes);
}

Value resnet_small(Scope net, Value image, const ModelOrder *order)
{
    net.he_filters = true;
    int blocks = (int)order->settings->blocks;
    Value x =
        relu(conv_bn(net, "conv1", "bn1", image, (Conv){.out = (int)order->settings->width, .kernel = 3}));
    return stages(net, x, &(ResNetDesign){.blocks = {blocks, blocks, blocks}}, order->classes);
}
