/* The keys, defaults and checks of detect. */
#include "base/schema_parts.h"
#include "tasks/detect/boxes.h"
#include "tasks/detect/task.h"

/* clang-format off */
#define OWN(member, kind) TASK_KEY(detect, member, kind)
#define FOR_PYRAMID(value) .when = {{"model.arch", ARCH_PYRAMID, value}}
#define CURVES CHOICES("relu", "leaky_relu", "prelu", "mish", "celu", "sigmoid", "identity")

static const SettingRow KEYS[] = {
    {AFTER("data.size", 1),
     OWN(data.fit, CHOICE), CHOICES("stretch", "letterbox"), .fallback = "stretch", FOR_PYRAMID("letterbox"),
     EDIT(LAUNCH, RESULTS), .elsewhere = "letterbox keep_ratio",
     .help = "An image is stretched over data.size, or keeps its proportions and is padded with grey."},

    {AFTER("data.class_file", 1),
     OWN(data.keep_unannotated, BOOLEAN), .fallback = "false", EDIT(LAUNCH, NONE),
     .help = "An image with no XML file shows no object. false leaves it out, as one that is not yet labelled."},
    {OWN(data.box_frame, CHOICE), CHOICES("auto", "upright", "stored"), .fallback = "auto",
     EDIT(LOADER, RESULTS),
     .help = "Whether boxes were drawn on images turned by their EXIF orientation. \"auto\" goes by the stated size."},
    {OWN(data.box_unit, CHOICE), CHOICES("auto", "pixels", "fractions", "percent"),
     .fallback = "auto", EDIT(LAUNCH, RESULTS),
     .help = "What the boxes' coordinates count. \"auto\" is fractions for YOLO, and else pixels, with a notice if they do not look it."},
    {OWN(data.box_format, CHOICE), CHOICES("auto", "xywh", "xyxy", "cxcywh"), .fallback = "auto",
     EDIT(LAUNCH, RESULTS), .elsewhere = "bbox_format bbox_mode",
     .help = "What a box's numbers are. \"auto\" is cxcywh for YOLO and xywh for COCO, with a notice if many boxes then leave their images."},
    {OWN(data.box_flags, CHOICE), CHOICES("auto", "heed", "ignore"), .fallback = "auto",
     EDIT(LAUNCH, RESULTS), .elsewhere = "iscrowd difficult",
     .help = "\"ignore\" takes crowds and difficult boxes as plain ones. \"auto\" heeds them, with a notice if most are."},

    {AFTER("augment.scale", 1),
     OWN(augment.shift, NUMBER), FROM(0, 0.5), .fallback = "0.1", EDIT(LOADER, RESULTS),
     .elsewhere = "translate",
     .help = "It is then moved by up to this part of each side."},
    {OWN(augment.crop, NUMBER), FROM(0, 0.4), .fallback = "0.1", FOR_PYRAMID("0"), EDIT(LOADER, RESULTS),
     .help = "Up to this part is then cut from each edge, and the rest is stretched."},
    {OWN(augment.sizes, NUMBERS), FROM(1, 8192), .fallback = "[]", EDIT(LAUNCH, RESULTS),
     .elsewhere = "multiscale multi_scale scales",
     .help = "Multi-scale training: each step takes one of these heights, and the width in proportion."},
    {OWN(augment.least_visible, NUMBER), FROM(0, 0.9), .fallback = "0", FOR_PYRAMID("0.25"), EDIT(LOADER, RESULTS),
     .elsewhere = "min_visibility",
     .help = "A box is dropped if no more than this part of it stays in sight."},
    {OWN(augment.mosaic, NUMBER), FROM(0, 1), .fallback = "0", EDIT(LOADER, RESULTS),
     .help = "The chance that a sample shares its picture with three others."},
    {OWN(augment.mosaic_until, NUMBER), FROM(0, 1), .fallback = "0.8", EDIT(LOADER, RESULTS),
     .elsewhere = "close_mosaic",
     .help = "The part of the run after which there are no more mosaics."},

    {AFTER("model.recompute", 2),
     OWN(model.width_increase, INTEGER), FROM(0, 1024), .fallback = "0", EDIT(TRAINER, FIXED),
     .elsewhere = "increase_ch",
     .help = "Channels that each level of an hourglass has more than the one above."},
    {OWN(model.depth, INTEGER), FROM(1, 7), .fallback = "4", EDIT(TRAINER, FIXED),
     .help = "How often an hourglass halves its maps. Sizes must be multiples of 4 times 2 to this power."},
    {OWN(model.stacks, INTEGER), FROM(1, 8), .fallback = "1", EDIT(TRAINER, FIXED),
     .elsewhere = "num_stack",
     .help = "Hourglasses in a row, each with its own prediction."},
    {OWN(model.activation, CHOICE), CURVES, .fallback = "relu", EDIT(TRAINER, FIXED),
     .help = "Within the hourglasses."},
    {OWN(model.neck_activation, CHOICE), CURVES, .fallback = "relu", EDIT(TRAINER, FIXED),
     .help = "After the convolution that follows each hourglass."},
    {OWN(model.pool, CHOICE), CHOICES("max", "average", "conv"), .fallback = "max", EDIT(TRAINER, FIXED),
     .help = "How maps are halved."},
    {OWN(model.spp, BOOLEAN), .fallback = "false", EDIT(TRAINER, FIXED), .elsewhere = "neck_pool",
     .help = "Spatial pyramid pooling after each hourglass."},
    {OWN(model.normalized_boxes, BOOLEAN), .fallback = "false", EDIT(LAUNCH, FIXED),
     .elsewhere = "normalized_coord",
     .help = "Offsets and sizes pass through a sigmoid, and sizes are fractions of the image."},
    {OWN(model.heat_bias, NUMBER), FROM(-20, 20), .fallback = "-2.19", FOR_PYRAMID("-4.6"), EDIT(TRAINER, FIXED),
     .help = "The logit at which heat maps, or fpn's scores, start."},

    {AFTER("loss.kind", 6),
     OWN(loss.focal_alpha, INTEGER), FROM(0, 8), .fallback = "2", EDIT(TRAINER, RESULTS),
     .help = "hourglass: the focal loss weighs each cell by its error to this power."},
    {OWN(loss.focal_beta, INTEGER), FROM(0, 8), .fallback = "4", EDIT(TRAINER, RESULTS),
     .help = "And a cell that is no centre by 1 less its true heat, to this power."},
    {OWN(loss.heat_weight, NUMBER), FROM(0, 1e6), .fallback = "1", EDIT(TRAINER, RESULTS),
     .help = "The weight of the focal loss."},
    {OWN(loss.offset_weight, NUMBER), FROM(0, 1e6), .fallback = "1", EDIT(TRAINER, RESULTS),
     .help = "That of the L1 loss of the centres within their cells."},
    {OWN(loss.size_weight, NUMBER), FROM(0, 1e6), .fallback = "0.1", EDIT(TRAINER, RESULTS),
     .help = "That of the L1 loss of the sizes."},
    {OWN(loss.score_weight, NUMBER), FROM(0, 1e6), .fallback = "1", EDIT(TRAINER, RESULTS), .elsewhere = "cls",
     .help = "fpn: the weight of the quality focal loss of the scores."},
    {OWN(loss.box_weight, NUMBER), FROM(0, 1e6), .fallback = "2", EDIT(TRAINER, RESULTS), .elsewhere = "box",
     .help = "fpn: that of the generalised IoU loss of the boxes."},

    {OWN(boxes.peaks, INTEGER), FROM(1, 4096), .fallback = "100", EDIT(TRAINER, NONE),
     .elsewhere = "topk top_k max_det",
     .help = "How many of its hottest peaks each stack offers as boxes. fpn: the most boxes of an image."},
    {OWN(boxes.min_score, NUMBER), FROM(0, 1), .fallback = "0", EDIT(TRAINER, NONE),
     .elsewhere = "conf conf_th confidence threshold",
     .help = "Boxes that score less are dropped."},
    {OWN(boxes.nms, CHOICE), CHOICES("hard", "soft", "none"), .fallback = "hard", EDIT(TRAINER, NONE),
     .help = "A box that overlaps a better one is dropped, loses score, or stays."},
    {OWN(boxes.nms_across_classes, BOOLEAN), .fallback = "false", EDIT(TRAINER, NONE),
     .elsewhere = "agnostic_nms",
     .help = "The better box may be of another class."},
    {OWN(boxes.nms_iou, NUMBER), FROM(0, 1), .fallback = "0.5", FOR_PYRAMID("0.6"), EDIT(TRAINER, NONE),
     .elsewhere = "iou nms_th",
     .help = "hard: the overlap above which a box is dropped."},
    {OWN(boxes.nms_sigma, NUMBER), POSITIVE, .fallback = "0.5", EDIT(TRAINER, NONE),
     .help = "soft: a score is multiplied by exp(-overlap^2 / this)."},
    {OWN(boxes.pictures, BOOLEAN), .fallback = "true", EDIT(LAUNCH, NONE),
     .help = "`launch predict` also draws the boxes on each image."},
    {OWN(boxes.picture_score, NUMBER), FROM(0, 1), .fallback = "0.3", EDIT(TRAINER, NONE),
     .help = "The least score of a box that is drawn, there and in TensorBoard, or written as a YOLO label."},
};

