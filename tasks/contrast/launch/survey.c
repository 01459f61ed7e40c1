/* A quick look at the point clouds under a folder: how many, how dense and how wide. */
#include "tasks/contrast/launch/survey.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/random.h"
#include "tasks/contrast/cloud/cloud.h"

enum { MOST_MEASURED_BYTES = 100 << 20 };

/* An even sample of the clouds seen. */
typedef struct {
    double points[WALK_MEASURED_FILES];
    double extents[WALK_MEASURED_FILES];
    size_t count;
    int64_t clouds;       /* seen */
    int64_t depth_images; /* the same */
    Random random;
    ContrastData reading;
} Measures;

/* What cannot be read is left for `launch check` to name. */
static void measure(const char *path, Measures *measures)
{
    size_t place = measures->count;
    if (place == WALK_MEASURED_FILES)
        place = random_below(&measures->random, (uint64_t)measures->clouds);
    if (place >= WALK_MEASURED_FILES)
        return;
    char *data = NULL;
    size_t bytes = 0;
    Cloud *cloud = NULL;
    if (file_read(path, MOST_MEASURED_BYTES, &data, &bytes) == STATUS_OK &&
        cloud_decode(&(CloudFile){path, (const uint8_t *)data, bytes, &measures->reading}, &cloud) ==
            STATUS_OK) {
        measures->points[place] = cloud->count;
        measures->extents[place] = cloud_longest_side(cloud);
        measures->count += place == measures->count;
    }
    free(cloud);
    free(data);
}

static void visit(const char *path, void *context)
{
    Measures *measures = context;
    if (cloud_is_name(path)) {
        measures->clouds++;
        measure(path, measures);
    } else if (cloud_is_depth_name(path)) {
        measures->depth_images++;
    }
}

static void survey_with(const char *path, int64_t point_columns, Survey *survey)
{
    Measures measures = {.reading = {.unit = 1, .point_columns = point_columns}};
    walk_files(path, visit, &measures);
    /* A list looks like one cloud that cannot be read, and tells nothing of the number of samples. */
    bool is_list = file_exists(path) && measures.count == 0;
    int64_t clouds = is_list ? 0 : measures.clouds;
    CloudSurvey *details = memory_new(1, sizeof *details);
    free(survey->details);
    survey->details = details;
    details->depth_images = clouds == 0 && measures.depth_images > 0;
    survey->samples = details->depth_images ? measures.depth_images : clouds;
    details->points = (int64_t)walk_median(measures.points, measures.count);
    details->extent = walk_median(measures.extents, measures.count);
}

void clouds_survey(const char *path, Survey *survey)
{
    survey_with(path, 0, survey);
}

bool clouds_survey_again(const Settings *settings, Survey *survey)
{
    int64_t point_columns = settings->tasks.contrast.data.point_columns;
    if (point_columns > 0)
        survey_with(survey->train, point_columns, survey);
    return point_columns > 0;
}
