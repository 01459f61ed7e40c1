/* `launch init contrast`: where the data may lie, and settings that fit it. */
#include <math.h>
#include <sys/param.h>

#include "launch/task.h"
#include "tasks/contrast/launch/solids.h"
#include "tasks/contrast/launch/survey.h"
#include "tasks/contrast/task.h"

enum { SCENE_POINTS = 10000, LEAST_POINTS = 32, MOST_OBJECT_POINTS = 1024, PUBLISHED_QUEUE = 131072 };

/* The published radii and voxels suit a view of a room, which is about this many metres across. */
static const double ROOM_SIDE = 4;

static int64_t power_of_two_within(int64_t wanted, int64_t least, int64_t most)
{
    int64_t power = least;
    while (2 * power <= MIN(wanted, most))
        power *= 2;
    return power;
}

/* Small networks, and a unit that makes an object about one across. */
static void fit_objects(const CloudSurvey *clouds, Text *toml)
{
    int points = (int)power_of_two_within(clouds->points / 2, LEAST_POINTS, MOST_OBJECT_POINTS);
    text_add(toml, "data.points = %d\ndata.unit = %.1g\npoints.centres = [%d, %d, %d, %d]\n", points,
             fmax(clouds->extent, 1e-3), points / 4, points / 8, points / 16, points / 32);
    text_add(toml, "points.neighbours = [16, 8, 8, 4]\npoints.width = 0.25\nmodel.embedding = 64\n"
                   "voxels.widths = [8, 8, 16, 32]\nvoxels.blocks = [1, 1, 1]\nvoxels.up_width = 32\n"
                   "voxels.up_blocks = 1\naugment.thinning = []\naugment.rotation_axes = [0, 0, 1]\n"
                   "optimizer.kind = 'adam'\noptimizer.lr = 2e-3\n");
}

static void fit_contrast(const Survey *survey, Text *toml)
{
    const CloudSurvey *clouds = survey->details;
    int64_t batch = fit_batch(survey);
    text_add(toml, "data.batch = %d\n", (int)batch);
    if (clouds->points > 0 && clouds->points < SCENE_POINTS)
        fit_objects(clouds, toml);
    else if (clouds->extent > 4 * ROOM_SIDE)
        text_add(toml, "data.unit = %.1g\n", clouds->extent / ROOM_SIDE);
    if (clouds->depth_images) /* a Kinect's, as a start */
        text_add(toml, "data.intrinsics = [525, 525, 319.5, 239.5]\ndata.depth_scale = 1000\n");
    /* In a queue longer than the data, a cloud would meet its own earlier keys as others'. */
    if (survey->samples > 0 && survey->samples < WALK_MOST_ENTRIES / 2)
        text_add(toml, "loss.queue = %d\nmodel.key_momentum = 0.99\n",
                 (int)power_of_two_within(survey->samples * 3 / 4, batch, PUBLISHED_QUEUE));
}

static int64_t view_points(const Settings *settings)
{
    return settings->tasks.contrast.data.points;
}

const LaunchTask contrast_launch = {
    .init = {.layouts = "a folder of .npy, .ply or .bin point clouds or of depth images, or a list of them",
             .patterns = {"train/", "training/", "*train*.txt", "*train*/", "./"},
             .plain_folders = true,
             .look = clouds_survey,
             .look_again = clouds_survey_again,
             .generate = solids_in_folders,
             .fit = fit_contrast,
             .generated = "run.epochs = 30\n"},
    .sample_size = view_points,
    .sample_unit = "points",
};