static const TaskDefault DEFAULTS[] = {
    {.key = "run.epochs", .value = "100"},
    {.key = "data.size", .value = "512"},
    {.key = "data.batch", .value = "16"},
    {.key = "augment.brightness", .value = "0.15"},
    {.key = "augment.scale", .value = "0.5, 1.5"},
    {.key = "model.arch", .value = "hourglass"},
    {.key = "model.width", .value = "128"},
    {.key = "model.stem_width", .value = "64"},
    {.key = "optimizer.kind", .value = "adam"},
};

static const TaskRemark REMARKS[] = {
    {"data.classes", "detect: bars merge names, as in \"person|head\"."},
    {"model.arch", "hourglass for detect"},
    {"model.width", "hourglass: those of its top level."},
    {"model.stem_width", "hourglass"},
};
/* clang-format on */

static bool hourglass_misplaced(const Settings *settings)
{
    return schema_misplaces_model(settings, TASK_DETECT);
}

static bool is_unfit(const Settings *settings, double side)
{
    return fmod(side, (double)boxes_grain(settings)) != 0;
}

static bool size_unfit(const Settings *settings)
{
    return is_unfit(settings, (double)settings->data.size[0]) ||
           is_unfit(settings, (double)settings->data.size[1]);
}

static bool sizes_unfit(const Settings *settings)
{
    for (int i = 0; i < settings->tasks.detect.augment.sizes.count; i++) {
        if (is_unfit(settings, settings->tasks.detect.augment.sizes.items[i]))
            return true;
    }
    return false;
}

#define GRAINS "of 32 for fpn; for hourglass, of 64 at model.depth = 4, of 32 at depth 3, and so on"

static const SettingRule RULES[] = {
    {hourglass_misplaced, "model.arch",
     "the detect task takes model.arch = \"fpn\", with any model.backbone, or \"hourglass\", which no other "
     "task takes",
     .turn = 5, .all_tasks = true},
    {size_unfit, "data.size", "data.size must be a multiple " GRAINS, .turn = 5},
    {sizes_unfit, "augment.sizes", "augment.sizes must be multiples " GRAINS, .turn = 5},
};

const TaskSchema detect_schema = {
    .name = "detect",
    .families =
        FAMILY_IMAGES | FAMILY_MEAN_STD | FAMILY_SCALE | FAMILY_STEM | FAMILY_CLASS_LIST | FAMILY_PYRAMID,
    .models = WORDS("hourglass"),
    .keys = {KEYS, COUNT_OF(KEYS)},
    .defaults = DEFAULTS,
    .default_count = COUNT_OF(DEFAULTS),
    .remarks = REMARKS,
    .remark_count = COUNT_OF(REMARKS),
    .rules = RULES,
    .rule_count = COUNT_OF(RULES),
};
