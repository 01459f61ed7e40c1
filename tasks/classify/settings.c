/* The keys, defaults and checks of classify. */
#include "base/schema_parts.h"
#include "tasks/classify/task.h"

/* clang-format off */
#define OWN(member, kind) TASK_KEY(classify, member, kind)

static const SettingRow KEYS[] = {
    {AFTER("loss.kind", 1),
     OWN(loss.label_smoothing, NUMBER), BELOW_ONE, .fallback = "0", EDIT(TRAINER, RESULTS),
     .help = "The part of each target that is spread over all classes."},
};

static const TaskDefault DEFAULTS[] = {
    {.key = "loss.kind", .value = "cross_entropy"},
};

static const TaskRemark REMARKS[] = {
    {"loss.kind", "classify has cross_entropy"},
};
/* clang-format on */

static bool loss_unfit_for_classify(const Settings *settings)
{
    return !settings_loss_is(settings, "cross_entropy");
}

static const SettingRule RULES[] = {
    {loss_unfit_for_classify, "loss.kind",
     "the classify task needs loss.kind = \"cross_entropy\"; for several labels an image, set run.task to "
     "\"multilabel\"",
     .turn = 1},
};

const TaskSchema classify_schema = {
    .name = "classify",
    .families = FAMILY_IMAGES | FAMILY_MEAN_STD | FAMILY_CLASSIFIER | FAMILY_IMPORTS | FAMILY_WEIGHTS,
    .losses = WORDS("cross_entropy"),
    .keys = {KEYS, COUNT_OF(KEYS)},
    .defaults = DEFAULTS,
    .default_count = COUNT_OF(DEFAULTS),
    .remarks = REMARKS,
    .remark_count = COUNT_OF(REMARKS),
    .rules = RULES,
    .rule_count = COUNT_OF(RULES),
};
