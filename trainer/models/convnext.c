/* ConvNeXt (Liu et al., CVPR 2022), under timm's names. The maps between blocks stay fp32. */
#include "trainer/models/models.h"

enum { STAGES = 4, STEM_WIDTH = 96, STEM_STRIDE = 4, KERNEL = 7, MLP_RATIO = 4 };

static const float LAYER_SCALE = 1e-6F;

typedef struct {
    int blocks[STAGES];
} Design;

static Scope with_conventions(Scope net)
{
    net.norm_epsilon = 1e-6F;
    net.weight_deviation = 0.02F;
    return net;
}

static Value block(Scope module, Value x, double drop_rate)
{
    int width = (int)value_channels(x);
    Conv depthwise = {.out = width, .kernel = KERNEL, .groups = width, .bias = true};
    Value y = channels_last(conv(scope(module, "conv_dw"), narrow(x), depthwise));
    y = mlp(scope(module, "mlp"), narrow(layer_norm(scope(module, "norm"), y, 3)), MLP_RATIO * width);
    y = channels_first(layer_scale(module, widen(y), LAYER_SCALE));
    return add(x, drop_samples(scope(module, "drop_path"), y, drop_rate));
}

static Value patchify(Scope layer, Value x, int width, int side)
{
    return conv(layer, x,
                (Conv){.out = width, .kernel = side, .stride = side, .bias = true, .unpadded = true});
}

static void convnext(Scope root, const ModelOrder *order, const void *member, Features *features)
{
    const Design *design = member;
    Scope net = with_conventions(root);
    int blocks = 0;
    for (int stage = 0; stage < STAGES; stage++)
        blocks += design->blocks[stage];
    double drop_step = model_rate(model_settings(net)->stochastic_depth, 0) / (blocks - 1);

    Value x = patchify(scope(net, "stem.0"), order->image, STEM_WIDTH, STEM_STRIDE);
    x = layer_norm(scope(net, "stem.1"), x, 1);
    for (int stage = 0, depth = 0; stage < STAGES; stage++) {
        Scope module = scope(net, "stages.%d", stage);
        if (stage > 0) {
            x = narrow(layer_norm(scope(module, "downsample.0"), x, 1));
            x = widen(patchify(scope(module, "downsample.1"), x, STEM_WIDTH << stage, 2));
        }
        for (int i = 0; i < design->blocks[stage]; i++)
            x = block(scope(module, "blocks.%d", i), x, drop_step * depth++);
        features_note(features, STEM_STRIDE << stage, x);
    }
}

static Value head(Scope root, const ModelOrder *order, Value x)
{
    Scope module = scope(with_conventions(root), "head");
    x = layer_norm(scope(module, "norm"), global_mean(scope(module, "global_pool"), x), 1);
    x = dropout(scope(module, "drop"), x, model_rate(model_settings(root)->dropout, 0));
    return linear(scope(module, "fc"), x, (Linear){.out = order->outputs, .head = true});
}

const Model convnext_tiny_model = {"convnext_tiny", &(const Design){{3, 3, 9, 3}}, convnext, .logits = head};
const Model convnext_small_model = {"convnext_small", &(const Design){{3, 3, 27, 3}}, convnext,
                                    .logits = head};
