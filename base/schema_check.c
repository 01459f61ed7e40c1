/* Rules that tie several keys together: those of the shared keys, and asking the tasks for theirs. */
#include "base/schema_parts.h"

#include <string.h>

#include "base/mask_label.h"

static bool has_no_length(const Settings *settings)
{
    return settings->run.epochs == 0 && settings->run.steps == 0;
}

static bool fp16_on_cpu(const Settings *settings)
{
    return settings->run.precision == PRECISION_FP16 && settings->run.device == DEVICE_CPU;
}

static bool batch_too_small(const Settings *settings)
{
    int64_t ranks = settings->run.ranks ? settings->run.ranks : 1;
    return settings->data.batch < ranks * settings->data.accumulate;
}

static bool area_reversed(const Settings *settings)
{
    return settings->augment.crop_area[0] > settings->augment.crop_area[1];
}

static bool aspect_reversed(const Settings *settings)
{
    return settings->augment.crop_aspect[0] > settings->augment.crop_aspect[1];
}

static bool scale_reversed(const Settings *settings)
{
    return settings->augment.scale[0] > settings->augment.scale[1];
}

static bool sigma_reversed(const Settings *settings)
{
    return settings->augment.blur_sigma[0] > settings->augment.blur_sigma[1];
}

static bool growth_lacks_length(const Settings *settings)
{
    const AugmentSettings *augment = &settings->augment;
    return augment->train_size[0] != augment->train_size[1] && augment->grow_epochs == 0;
}

static bool growth_lacks_sizes(const Settings *settings)
{
    const AugmentSettings *augment = &settings->augment;
    return augment->train_size[0] == augment->train_size[1] && augment->grow_epochs > 0;
}

static bool patience_lacks_validations(const Settings *settings)
{
    const ValidateSettings *validate = &settings->validate;
    return validate->patience > 0 && validate->every_epochs == 0 && validate->every_steps == 0;
}

static bool pixel_range_is_empty(const Settings *settings)
{
    const double *range = settings->data.pixel_range;
    return range[0] >= range[1] && (range[0] != 0 || range[1] != 0);
}

static bool redesigns_network(const Settings *settings)
{
    const ModelSettings *model = &settings->model;
    return model->network[0] && (model->dropout >= 0 || model->stochastic_depth >= 0);
}

static bool pyramid_misplaced(const Settings *settings)
{
    return settings_has_pyramid(settings) && !(schema_task(settings->run.task)->families & FAMILY_PYRAMID);
}

static bool backbone_lacks_pyramid(const Settings *settings)
{
    return !settings_has_pyramid(settings) &&
           strcmp(settings->model.backbone, schema_find(SCHEMA, "model.backbone")->fallback) != 0;
}

static bool pyramid_lacks_backbone(const Settings *settings)
{
    return settings_has_pyramid(settings) && !settings->model.backbone[0];
}

static bool ignores_no_label(const Settings *settings)
{
    const char *label = settings->data.ignore_label;
    return mask_label_parse(label) == MASK_NO_LABEL && strcasecmp(label, IGNORE_AUTO) != 0 &&
           strcasecmp(label, IGNORE_NONE) != 0;
}

static bool lacks_milestones(const Settings *settings)
{
    return settings->schedule.kind == SCHEDULE_MULTISTEP && settings->schedule.milestones.count == 0;
}

static bool milestones_unordered(const Settings *settings)
{
    const NumberList *milestones = &settings->schedule.milestones;
    for (int i = 1; i < milestones->count; i++) {
        if (milestones->items[i] < milestones->items[i - 1])
            return true;
    }
    return false;
}

static bool cosine_rises(const Settings *settings)
{
    return settings->schedule.kind == SCHEDULE_COSINE && settings->schedule.min_lr > settings->optimizer.lr;
}

static bool best_is_no_tag(const Settings *settings)
{
    return settings->checkpoint.best[0] && !strchr(settings->checkpoint.best, '/');
}

static bool best_lacks_validation(const Settings *settings)
{
    return text_after(settings->checkpoint.best, "val") && !settings->data.val[0] &&
           settings->data.val_fraction == 0;
}

static bool mirror_is_on_the_web(const Settings *settings)
{
    return text_after(settings->checkpoint.mirror, "http") != NULL;
}

static bool mirror_is_in_run_folder(const Settings *settings)
{
    const char *mirror = settings->checkpoint.mirror;
    const char *rest = mirror[0] && settings->run.dir[0] ? text_after(mirror, settings->run.dir) : NULL;
    return rest && (!rest[0] || rest[0] == '/');
}

