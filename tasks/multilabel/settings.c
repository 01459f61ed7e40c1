/* The keys, defaults and checks of multilabel. */
#include "base/schema_parts.h"
#include "tasks/multilabel/task.h"

/* clang-format off */
#define OWN(member, kind) TASK_KEY(multilabel, member, kind)

static const SettingRow KEYS[] = {
    {AFTER("loss.kind", 3),
     OWN(loss.positive_temperature, NUMBER), ABOVE_ZERO_TO(1000), .fallback = "4", EDIT(TRAINER, RESULTS),
     .help = "two_way: the temperature of the positive labels."},
    {OWN(loss.negative_temperature, NUMBER), ABOVE_ZERO_TO(1000), .fallback = "1", EDIT(TRAINER, RESULTS),
     .help = "two_way: the temperature of the negative labels."},
};

static const TaskDefault DEFAULTS[] = {
    {.key = "run.epochs", .value = "20"},
    {.key = "augment.crop_area", .value = "0.5, 1", .yields = true},
    {.key = "loss.kind", .value = "two_way"},
    {.key = "optimizer.lr", .value = "0.01", .yields = true},
    {.key = "optimizer.nesterov", .value = "true"},
    {.key = "optimizer.weight_decay", .value = "1e-4", .yields = true},
};

static const TaskRemark REMARKS[] = {
    {"loss.kind", "multilabel has two_way and bce"},
};
/* clang-format on */

static bool loss_unfit_for_multilabel(const Settings *settings)
{
    return !settings_loss_is(settings, "two_way") && !settings_loss_is(settings, "bce");
}

static const SettingRule RULES[] = {
    {loss_unfit_for_multilabel, "loss.kind", "the multilabel task needs loss.kind = \"two_way\" or \"bce\"",
     .turn = 1},
};

const TaskSchema multilabel_schema = {
    .name = "multilabel",
    .families = FAMILY_IMAGES | FAMILY_MEAN_STD | FAMILY_CLASSIFIER | FAMILY_IMPORTS,
    .losses = WORDS("two_way", "bce"),
    .keys = {KEYS, COUNT_OF(KEYS)},
    .defaults = DEFAULTS,
    .default_count = COUNT_OF(DEFAULTS),
    .remarks = REMARKS,
    .remark_count = COUNT_OF(REMARKS),
    .rules = RULES,
    .rule_count = COUNT_OF(RULES),
};
