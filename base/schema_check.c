/* Rules that tie several keys together. */
#include "base/schema.h"

#include <math.h>
#include <string.h>

#include "base/codec_limits.h"
#include "base/mask.h"
#include "base/memory.h"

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

/* ---- classify and multilabel ---- */

static bool area_reversed(const Settings *settings)
{
    return settings->augment.crop_area[0] > settings->augment.crop_area[1];
}

static bool aspect_reversed(const Settings *settings)
{
    return settings->augment.crop_aspect[0] > settings->augment.crop_aspect[1];
}

static bool loss_unfit_for_classify(const Settings *settings)
{
    return settings->run.task == TASK_CLASSIFY && settings->loss.kind != LOSS_CROSS_ENTROPY;
}

static bool loss_unfit_for_multilabel(const Settings *settings)
{
    return settings->run.task == TASK_MULTILABEL && settings->loss.kind == LOSS_CROSS_ENTROPY;
}

/* ---- compress ---- */

static bool hyperprior_misplaced(const Settings *settings)
{
    return (settings->run.task == TASK_COMPRESS) != (strcmp(settings->model.arch, "hyperprior") == 0);
}

static bool size_unfit_for_compress(const Settings *settings)
{
    const int64_t *size = settings->data.size;
    return settings->run.task == TASK_COMPRESS && (size[0] % CODEC_BLOCK != 0 || size[1] % CODEC_BLOCK != 0);
}

/* ---- segment ---- */

static bool csn_misplaced(const Settings *settings)
{
    return (settings->run.task == TASK_SEGMENT) != (text_after(settings->model.arch, "csn") != NULL);
}

static bool clips_never_advance(const Settings *settings)
{
    return settings->run.task == TASK_SEGMENT && settings->data.clip_overlap >= settings->data.frames;
}

/* ---- detect ---- */

static bool scale_reversed(const Settings *settings)
{
    return settings->augment.scale[0] > settings->augment.scale[1];
}

static bool hourglass_misplaced(const Settings *settings)
{
    return (settings->run.task == TASK_DETECT) != (strcmp(settings->model.arch, "hourglass") == 0);
}

static bool unfit_for_hourglass(const Settings *settings, double side)
{
    return settings->run.task == TASK_DETECT && fmod(side, (double)settings_hourglass_grain(settings)) != 0;
}

static bool size_unfit_for_hourglass(const Settings *settings)
{
    return unfit_for_hourglass(settings, (double)settings->data.size[0]) ||
           unfit_for_hourglass(settings, (double)settings->data.size[1]);
}

static bool sizes_unfit_for_hourglass(const Settings *settings)
{
    for (int i = 0; i < settings->augment.sizes.count; i++) {
        if (unfit_for_hourglass(settings, settings->augment.sizes.items[i]))
            return true;
    }
    return false;
}

/* ---- contrast ---- */

static bool encoder_misplaced(const Settings *settings)
{
    const char *arch = settings->model.arch;
    bool encoder = text_after(arch, "pointnet2") || strcmp(arch, "sparse_unet") == 0;
    return encoder != (settings->run.task == TASK_CONTRAST);
}

static bool pixel_range_is_empty(const Settings *settings)
{
    const double *range = settings->data.pixel_range;
    return range[0] >= range[1] && (range[0] != 0 || range[1] != 0);
}

static bool mask_background_is_no_label(const Settings *settings)
{
    return settings->data.mask_background[0] &&
           mask_label_parse(settings->data.mask_background) == MASK_NO_LABEL;
}

static bool mask_objects_are_no_labels(const Settings *settings)
{
    const NameList *objects = &settings->data.mask_objects;
    for (int i = 0; i < objects->count; i++)
        if (mask_label_parse(objects->items[i]) == MASK_NO_LABEL)
            return objects->count > 1 || strcmp(objects->items[i], MASK_ALL) != 0;
    return false;
}

static bool camera_lacks_focus(const Settings *settings)
{
    const double *camera = settings->data.intrinsics;
    return camera[CAMERA_FX] + camera[CAMERA_FY] + camera[CAMERA_CX] + camera[CAMERA_CY] > 0 &&
           (camera[CAMERA_FX] == 0 || camera[CAMERA_FY] == 0);
}

static bool rotations_exceed_one(const Settings *settings)
{
    const double *chances = settings->augment.rotation_axes;
    return chances[0] + chances[1] + chances[2] > 1.001;
}

/* Unless it is `count` whole numbers. */
static bool is_unfit_list(const NumberList *list, int count)
{
    bool unfit = list->count != count;
    for (int i = 0; i < list->count; i++)
        unfit |= list->items[i] != floor(list->items[i]);
    return unfit;
}

static bool voxel_widths_unfit(const Settings *settings)
{
    const NumberList *widths = &settings->voxels.widths;
    return widths->count < 2 || widths->count > VOXEL_MAX_LEVELS || is_unfit_list(widths, widths->count);
}

