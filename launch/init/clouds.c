/* `launch init contrast`: generated clouds, a quick look at real ones, and settings of a size to suit. */
#include <fts.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/cloud/cloud.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/npy.h"
#include "base/path.h"
#include "base/random.h"
#include "launch/init/init.h"

/* ---- Generated clouds: the surfaces of solids, a few metres across ---- */

enum { SOLID_POINTS = 256, TRAINING_SOLIDS = 64, VALIDATION_SOLIDS = 16 };

typedef enum { SOLID_BALL, SOLID_BOX, SOLID_CONE, SOLID_RING, SOLID_COUNT } Solid;

static void draw_on_surface(Solid solid, Random *random, double at[CLOUD_AXES])
{
    double angle = random_uniform(random, 0, 2 * M_PI);
    double height = random_uniform(random, -1, 1);
    const double radii[SOLID_COUNT] = {
        [SOLID_BALL] = sqrt(1 - height * height),
        [SOLID_BOX] = 1 / fmax(fabs(cos(angle)), fabs(sin(angle))),
        [SOLID_CONE] = (1 - height) / 2,
        [SOLID_RING] = 1 + cos(M_PI * height) / 5,
    };
    at[0] = radii[solid] * cos(angle);
    at[1] = radii[solid] * sin(angle);
    at[2] = solid == SOLID_RING ? sin(M_PI * height) / 5 : height;
}

static Status write_solid(const char *path, Solid solid, Random *random)
{
    struct {
        char header[NPY_HEADER_BYTES];
        float points[SOLID_POINTS][CLOUD_AXES];
    } file;
    npy_header(SOLID_POINTS, CLOUD_AXES, file.header);
    double reach[CLOUD_AXES];
    for (int axis = 0; axis < CLOUD_AXES; axis++)
        reach[axis] = random_uniform(random, 1, 4);
    for (int i = 0; i < SOLID_POINTS; i++) {
        double at[CLOUD_AXES];
        draw_on_surface(solid, random, at);
        for (int axis = 0; axis < CLOUD_AXES; axis++)
            file.points[i][axis] = (float)(at[axis] * reach[axis]);
    }
    return file_create(path, &file, sizeof file);
}

static Status write_split(const char *folder, const char *split, int count, Random *random)
{
    static const char *const names[SOLID_COUNT] = {"ball", "box", "cone", "ring"};
    Status status = STATUS_OK;
    for (Solid solid = 0; solid < SOLID_COUNT && status == STATUS_OK; solid++) {
        char *class_folder = string_format("%s/%s/%s", folder, split, names[solid]);
        status = folder_make(class_folder);
        for (int i = 0; i < count && status == STATUS_OK; i++) {
            char *path = string_format("%s/%03d.npy", class_folder, i);
            status = write_solid(path, solid, random);
            free(path);
        }
        free(class_folder);
    }
    return status;
}

Status clouds_in_folders(const char *folder)
{
    Random random = {0};
    TRY(write_split(folder, "train", TRAINING_SOLIDS, &random));
    return write_split(folder, "val", VALIDATION_SOLIDS, &random);
}

/* ---- A look at the user's ---- */

enum { MOST_ENTRIES = 20000, MEASURED_CLOUDS = 31, MOST_MEASURED_BYTES = 100 << 20 };

typedef struct {
    double points[MEASURED_CLOUDS];
    double extents[MEASURED_CLOUDS];
    size_t count;
    Random random;
} Measures;

static double longest_side(const Cloud *cloud)
{
    float longest = 0;
    for (int axis = 0; axis < CLOUD_AXES; axis++) {
        float low = 0;
        float high = 0;
        for (int i = 0; i < cloud->count; i++) {
            low = MIN(low, cloud->points[i].at[axis]);
            high = MAX(high, cloud->points[i].at[axis]);
        }
        longest = MAX(longest, high - low);
    }
    return longest;
}

/* Keeps an even sample of the `seen` clouds so far. What cannot be read is left for `launch check` to name.
 */
