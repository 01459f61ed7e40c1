/* The tables of other libraries' names, and translation by them. */
#include "base/dialects.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

/* clang-format off */
#define TRANSFORMERS_ENCODER                                           \
    {"cls_token", "embeddings.cls_token"},                             \
    {"pos_embed", "embeddings.position_embeddings"},                   \
    {"patch_embed.proj.", "embeddings.patch_embeddings.projection."},  \
    {"blocks.#.", "encoder.layer.#."},                                 \
    {"attn.qkv.", "attention.attention.*."},                           \
    {"attn.proj.", "attention.output.dense."},                         \
    {"norm.", "layernorm."},                                           \
    {"head.", "classifier."}

static const Rename transformers_vit[] = {
    TRANSFORMERS_ENCODER,
    {"norm1.", "layernorm_before."},
    {"norm2.", "layernorm_after."},
    {"mlp.fc1.", "intermediate.dense."},
    {"mlp.fc2.", "output.dense."},
    {0},
};

static const Rename transformers_dinov2[] = {
    TRANSFORMERS_ENCODER,
    {"ls#.gamma", "layer_scale#.lambda1"},
    {0},
};

static const Rename transformers_resnet[] = {
    {"^conv1.", "embedder.embedder.convolution."},
    {"^bn1.", "embedder.embedder.normalization."},
    {"layer#.", "encoder.stages.@."},
    {"#.", "layers.#."},
    {"conv#.", "layer.@.convolution."},
    {"bn#.", "layer.@.normalization."},
    {"downsample.0.", "shortcut.convolution."},
    {"downsample.1.", "shortcut.normalization."},
    {"fc.", "classifier.1."},
    {0},
};

#define TIMM_MOBILE_ENDS(last)                                                         \
    {"features.0.0.", "conv_stem."}, {"features.0.1.", "bn1."},                        \
    {"features." last ".0.", "conv_head."}, {"features." last ".1.", "bn2."},          \
    {"classifier.1.", "classifier."}

/* In both, the first block does not widen, and so has other names for its parts. */
static const Rename timm_efficientnet[] = {
    TIMM_MOBILE_ENDS("8"),
    {"features.1.0.block.0.0.", "blocks.0.0.conv_dw."}, {"features.1.0.block.0.1.", "blocks.0.0.bn1."},
    {"features.1.0.block.1.", "blocks.0.0.se."},
    {"features.1.0.block.2.0.", "blocks.0.0.conv_pw."}, {"features.1.0.block.2.1.", "blocks.0.0.bn2."},
    {"features.#.", "blocks.@."},
    {"#.block.0.0.", "#.conv_pw."},  {"#.block.0.1.", "#.bn1."},
    {"#.block.1.0.", "#.conv_dw."},  {"#.block.1.1.", "#.bn2."},
    {"#.block.2.", "#.se."},         {"fc1.", "conv_reduce."},   {"fc2.", "conv_expand."},
    {"#.block.3.0.", "#.conv_pwl."}, {"#.block.3.1.", "#.bn3."},
    {0},
};

static const Rename timm_mobilenet_v2[] = {
    TIMM_MOBILE_ENDS("18"),
    {"features.1.conv.0.0.", "blocks.0.0.conv_dw."}, {"features.1.conv.0.1.", "blocks.0.0.bn1."},
    {"features.1.conv.1.", "blocks.0.0.conv_pw."},   {"features.1.conv.2.", "blocks.0.0.bn2."},
    {"features.2.", "blocks.1.0."},  {"features.3.", "blocks.1.1."},
    {"features.4.", "blocks.2.0."},  {"features.5.", "blocks.2.1."},  {"features.6.", "blocks.2.2."},
    {"features.7.", "blocks.3.0."},  {"features.8.", "blocks.3.1."},  {"features.9.", "blocks.3.2."},
    {"features.10.", "blocks.3.3."},
    {"features.11.", "blocks.4.0."}, {"features.12.", "blocks.4.1."}, {"features.13.", "blocks.4.2."},
    {"features.14.", "blocks.5.0."}, {"features.15.", "blocks.5.1."}, {"features.16.", "blocks.5.2."},
    {"features.17.", "blocks.6.0."},
    {"conv.0.0.", "conv_pw."}, {"conv.0.1.", "bn1."},
    {"conv.1.0.", "conv_dw."}, {"conv.1.1.", "bn2."},
    {"conv.2.", "conv_pwl."},  {"conv.3.", "bn3."},
    {0},
};
/* clang-format on */

static const char *const transformers_spare[] = {"pooler.", "embeddings.mask_token", NULL};

static const Dialect dialects[] = {
    {.renames = (const Rename[]){{0}}},
    {transformers_vit, "vit.", transformers_spare, .sharp_positions = true},
    {transformers_dinov2, "dinov2.", transformers_spare, .sharp_positions = true},
    {transformers_resnet, .body = "resnet."},
    {.renames = timm_efficientnet},
    {.renames = timm_mobilenet_v2},
};

const Dialect *dialect_at(size_t index)
{
    return index < COUNT_OF(dialects) ? &dialects[index] : NULL;
}

/* What follows the pattern in `rest`, or NULL if it does not start so. */
static const char *after_pattern(const char *rest, const char *pattern, long *number)
{
    for (; *pattern; pattern++) {
        char *end = (char *)rest + 1;
        if (*pattern == '#' && isdigit((unsigned char)*rest))
            *number = strtol(rest, &end, 10);
        else if (*pattern != *rest)
            return NULL;
        rest = end;
    }
    return rest;
}

static void add_piece(Text *text, const char *pattern, long number)
{
    for (; *pattern; pattern++) {
        if (*pattern == '#' || *pattern == '@')
            text_add(text, "%ld", number - (*pattern == '@'));
        else
            text_add_bytes(text, pattern, 1);
    }
}

/* Translates the piece at `rest`, and yields what follows it; NULL if no rule fits. */
static const char *translate_piece(const Dialect *dialect, const char *rest, Text *text)
{
    for (const Rename *rule = dialect->renames; rule->ours; rule++) {
        long number = 0;
        bool anchored = rule->ours[0] == '^' && text->length == 0;
        const char *after = after_pattern(rest, rule->ours + anchored, &number);
        if (after) {
            add_piece(text, rule->theirs, number);
            return after;
        }
    }
    return NULL;
}

StoredNames dialect_translate(const Dialect *dialect, const char *name)
{
    static const char *const parts[DIALECT_MAX_PARTS] = {"query", "key", "value"};
    Text text = {0};
    for (const char *after = name; after; after = translate_piece(dialect, name, &text))
        name = after;
    text_add(&text, "%s", name);

    const char *star = strchr(text.data, '*');
    StoredNames names = {.count = star ? DIALECT_MAX_PARTS : 1};
    snprintf(names.items[0], sizeof names.items[0], "%s", text.data);
    for (int i = 0; star && i < DIALECT_MAX_PARTS; i++)
        snprintf(names.items[i], sizeof names.items[i], "%.*s%s%s", (int)(star - text.data), text.data,
                 parts[i], star + 1);
    text_free(&text);
    return names;
}
