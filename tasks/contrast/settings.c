/* The keys, defaults and checks of contrast. */
#include "base/schema_parts.h"
#include "tasks/contrast/task.h"

/* clang-format off */
#define OWN(member, kind) TASK_KEY(contrast, member, kind)

static const SettingRow KEYS[] = {
    {AFTER("data.std", 1),
     OWN(data.points, INTEGER), FROM(1, 1e6), .fallback = "20000", EDIT(LAUNCH, RESULTS),
     .elsewhere = "npoints num_points",
     .help = "Points in each view of a cloud. Smaller clouds repeat theirs."},
    {OWN(data.point_columns, INTEGER), FROM(3, 16), .automatic = true, .fallback = "auto",
     EDIT(LAUNCH, RESULTS), .elsewhere = "load_dim num_point_features",
     .help = "Floats for each point of a .bin file. \"auto\" is 4, or 5 in a .pcd.bin."},
    {OWN(data.unit, NUMBER), FROM(1e-3, 1e9), .fallback = "1", EDIT(LOADER, RESULTS),
     .help = "Coordinates are divided by this. The default radii and voxels suit a room of 4 units."},
    {OWN(data.intrinsics, NUMBER), FROM(0, 1e6), .fallback = "0, 0, 0, 0", EDIT(LAUNCH, RESULTS),
     .elsewhere = "camera",
     .help = "The camera of depth PNG files, in pixels: [fx, fy, cx, cy]."},
    {OWN(data.depth_scale, NUMBER), FROM(1e-6, 1e9), .fallback = "1000", EDIT(LOADER, RESULTS),
     .help = "What a depth PNG holds for a distance of 1: 1000 for millimetres."},

    {AFTER("augment.scale", 2),
     OWN(augment.cuboid, NUMBER), ABOVE_ZERO_TO(1), .fallback = "0.5", EDIT(LOADER, RESULTS),
     .help = "A view is a cuboid with at least this part of each of the cloud's sides. 1 takes the whole cloud."},
    {OWN(augment.cuboid_points, INTEGER), FROM(0, 1e9), .fallback = "10000", EDIT(LOADER, RESULTS),
     .help = "The cuboid must hold more points than this, or the whole cloud is taken."},
    {OWN(augment.hole, NUMBER), FROM(0, 1), .fallback = "0.2", EDIT(LOADER, RESULTS),
     .help = "A cuboid with this part of each side is then removed."},
    {OWN(augment.thinning, NUMBERS), ABOVE_ZERO_TO(1), .fallback = "[0.25, 0.5, 0.75, 1]",
     EDIT(LOADER, RESULTS),
     .help = "A view has at most this part of data.points as distinct points; one is drawn from the list."},
    {OWN(augment.rotation_axes, NUMBER), FROM(0, 1), .fallback = "0.33, 0.442, 0.228", EDIT(LOADER, RESULTS),
     .help = "The chances that a view is turned, by any angle, about x, about y and about z."},

    {AFTER("model.recompute", 3),
     OWN(model.embedding, INTEGER), FROM(1, 4096), .fallback = "128", EDIT(TRAINER, FIXED),
     .elsewhere = "dim embedding_dim",
     .help = "The length of the projections that the loss compares."},
    {OWN(model.key_momentum, NUMBER), FROM(0, 1), .fallback = "0.999", EDIT(TRAINER, RESULTS),
     .elsewhere = "ema moco_m",
     .help = "The part of their own weights that the key encoders keep at each step."},

    {OWN(points.centres, INTEGER), FROM(1, 65536), .fallback = "2048, 1024, 512, 256", EDIT(LAUNCH, RESULTS),
     .help = "PointNet++: the points that each of its four levels keeps."},
    {OWN(points.radii, NUMBER), FROM(1e-6, 1e6), .fallback = "0.2, 0.4, 0.8, 1.2", EDIT(LOADER, RESULTS),
     .help = "How far each of those looks, in data.unit."},
    {OWN(points.neighbours, INTEGER), FROM(1, 1024), .spreads = true,
     .fallback = "64, 32, 16, 16", EDIT(LAUNCH, RESULTS), .elsewhere = "nsample",
     .help = "And how many points it takes from there."},
    {OWN(points.width, NUMBER), ABOVE_ZERO_TO(16), .fallback = "1", EDIT(TRAINER, FIXED),
     .help = "Scales the channels; 1 to 4 are published."},

    {OWN(voxels.size, NUMBER), FROM(1e-6, 1e6), .fallback = "0.05", EDIT(LOADER, RESULTS),
     .elsewhere = "voxel_size",
     .help = "The sparse U-Net: the side of its finest voxels, in data.unit."},
    {OWN(voxels.widths, NUMBERS), FROM(1, 2048), .fallback = "[32, 32, 64, 128, 256]", EDIT(LAUNCH, FIXED),
     .help = "Channels on the way down: of the stem, and after each of up to five halvings."},
    {OWN(voxels.blocks, NUMBERS), FROM(1, 64), .fallback = "[2, 3, 4, 6]", EDIT(TRAINER, FIXED),
     .help = "Residual blocks after each halving."},
    {OWN(voxels.up_width, INTEGER), FROM(1, 2048), .fallback = "256", EDIT(TRAINER, FIXED),
     .help = "Channels on the way up."},
    {OWN(voxels.up_blocks, INTEGER), FROM(1, 64), .fallback = "2", EDIT(TRAINER, FIXED),
     .help = "Residual blocks at each level on the way up."},
    {OWN(voxels.limits, NUMBERS), FROM(1, 1e6), .fallback = "[]", EDIT(LAUNCH, RESULTS),
     .elsewhere = "max_voxels",
     .help = "The most voxels of a view at each level, which bounds the memory. If not given, data.points."},

    {AFTER("loss.kind", 5),
     OWN(loss.temperature, NUMBER), FROM(0.005, 1000), .fallback = "0.1", EDIT(TRAINER, RESULTS),
     .help = "Similarities are divided by this."},
    {OWN(loss.queue, INTEGER), FROM(1, 1e7), .fallback = "131072", EDIT(TRAINER, FIXED),
     .elsewhere = "negatives num_negatives moco_k",
     .help = "How many keys of earlier steps a query must tell its own from."},
};