static bool voxel_blocks_unfit(const Settings *settings)
{
    return is_unfit_list(&settings->voxels.blocks, settings->voxels.widths.count - 1);
}

static bool voxel_limits_unfit(const Settings *settings)
{
    return settings->voxels.limits.count > 0 &&
           is_unfit_list(&settings->voxels.limits, settings->voxels.widths.count);
}

static bool queue_too_short(const Settings *settings)
{
    return settings->run.task == TASK_CONTRAST && settings->loss.queue < settings->data.batch;
}

/* ---- The schedule and the best checkpoint ---- */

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

/* ---- The rules. The first that is broken is reported. ---- */

static const struct {
    bool (*broken)(const Settings *settings);
    const char *key;
    const char *message;
} RULES[] = {
    {has_no_length, "run.epochs", "the run has no length; set run.epochs or run.steps to 1 or more"},
    {fp16_on_cpu, "run.precision", "fp16 needs a GPU; on the CPU, set run.precision to \"bf16\" or \"fp32\""},
    {batch_too_small, "data.batch",
     "data.batch is shared among all ranks and passes, so it must be at least run.ranks times "
     "data.accumulate"},
    {area_reversed, "augment.crop_area", "augment.crop_area must give the smaller number first"},
    {aspect_reversed, "augment.crop_aspect", "augment.crop_aspect must give the smaller number first"},
    {loss_unfit_for_classify, "loss.kind",
     "the classify task needs loss.kind = \"cross_entropy\"; for several labels an image, set run.task to "
     "\"multilabel\""},
    {loss_unfit_for_multilabel, "loss.kind", "the multilabel task needs loss.kind = \"two_way\" or \"bce\""},
    {hyperprior_misplaced, "model.arch",
     "the compress task, and no other, takes model.arch = \"hyperprior\""},
    {size_unfit_for_compress, "data.size", "the compress task needs a data.size that is a multiple of 64"},
    {csn_misplaced, "model.arch",
     "the segment task, and no other, takes model.arch = \"csn50\", \"csn152\" or \"csn_small\""},
    {clips_never_advance, "data.frames", "data.clip_overlap must be less than data.frames; lower it"},
    {scale_reversed, "augment.scale", "augment.scale must give the smaller number first"},
    {hourglass_misplaced, "model.arch", "the detect task, and no other, takes model.arch = \"hourglass\""},
    {size_unfit_for_hourglass, "data.size",
     "data.size must be a multiple of 64 at model.depth = 4, of 32 at depth 3, and so on"},
    {sizes_unfit_for_hourglass, "augment.sizes",
     "augment.sizes must be multiples of 64 at model.depth = 4, of 32 at depth 3, and so on"},
    {encoder_misplaced, "model.arch",
     "the contrast task, and no other, takes model.arch = \"pointnet2_unet\", \"pointnet2\" or "
     "\"sparse_unet\""},
    {pixel_range_is_empty, "data.pixel_range", "data.pixel_range is [black, white], the lower first"},
    {mask_background_is_no_label, "data.mask_background",
     "data.mask_background must be an index or a grey from 0 to 255, or a colour such as \"#3c1098\""},
    {mask_objects_are_no_labels, "data.mask_objects",
     "data.mask_objects must be \"all\", or list indices or greys from 0 to 255 or colours such as "
     "\"#3c1098\""},
    {camera_lacks_focus, "data.intrinsics", "data.intrinsics is [fx, fy, cx, cy], with fx and fy above 0"},
    {rotations_exceed_one, "augment.rotation_axes",
     "augment.rotation_axes are chances, and must add up to 1 at most"},
    {voxel_widths_unfit, "voxels.widths", "voxels.widths needs 2 to 6 whole numbers"},
    {voxel_blocks_unfit, "voxels.blocks",
     "voxels.blocks needs whole numbers, one fewer than voxels.widths has"},
    {voxel_limits_unfit, "voxels.limits", "voxels.limits needs whole numbers, as many as voxels.widths has"},
    {queue_too_short, "loss.queue",
     "loss.queue takes in each step's keys, so it must be at least data.batch"},
    {lacks_milestones, "schedule.kind",
     "the multistep schedule needs the epochs at which the rate falls, such as "
     "schedule.milestones = [30, 60]"},
    {milestones_unordered, "schedule.milestones", "schedule.milestones must be in rising order"},
    {cosine_rises, "schedule.min_lr", "schedule.min_lr is above optimizer.lr; lower it"},
    {best_is_no_tag, "checkpoint.best", "checkpoint.best must be a whole tag, such as \"val/loss\""},
    {best_lacks_validation, "checkpoint.best",
     "checkpoint.best names a validation score; set data.val or data.val_fraction too"},
};

Status schema_check(const Settings *settings, const char **key)
{
    for (size_t i = 0; i < COUNT_OF(RULES); i++) {
        if (RULES[i].broken(settings)) {
            *key = RULES[i].key;
            return FAIL(STATUS_BAD_INPUT, "%s", RULES[i].message);
        }
    }
    return STATUS_OK;
}
