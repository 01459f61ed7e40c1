/* The keys, defaults and checks of segment. */
#include <string.h>

#include "base/mask_label.h"
#include "base/schema_parts.h"
#include "tasks/segment/task.h"

/* clang-format off */
#define OWN(member, kind) TASK_KEY(segment, member, kind)

static const SettingRow KEYS[] = {
    {AFTER("data.background", 1),
     OWN(data.frames, INTEGER), FROM(1, CLIP_MAX_FRAMES), .fallback = "8",
     EDIT(LAUNCH, RESULTS), .elsewhere = "clip_length num_frames tw",
     .help = "Frames in a clip."},
    {OWN(data.clip_overlap, INTEGER), FROM(0, CLIP_MAX_FRAMES - 1), .fallback = "3", EDIT(LAUNCH, NONE),
     .help = "Frames that each clip shares with the next, in validation and prediction."},

    {AFTER("data.mask_threshold", 1),
     OWN(data.guidance, NAME), EDIT(LAUNCH, FIXED),
     .help = "The name of another folder of masks, which the network sees beside the frames."},
    {OWN(data.mask_background, NAME), .numerals = true, EDIT(LAUNCH, RESULTS),
     .help = "The label of the masks' background: an index, a grey or a colour such as \"#3c1098\". If not given, 0."},
    {OWN(data.mask_objects, NAMES), .numerals = true, .fallback = "[]", EDIT(LAUNCH, RESULTS),
     .elsewhere = "foreground",
     .help = "The labels that make the foreground, or \"all\". If not given, all, with a notice if there are several."},

    {AFTER("augment.flip_vertical", 1),
     OWN(augment.frame_span, INTEGER), FROM(1, 10000), .fallback = "12", EDIT(LOADER, RESULTS),
     .elsewhere = "max_temporal_gap",
     .help = "A clip's frames are drawn from this many in a row."},
    {OWN(augment.motion, NUMBER), FROM(0, 3), .fallback = "1", EDIT(LOADER, RESULTS),
     .help = "How far a still moves from frame to frame. 1 is up to 30% in scale, 10% in place and 15 degrees."},
    {OWN(augment.channel_shuffle, NUMBER), FROM(0, 1), .fallback = "0", EDIT(LOADER, RESULTS),
     .help = "The chance of putting red, green and blue in a random order."},
    {OWN(augment.channel_gain, NUMBER), FROM(0, 1), .fallback = "0", EDIT(LOADER, RESULTS),
     .help = "Each of the three is scaled by its own factor between 1 - this and 1 + this."},

    {AFTER("model.stem_width", 1),
     OWN(model.decoder_width, INTEGER), FROM(1, 1024), .fallback = "16", EDIT(TRAINER, FIXED),
     .help = "csn_small: channels throughout the decoder."},

    {AFTER("loss.kind", 2),
     OWN(loss.hardest, NUMBER), ABOVE_ZERO_TO(1), .fallback = "1", EDIT(TRAINER, RESULTS),
     .elsewhere = "bootstrap top_k ohem",
     .help = "The part of each frame's pixels, those with the greatest loss, that the mean is taken over."},
};

static const TaskDefault DEFAULTS[] = {
    {.key = "data.size", .value = "480, 854"},
    {.key = "data.batch", .value = "2"},
    {.key = "data.mean", .value = "0.4501, 0.42249, 0.3901"},
    {.key = "data.std", .value = "1"},
    {.key = "model.arch", .value = "csn152"},
    {.key = "optimizer.kind", .value = "adam"},
    {.key = "optimizer.lr", .value = "5e-5"},
};

static const TaskRemark REMARKS[] = {
    {"data.ignore_label", "for segment, 255 in palette masks and none in grey ones"},
    {"model.arch", "csn for segment"},
    {"model.width", "csn_small: those within the blocks of its first stage."},
    {"model.blocks", "csn_small"},
    {"model.stem_width", "csn_small"},
};
/* clang-format on */

static bool csn_misplaced(const Settings *settings)
{
    return schema_misplaces_model(settings, TASK_SEGMENT);
}

static bool clips_never_advance(const Settings *settings)
{
    return settings->tasks.segment.data.clip_overlap >= settings->tasks.segment.data.frames;
}

static bool mask_background_is_no_label(const Settings *settings)
{
    const char *background = settings->tasks.segment.data.mask_background;
    return background[0] && mask_label_parse(background) == MASK_NO_LABEL;
}

static bool mask_objects_are_no_labels(const Settings *settings)
{
    const NameList *objects = &settings->tasks.segment.data.mask_objects;
    for (int i = 0; i < objects->count; i++)
        if (mask_label_parse(objects->items[i]) == MASK_NO_LABEL)
            return objects->count > 1 || strcmp(objects->items[i], MASK_ALL) != 0;
    return false;
}

static const SettingRule RULES[] = {
    {csn_misplaced, "model.arch",
     "the segment task, and no other, takes model.arch = \"csn50\", \"csn152\" or \"csn_small\"", .turn = 3,
     .all_tasks = true},
    {clips_never_advance, "data.frames", "data.clip_overlap must be less than data.frames; lower it",
     .turn = 3},
    {mask_background_is_no_label, "data.mask_background",
     "data.mask_background must be an index or a grey from 0 to 255, or a colour such as \"#3c1098\"",
     .turn = 8},
    {mask_objects_are_no_labels, "data.mask_objects",
     "data.mask_objects must be \"all\", or list indices or greys from 0 to 255 or colours such as "
     "\"#3c1098\"",
     .turn = 8},
};

const TaskSchema segment_schema = {
    .name = "segment",
    .families = FAMILY_IMAGES | FAMILY_MEAN_STD | FAMILY_STEM | FAMILY_MASKS,
    .models = WORDS("csn50", "csn152", "csn_small"),
    .keys = {KEYS, COUNT_OF(KEYS)},
    .defaults = DEFAULTS,
    .default_count = COUNT_OF(DEFAULTS),
    .remarks = REMARKS,
    .remark_count = COUNT_OF(REMARKS),
    .rules = RULES,
    .rule_count = COUNT_OF(RULES),
};