static const TaskDefault DEFAULTS[] = {
    {.key = "model.arch", .value = "pointnet2_unet"},
};

static const TaskRemark REMARKS[] = {
    {"augment.flip", "a cloud along x and again along y"},
    {"model.arch", "pointnet2_unet or either half of it for contrast"},
};
/* clang-format on */

static bool encoder_misplaced(const Settings *settings)
{
    return schema_misplaces_model(settings, TASK_CONTRAST);
}

static bool camera_lacks_focus(const Settings *settings)
{
    const double *camera = settings->tasks.contrast.data.intrinsics;
    return camera[CAMERA_FX] + camera[CAMERA_FY] + camera[CAMERA_CX] + camera[CAMERA_CY] > 0 &&
           (camera[CAMERA_FX] == 0 || camera[CAMERA_FY] == 0);
}

static bool rotations_exceed_one(const Settings *settings)
{
    const double *chances = settings->tasks.contrast.augment.rotation_axes;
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
    const NumberList *widths = &settings->tasks.contrast.voxels.widths;
    return widths->count < 2 || widths->count > VOXEL_MAX_LEVELS || is_unfit_list(widths, widths->count);
}

static bool voxel_blocks_unfit(const Settings *settings)
{
    return is_unfit_list(&settings->tasks.contrast.voxels.blocks,
                         settings->tasks.contrast.voxels.widths.count - 1);
}

static bool voxel_limits_unfit(const Settings *settings)
{
    return settings->tasks.contrast.voxels.limits.count > 0 &&
           is_unfit_list(&settings->tasks.contrast.voxels.limits,
                         settings->tasks.contrast.voxels.widths.count);
}

static bool queue_too_short(const Settings *settings)
{
    return settings->tasks.contrast.loss.queue < settings->data.batch;
}

static const SettingRule RULES[] = {
    {encoder_misplaced, "model.arch",
     "the contrast task, and no other, takes model.arch = \"pointnet2_unet\", \"pointnet2\" or "
     "\"sparse_unet\"",
     .turn = 6, .all_tasks = true},
    {camera_lacks_focus, "data.intrinsics", "data.intrinsics is [fx, fy, cx, cy], with fx and fy above 0",
     .turn = 8},
    {rotations_exceed_one, "augment.rotation_axes",
     "augment.rotation_axes are chances, and must add up to 1 at most", .turn = 8},
    {voxel_widths_unfit, "voxels.widths", "voxels.widths needs 2 to 6 whole numbers", .turn = 8},
    {voxel_blocks_unfit, "voxels.blocks",
     "voxels.blocks needs whole numbers, one fewer than voxels.widths has", .turn = 8},
    {voxel_limits_unfit, "voxels.limits", "voxels.limits needs whole numbers, as many as voxels.widths has",
     .turn = 8},
    {queue_too_short, "loss.queue", "loss.queue takes in each step's keys, so it must be at least data.batch",
     .turn = 8},
};

const TaskSchema contrast_schema = {
    .name = "contrast",
    .families = FAMILY_SCALE,
    .models = WORDS("pointnet2_unet", "pointnet2", "sparse_unet"),
    .keys = {KEYS, COUNT_OF(KEYS)},
    .defaults = DEFAULTS,
    .default_count = COUNT_OF(DEFAULTS),
    .remarks = REMARKS,
    .remark_count = COUNT_OF(REMARKS),
    .rules = RULES,
    .rule_count = COUNT_OF(RULES),
};
