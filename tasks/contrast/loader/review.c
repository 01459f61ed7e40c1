/* The rules for point clouds: whether a file's stride fits its values, and whether their scale fits the
 * network. */
#include "tasks/contrast/loader/review.h"
#include "tasks/contrast/cloud/cloud.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

enum {
    MOST_FLOATS = 1 << 13, /* of a file, that are looked at */
    FEWEST_FLOATS = 256,
    WILD_PART = 20,
    MOST_GRAINS = 5000, /* across a cloud */
};

/* A stride is the better one if it leaves at most this part of the roughness, less what chance may take off.
 */
#define CLEARLY_SMOOTHER 0.95
#define CHANCE 3.0 /* over the root of the number of floats */

static void advise_columns(const Tally *tally, Text *text)
{
    text_add(text,
             "that file seems to have %g, so set data.point_columns = %g, or to the number that is right",
             tally->example, tally->example);
}

static void advise_unit(const Tally *tally, Text *text)
{
    text_add(text, "that one is %.3g across, so try data.unit = %.1g", tally->example, tally->example / 2);
}

static const Rule STRIDE = {
    .things = "scans",
    .symptom =
        "do not have the number of floats a point that they are read with, which scrambles their columns",
    .advise = advise_columns,
    .doubtful = 0.25,
    .key = "data.point_columns",
};

static const Rule WILD = {
    .things = "scans",
    .symptom = "hold values that no coordinate has, and seem not to be 32-bit floats",
    .remedy = "write them as little-endian float32, or as .npy",
    .doubtful = 0.25,
};

static const Rule SCALE = {
    .things = "clouds",
    .symptom = "are out of all proportion to points.radii and voxels.size",
    .advise = advise_unit,
    .doubtful = 0.5,
};

static const Rule COLLAPSED = {
    .things = "clouds",
    .symptom = "have all their points in one place",
    .remedy = "check that x, y and z come first in each row",
    .doubtful = 0.5,
    .hopeless = 1,
};

static const Rule COPIES = {
    .things = "clouds",
    .symptom = "are exact copies of another, from which no embedding can tell them",
    .remedy = "remove the copies",
    .doubtful = 0.5,
};

/* ---- Bare floats ---- */

typedef struct {
    float values[MOST_FLOATS]; /* on a scale that is logarithmic far from 0, so that no column drowns the
                                  others */
    size_t count;
    size_t total; /* in the file */
    size_t wild;
} Floats;

/* The largest float is how some scanners mark a missing reading. */
static void read_floats(const CloudFile *file, Floats *floats)
{
    floats->total = file->bytes / sizeof(float);
    floats->count = MIN(floats->total, MOST_FLOATS);
    floats->wild = 0;
    memcpy(floats->values, file->data, floats->count * sizeof(float));
    for (float *value = floats->values; value < floats->values + floats->count; value++) {
        float size = fabsf(*value);
        floats->wild += (size > 1e18F && size < 1e38F) || (size > 0 && size < 1e-30F);
        *value = isfinite(*value) ? asinhf(*value) : 0;
    }
}

/* How much a value differs from that a stride later. It is least where the two are of one column. */
static double roughness(const Floats *floats, size_t stride)
{
    double sum = 0;
    for (size_t i = stride; i < floats->count; i++)
        sum += fabsf(floats->values[i] - floats->values[i - stride]);
    return sum / (double)(floats->count - stride);
}

/* Twice the right stride is as smooth as that, so a longer one must be clearly better than a shorter. */
static size_t likeliest_columns(const Floats *floats, size_t assumed)
{
    double clearly = CLEARLY_SMOOTHER - CHANCE / sqrt((double)floats->count);
    size_t best = assumed;
    double least = roughness(floats, assumed);
    for (size_t columns = CLOUD_AXES; columns <= CLOUD_MAX_COLUMNS; columns++) {
        double found = floats->total % columns == 0 ? roughness(floats, columns) : INFINITY;
        if (found < clearly * least) {
            best = columns;
            least = found;
        }
    }
    return best;
}

/* Returns whether the points may be trusted. */
static bool note_scan(Review *review, int64_t file, const CloudFile *scan)
{
    Floats floats;
    read_floats(scan, &floats);
    if (floats.count < FEWEST_FLOATS)
        return true;
    bool wild = floats.wild * WILD_PART > floats.count;
    size_t assumed = (size_t)cloud_scan_columns(scan);
    size_t columns = wild ? assumed : likeliest_columns(&floats, assumed);
    review_note(review, &WILD, file, wild);
    review_note_values(review, &STRIDE, file, columns != assumed, (double)columns, (double)columns);
    return !wild && columns == assumed;
}

/* ---- Clouds ---- */

static void note_cloud(Review *review, Subject *subject, const Cloud *cloud)
{
    const Settings *settings = review->source->settings;
    double side = cloud_longest_side(cloud);
    double units = side / settings->tasks.contrast.data.unit;
    bool too_large = units > MOST_GRAINS * fmax(settings->tasks.contrast.points.radii[0],
                                                settings->tasks.contrast.voxels.size);
    bool too_small = side > 0 && units < fmin(settings->tasks.contrast.points.radii[0],
                                              settings->tasks.contrast.voxels.size);
    review_note_values(review, &SCALE, subject->file, too_large || too_small, side, side);
    review_note(review, &COLLAPSED, subject->file, side == 0);
    subject->look = side > 0 ? XXH3_64bits(cloud->points, (size_t)cloud->count * sizeof(Point)) : 0;
}

static Status examine(Review *review, Fetcher *fetcher, Subject *subject)
{
    const FileRead *read = NULL;
    TRY(fetcher_read_file(fetcher, subject->file, &read));
    CloudFile file = {read->path, read->data, read->bytes, &review->source->settings->tasks.contrast.data};
    if (cloud_is_scan(&file) && !note_scan(review, subject->file, &file))
        return STATUS_OK;
    Cloud *cloud = NULL;
    TRY(cloud_decode(&file, &cloud));
    note_cloud(review, subject, cloud);
    free(cloud);
    return STATUS_OK;
}

static void conclude(Review *review)
{
    review_note_twins(review, &COPIES, false);
}

const Reviewer cloud_reviewer = {.examine = examine, .conclude = conclude};