static void measure(const char *path, int64_t seen, Measures *measures)
{
    size_t place =
        measures->count < MEASURED_CLOUDS ? measures->count : random_below(&measures->random, (uint64_t)seen);
    char *data = NULL;
    size_t bytes = 0;
    Cloud *cloud = NULL;
    if (place < MEASURED_CLOUDS && file_read(path, MOST_MEASURED_BYTES, &data, &bytes) == STATUS_OK &&
        cloud_decode(&(CloudFile){path, (const uint8_t *)data, bytes, &(DataSettings){.unit = 1}}, &cloud) ==
            STATUS_OK) {
        measures->points[place] = cloud->count;
        measures->extents[place] = longest_side(cloud);
        measures->count += place == measures->count;
    }
    free(cloud);
    free(data);
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_numbers);
    return values[count / 2];
}

void survey_clouds(const char *folder, Survey *survey)
{
    char *roots[] = {string_copy(folder), NULL};
    FTS *walk = fts_open(roots, FTS_LOGICAL, survey_compare_entries);
    Measures measures = {0};
    int64_t pictures = 0;
    FTSENT *entry = NULL;
    for (int seen = 0; walk && seen < MOST_ENTRIES && (entry = fts_read(walk)); seen++) {
        if (entry->fts_level > 0 && entry->fts_name[0] == '.')
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_F && cloud_is_name(entry->fts_name))
            measure(entry->fts_path, ++survey->samples, &measures);
        else if (entry->fts_info == FTS_F)
            pictures += cloud_is_depth_name(entry->fts_name);
    }
    if (walk)
        fts_close(walk);
    free(roots[0]);
    /* A list counts as one cloud that cannot be read, or as none. */
    survey->samples = file_exists(folder) && measures.count == 0 ? 0 : survey->samples;
    survey->depth_images = survey->samples == 0 && pictures > 0;
    survey->samples = survey->depth_images ? pictures : survey->samples;
    survey->points = (int64_t)median(measures.points, measures.count);
    survey->extent = median(measures.extents, measures.count);
}

/* ---- Settings ---- */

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
static void fit_objects(const Survey *survey, Text *toml)
{
    int points = (int)power_of_two_within(survey->points / 2, LEAST_POINTS, MOST_OBJECT_POINTS);
    text_add(toml, "data.points = %d\ndata.unit = %.1g\npoints.centres = [%d, %d, %d, %d]\n", points,
             fmax(survey->extent, 1e-3), points / 4, points / 8, points / 16, points / 32);
    text_add(toml, "points.neighbours = [16, 8, 8, 4]\npoints.width = 0.25\nmodel.embedding = 64\n"
                   "voxels.widths = [8, 8, 16, 32]\nvoxels.blocks = [1, 1, 1]\nvoxels.up_width = 32\n"
                   "voxels.up_blocks = 1\naugment.thinning = []\naugment.rotation_axes = [0, 0, 1]\n"
                   "optimizer.kind = 'adam'\noptimizer.lr = 2e-3\n");
}

void fit_contrast(const Survey *survey, Text *toml)
{
    int64_t batch = fit_batch(survey);
    text_add(toml, "data.batch = %d\n", (int)batch);
    if (survey->points > 0 && survey->points < SCENE_POINTS)
        fit_objects(survey, toml);
    else if (survey->extent > 4 * ROOM_SIDE)
        text_add(toml, "data.unit = %.1g\n", survey->extent / ROOM_SIDE);
    if (survey->depth_images) /* a Kinect's, as a start */
        text_add(toml, "data.intrinsics = [525, 525, 319.5, 239.5]\ndata.depth_scale = 1000\n");
    /* In a queue longer than the data, a cloud would meet its own earlier keys as others'. */
    if (survey->samples > 0 && survey->samples < MOST_ENTRIES / 2)
        text_add(toml, "loss.queue = %d\nmodel.key_momentum = 0.99\n",
                 (int)power_of_two_within(survey->samples * 3 / 4, batch, PUBLISHED_QUEUE));
}
