/* Vision transformers (Dosovitskiy et al., ICLR 2021) and DINOv2 (Oquab et al., 2023), under timm's names.
 *
 * Tokens are [N, L, C]. They stay fp32 from block to block, and only the branches are narrowed. */
#include <math.h>

#include "trainer/models/models.h"

enum { BLOCKS = 12, HEAD_WIDTH = 64, MLP_RATIO = 4 };

static const float NORM_EPSILON = 1e-6F;
static const float WEIGHT_DEVIATION = 0.02F;

typedef struct {
    int width;
    int patch;
    float layer_scale; /* what each branch's factors start as; 0: there are none */
} Design;

static Value attention(Scope module, Value x)
{
    const int64_t *dims = x->shape.dims;
    Shape by_head = SHAPE(dims[0], dims[1], dims[2] / HEAD_WIDTH, HEAD_WIDTH);
    Axes heads_first = AXES(0, 2, 1, 3);
    Value packed = linear(scope(module, "qkv"), x, (Linear){.out = 3 * (int)dims[2]});

    layer_begin(module, "attention, %d heads", (int)by_head.dims[2]);
    enum { QUERY, KEY, VALUE, PARTS };
    Value parts[PARTS];
    for (int i = 0; i < PARTS; i++)
        parts[i] = permute(reshape(slice(packed, 2, i * dims[2], dims[2]), by_head), heads_first);
    Value mixed = attend(parts[QUERY], parts[KEY], parts[VALUE], NULL, 1 / sqrt(HEAD_WIDTH));
    x = layer_end(reshape(permute(mixed, heads_first), x->shape));
    return linear(scope(module, "proj"), x, (Linear){.out = (int)dims[2]});
}

static Value block(Scope module, Value x, const Design *design, double drop_rate)
{
    for (int half = 1; half <= 2; half++) {
        Value y = narrow(layer_norm(scope(module, "norm%d", half), x, 2));
        y = half == 1 ? attention(scope(module, "attn"), y)
                      : mlp(scope(module, "mlp"), y, MLP_RATIO * design->width);
        y = widen(y);
        if (design->layer_scale > 0)
            y = layer_scale(scope(module, "ls%d", half), y, design->layer_scale);
        x = add(x, drop_samples(scope(module, "drop_path%d", half), y, drop_rate));
    }
    return x;
}

/* The class token and then the patches, row by row, each with its position added. */
static Value embed(Scope net, Value patches, int side)
{
    const int64_t *dims = patches->shape.dims;
    layer_begin(scope(net, "pos_embed"), "class token and positions");
    Value token = parameter(net, "cls_token", SHAPE(1, 1, dims[1]), (Init){INIT_NORMAL, .scale = 1e-6F});
    Value tokens[] = {expand(token, SHAPE(dims[0], 1, dims[1])), NULL};
    tokens[1] = widen(reshape(channels_last(patches), SHAPE(dims[0], dims[2] * dims[3], dims[1])));
    Value x = concat(tokens, 2, 1);
    return layer_end(add(x, position_table(net, "pos_embed", patches->shape, side,
                                           (Init){INIT_NORMAL, .scale = WEIGHT_DEVIATION})));
}

static void transformer(Scope net, const ModelOrder *order, const void *member, Features *features)
{
    const Design *design = member;
    Conv cut = {.out = design->width,
                .kernel = design->patch,
                .stride = design->patch,
                .bias = true,
                .unpadded = true};
    Value patches = conv(scope(net, "patch_embed.proj"), order->image, cut);
    net.norm_epsilon = NORM_EPSILON;
    net.weight_deviation = WEIGHT_DEVIATION;
    Value x = embed(net, patches, design->patch);
    double drop_step = model_rate(model_settings(net)->stochastic_depth, 0) / (BLOCKS - 1);
    for (int i = 0; i < BLOCKS; i++)
        x = block(scope(net, "blocks.%d", i), x, design, drop_step * i);
    x = layer_norm(scope(net, "norm"), x, 2);

    const int64_t *dims = patches->shape.dims;
    Value grid = reshape(slice(x, 1, 1, dims[2] * dims[3]), SHAPE(dims[0], dims[2], dims[3], dims[1]));
    features_note(features, design->patch, channels_first(grid));
    features->summary = reshape(slice(x, 1, 0, 1), SHAPE(dims[0], dims[1]));
}

static Value head(Scope net, const ModelOrder *order, Value x)
{
    net.weight_deviation = WEIGHT_DEVIATION;
    x = dropout(scope(net, "head_drop"), x, model_rate(model_settings(net)->dropout, 0));
    return linear(scope(net, "head"), x, (Linear){.out = order->outputs, .head = true});
}

#define TRANSFORMER(name, ...) \
    const Model name##_model = {#name, &(const Design){__VA_ARGS__}, transformer, .logits = head}

TRANSFORMER(vit_tiny, 192, 16, 0);
TRANSFORMER(vit_small, 384, 16, 0);
TRANSFORMER(vit_base, 768, 16, 0);
TRANSFORMER(dinov2_small, 384, 14, 1e-5F);
TRANSFORMER(dinov2_base, 768, 14, 1e-5F);
