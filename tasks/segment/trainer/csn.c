/* The video segmenter of "Making a Case for 3D Convolutions for Object Segmentation in Videos" (Mahadevan et
 * al., BMVC 2020): a channel-separated encoder (Tran et al., ICCV 2019) and a decoder that refines its way
 * back up. The encoder's parameters are named as in torchvision's video ResNets. */
#include "tasks/segment/trainer/csn.h"

#include "trainer/calls/window.h"

enum { STAGES = 4, EXPANSION = 4, WIDE_KERNEL = 7, STEM_LEVEL = 2 };

typedef struct {
    int blocks[STAGES];
    int stem_width;
    int width; /* within the blocks of the first stage */
    int decoder_width;
} Design;

/* A model without a published design takes its sizes from the settings. */
static Design design_for(Scope net, const Design *published)
{
    if (published)
        return *published;
    const ModelSettings *model = model_settings(net);
    int blocks = (int)model->blocks;
    return (Design){{blocks, blocks, blocks, blocks},
                    (int)model->stem_width,
                    (int)model->width,
                    (int)network_settings(net.network)->tasks.segment.model.decoder_width};
}

/* ---- The encoder ---- */

static Value stem(Scope net, Value clip, Value guidance, int width)
{
    Conv wide = {.out = width, .kernel = WIDE_KERNEL, .strides = {1, 2, 2}};
    Conv shallow = wide;
    shallow.kernels[AXIS_DEPTH] = 3;
    Value x = conv(scope(net, "stem.0"), clip, shallow);
    if (guidance)
        x = add(x, conv(scope(net, "guidance"), guidance, wide));
    x = relu(batch_norm(scope(net, "stem.1"), x));
    return max_pool_like(scope(net, "stem.3"), x, (Conv){.kernels = {1, 3, 3}, .strides = {1, 2, 2}});
}

/* Channels meet only in the outer convolutions, and positions only in the middle one. */
static Value separated_block(Scope block, Value x, int width, int stride, bool first)
{
    Conv depthwise = {.out = width, .kernel = 3, .stride = stride, .groups = width};
    Conv widen = {.out = width * EXPANSION, .kernel = 1};
    Value y = relu(conv_bn(scope(block, "conv1"), "0", "1", x, (Conv){.out = width, .kernel = 1}));
    y = relu(conv_bn(scope(block, "conv2"), "0", "1", y, depthwise));
    y = conv_bn(scope(block, "conv3"), "0", "1", y, widen);
    widen.stride = stride;
    return relu(add(y, first ? conv_bn(scope(block, "downsample"), "0", "1", x, widen) : x));
}

/* Each stage after the first halves time and space, and doubles the width. */
static void encode(Scope root, const ModelOrder *order, const void *published, Features *features)
{
    Design design = design_for(root, published);
    Scope net = scope(root, "encoder");
    Value x = stem(net, order->image, order->hint, design.stem_width);
    net.he_filters = true;
    for (int stage = 0; stage < STAGES; stage++) {
        for (int i = 0; i < design.blocks[stage]; i++)
            x = separated_block(scope(net, "layer%d.%d", stage + 1, i), x, design.width << stage,
                                stage > 0 && i == 0 ? 2 : 1, i == 0);
        features->levels[STEM_LEVEL + stage] = x;
    }
}

/* ---- The decoder ---- */

static Value cube(Scope parent, const char *name, Value x, int width)
{
    return conv(scope(parent, "%s", name), x, (Conv){.out = width, .kernel = 3, .bias = true});
}

static Value residual(Scope block, Value x)
{
    int width = (int)value_channels(x);
    Value y = cube(block, "conv1", relu(x), width);
    return add(x, cube(block, "conv2", relu(y), width));
}

/* A 7 x 7 field at the price of four lines: down then across, plus across then down. */
static Value global_convolution(Scope block, Value x, int width)
{
    Conv down = {.out = width, .kernels = {1, WIDE_KERNEL, 1}, .bias = true};
    Conv across = {.out = width, .kernels = {1, 1, WIDE_KERNEL}, .bias = true};
    Value left = conv(scope(block, "left.0"), x, down);
    left = conv(scope(block, "left.1"), left, across);
    Value right = conv(scope(block, "right.0"), x, across);
    return add(left, conv(scope(block, "right.1"), right, down));
}

static Value refine(Scope block, Value feature, Value coarse)
{
    Value fine = residual(scope(block, "skip"), cube(block, "reduce", feature, (int)value_channels(coarse)));
    coarse = resize(scope(block, "enlarge"), coarse, fine->shape, INTERPOLATE_LINEAR);
    return residual(scope(block, "merge"), add(fine, coarse));
}

static void decode(Scope root, const ModelOrder *order, const void *published, const Features *features,
                   DenseMaps *maps)
{
    const Value *stages = features->levels + STEM_LEVEL;
    Scope net = scope(root, "decoder");
    Value x = global_convolution(scope(net, "context"), stages[STAGES - 1],
                                 design_for(root, published).decoder_width);
    x = residual(scope(net, "top"), x);
    for (int stage = STAGES - 2; stage >= 0; stage--)
        x = refine(scope(net, "refine%d", stage + 1), stages[stage], x);
    x = widen(cube(net, "predict", relu(x), order->outputs));
    maps->items[maps->count++] = resize(scope(root, "enlarge"), x, order->image->shape, INTERPOLATE_LINEAR);
}

#define CSN(name, design) const Model name##_model = {#name, design, encode, .maps = decode, .map_stride = 1}

CSN(csn50, (&(const Design){{3, 4, 6, 3}, 64, 64, 256}));
CSN(csn152, (&(const Design){{3, 8, 36, 3}, 64, 64, 256}));
CSN(csn_small, NULL);
