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
/* clang-format on */

static bool loss_unfit_for_classify(const Settings *settings)
{
    return settings->loss.kind != LOSS_CROSS_ENTROPY;
}

static const SettingRule RULES[] = {
    {loss_unfit_for_classify, "loss.kind",
     "the classify task needs loss.kind = \"cross_entropy\"; for several labels an image, set run.task to "
     "\"multilabel\"",
     .turn = 1},
};

const TaskSchema classify_schema = {
    .name = "classify",
    .families = FAMILY_IMAGES | FAMILY_MEAN_STD | FAMILY_CLASSIFIER,
    .keys = {KEYS, COUNT_OF(KEYS)},
    .rules = RULES,
    .rule_count = COUNT_OF(RULES),
};
