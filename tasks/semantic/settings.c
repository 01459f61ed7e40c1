/* The keys, defaults and checks of semantic. */
#include "base/schema_parts.h"
#include "tasks/semantic/task.h"

/* clang-format off */
#define OWN(member, kind) TASK_KEY(semantic, member, kind)

static const SettingRow KEYS[] = {
    {AFTER("data.size", 1),
     OWN(data.short_side, INTEGER), FROM(0, 16384), .fallback = "0", EDIT(LAUNCH, RESULTS),
     .help = "Images are resized to this short side before data.size is cut from them. 0 leaves them as they are."},
    {OWN(data.tile_overlap, NUMBER), FROM(0, 0.75), .fallback = "0.25", EDIT(TRAINER, NONE),
     .help = "The least part of its side that a tile shares with the next, in validation and prediction."},

    {AFTER("data.masks", 1),
     OWN(data.mask_suffix, NAME), EDIT(LAUNCH, NONE), .elsewhere = "seg_map_suffix",
     .help = "What a mask's name adds to its image's. If not given, nothing or a usual one such as \"_mask\"."},

    {AFTER("loss.kind", 7),
     OWN(loss.cross_entropy_weight, NUMBER), FROM(0, 1000), .fallback = "1", EDIT(TRAINER, RESULTS),
     .elsewhere = "ce_weight",
     .help = "The factor on the pixels' mean cross-entropy."},
    {OWN(loss.dice_weight, NUMBER), FROM(0, 1000), .fallback = "0", EDIT(TRAINER, RESULTS), .elsewhere = "dice",
     .help = "The factor on the Dice loss, in which each class of a batch counts alike however small it is."},
};

static const TaskDefault DEFAULTS[] = {
    {.key = "run.epochs", .value = "50"},
    {.key = "data.size", .value = "512"},
    {.key = "data.batch", .value = "8"},
    {.key = "augment.scale", .value = "0.75, 1.5"},
    {.key = "model.arch", .value = ARCH_PYRAMID},
    {.key = "model.width", .value = "128"},
    {.key = "optimizer.kind", .value = "adamw"},
};

static const TaskRemark REMARKS[] = {
    {"data.ignore_label", "for semantic, 255 unless that is a class"},
    {"data.classes", "semantic: the names of the masks' values from 0 on."},
};
/* clang-format on */

static bool has_no_decoder(const Settings *settings)
{
    return !settings_has_pyramid(settings) && !settings->model.network[0];
}

static bool has_no_loss(const Settings *settings)
{
    const SemanticLoss *loss = &settings->tasks.semantic.loss;
    return loss->cross_entropy_weight == 0 && loss->dice_weight == 0;
}

static const SettingRule RULES[] = {
    {has_no_decoder, "model.arch",
     "the semantic task takes model.arch = \"" ARCH_PYRAMID
     "\", with any model.backbone, or a model.network that "
     "gives a map",
     .turn = 2},
    {has_no_loss, "loss.cross_entropy_weight",
     "loss.cross_entropy_weight and loss.dice_weight are both 0, so nothing would be learned; raise one",
     .turn = 8},
};

const TaskSchema semantic_schema = {
    .name = "semantic",
    .families = FAMILY_IMAGES | FAMILY_MEAN_STD | FAMILY_SCALE | FAMILY_MASKS | FAMILY_CLASS_LIST |
                FAMILY_WEIGHTS | FAMILY_IMPORTS | FAMILY_PYRAMID,
    .keys = {KEYS, COUNT_OF(KEYS)},
    .defaults = DEFAULTS,
    .default_count = COUNT_OF(DEFAULTS),
    .remarks = REMARKS,
    .remark_count = COUNT_OF(REMARKS),
    .rules = RULES,
    .rule_count = COUNT_OF(RULES),
};
