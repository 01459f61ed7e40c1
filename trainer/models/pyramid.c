/* The pyramid's way from the top down. */
#include "trainer/models/pyramid.h"

Scope pyramid_scope(Network *network)
{
    Scope addition = scope(scope_root(network), ARCH_PYRAMID);
    scope_mark_addition(addition);
    return addition;
}

Value pyramid_block(Scope block, Value x, int kernel)
{
    Conv options = {.out = (int)model_settings(block)->width, .kernel = kernel};
    return relu(conv_bn(block, "conv", "bn", narrow(x), options));
}

/* A backbone may lack a level, and a transformer has only one. The nearest stands in, and of two the finer.
 */
static Value nearest_level(const Features *backbone, int level)
{
    for (int distance = 0; distance < MODEL_LEVELS; distance++) {
        if (level >= distance && backbone->levels[level - distance])
            return backbone->levels[level - distance];
        if (level + distance < MODEL_LEVELS && backbone->levels[level + distance])
            return backbone->levels[level + distance];
    }
    return NULL;
}

Status pyramid_mix(const ModelOrder *order, int finest_stride, Features *features)
{
    Features backbone = *features;
    if (!nearest_level(&backbone, 0))
        return FAIL(STATUS_BAD_INPUT, "model.backbone gives no feature map; choose another");
    *features = (Features){0};
    Scope pyramid = pyramid_scope(network_of(order->image));
    Value above = NULL;
    for (int stride = PYRAMID_COARSEST_STRIDE; stride >= finest_stride; stride /= 2) {
        int level = features_level(stride);
        Value x = pyramid_block(scope(pyramid, "lateral.%d", level), nearest_level(&backbone, level), 1);
        x = model_fit_map(order, x, stride);
        if (above)
            x = add(x, resize(scope(pyramid, "enlarge.%d", level), above, x->shape, INTERPOLATE_NEAREST));
        above = features->levels[level] = pyramid_block(scope(pyramid, "mix.%d", level), x, 3);
    }
    return STATUS_OK;
}

Value pyramid_map(const ModelOrder *order, Value x)
{
    Scope head = scope(pyramid_scope(network_of(x)), "classes");
    scope_mark_head(head);
    return conv(head, widen(x), (Conv){.out = order->outputs, .kernel = 1, .bias = true});
}