static const SettingRule RULES[] = {
    {has_no_length, "run.epochs", "the run has no length; set run.epochs or run.steps to 1 or more",
     .turn = 0},
    {fp16_on_cpu, "run.precision", "fp16 needs a GPU; on the CPU, set run.precision to \"bf16\" or \"fp32\"",
     .turn = 0},
    {batch_too_small, "data.batch",
     "data.batch is shared among all ranks and passes, so it must be at least run.ranks times "
     "data.accumulate",
     .turn = 0},
    {area_reversed, "augment.crop_area", "augment.crop_area must give the smaller number first", .turn = 0},
    {aspect_reversed, "augment.crop_aspect", "augment.crop_aspect must give the smaller number first",
     .turn = 0},
    {scale_reversed, "augment.scale", "augment.scale must give the smaller number first", .turn = 4},
    {sigma_reversed, "augment.blur_sigma", "augment.blur_sigma must give the smaller number first",
     .turn = 4},
    {growth_lacks_length, "augment.train_size",
     "a size that grows needs the time that it takes, such as augment.grow_epochs = 10", .turn = 4},
    {growth_lacks_sizes, "augment.grow_epochs",
     "augment.grow_epochs needs a first and a last size, such as augment.train_size = [128, 224]", .turn = 4},
    {patience_lacks_validations, "validate.patience",
     "validate.patience counts validations; set validate.every_epochs or validate.every_steps to 1 or more",
     .turn = 9},
    {pixel_range_is_empty, "data.pixel_range", "data.pixel_range is [black, white], the lower first",
     .turn = 7},
    {redesigns_network, "model.network",
     "a network file has its own dropout and stochastic depth; leave those keys out, and import it with the "
     "rates that you want, such as --set drop_path_rate=0.1",
     .turn = 8},
    {pyramid_misplaced, "model.arch", "this task takes no feature pyramid; choose another model.arch",
     .turn = 2},
    {backbone_lacks_pyramid, "model.backbone", "model.backbone needs model.arch = \"" ARCH_PYRAMID "\"",
     .turn = 8},
    {pyramid_lacks_backbone, "model.backbone",
     "model.backbone is empty; name an architecture or a network file", .turn = 8},
    {ignores_no_label, "data.ignore_label",
     "data.ignore_label must be \"auto\", \"none\", an index or a grey from 0 to 255, or a colour such as "
     "\"#3c1098\"",
     .turn = 8},
    {lacks_milestones, "schedule.kind",
     "the multistep schedule needs the epochs at which the rate falls, such as "
     "schedule.milestones = [30, 60]",
     .turn = 9},
    {milestones_unordered, "schedule.milestones", "schedule.milestones must be in rising order", .turn = 9},
    {cosine_rises, "schedule.min_lr", "schedule.min_lr is above optimizer.lr; lower it", .turn = 9},
    {best_is_no_tag, "checkpoint.best", "checkpoint.best must be a whole tag, such as \"val/loss\"",
     .turn = 9},
    {best_lacks_validation, "checkpoint.best",
     "checkpoint.best names a validation score; set data.val or data.val_fraction too", .turn = 9},
    {mirror_is_on_the_web, "checkpoint.mirror",
     "a web server cannot be a mirror; name a folder or an s3:// prefix", .turn = 9},
    {mirror_is_in_run_folder, "checkpoint.mirror",
     "a mirror in the run folder would be lost with it; name a place outside run.dir", .turn = 9},
};

bool schema_misplaces_model(const Settings *settings, TaskKind task)
{
    bool is_own = false;
    for (const char *const *model = schema_task(task)->models; *model; model++)
        is_own |= strcmp(*model, settings->model.arch) == 0;
    bool takes_pyramid = schema_task(task)->families & FAMILY_PYRAMID && settings_has_pyramid(settings);
    return settings->run.task == task ? !is_own && !takes_pyramid : is_own;
}

/* The one to report, of `rule` and the `worst` so far, which may be NULL. */
static const SettingRule *worse(const SettingRule *worst, const SettingRule *rule, const Settings *settings)
{
    return (!worst || rule->turn < worst->turn) && rule->broken(settings) ? rule : worst;
}

Status schema_check(const Settings *settings, const char **key)
{
    const SettingRule *worst = NULL;
    for (size_t i = 0; i < COUNT_OF(RULES); i++)
        worst = worse(worst, &RULES[i], settings);
    for (TaskKind kind = 0; kind < TASK_COUNT; kind++) {
        const TaskSchema *task = schema_task(kind);
        for (size_t i = 0; i < task->rule_count; i++) {
            if (kind == settings->run.task || task->rules[i].all_tasks)
                worst = worse(worst, &task->rules[i], settings);
        }
    }
    if (!worst)
        return STATUS_OK;
    *key = worst->key;
    return FAIL(STATUS_BAD_INPUT, "%s", worst->message);
}
