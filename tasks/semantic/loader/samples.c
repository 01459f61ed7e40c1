/* semantic: an image and its mask. Training cuts a window from both, and validation takes them whole. The
 * annotation is the run's Legend. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "loader/augment.h"
#include "loader/datasets/folders.h"
#include "loader/image/resize.h"
#include "loader/task.h"
#include "tasks/semantic/loader/legend.h"
#include "tasks/semantic/loader/review.h"
#include "tasks/semantic/loader/truth.h"
#include "tasks/semantic/task.h"

/* Beyond those of augment.c, which share the key. */
enum { DRAWS_WINDOW = 16 };

static Status add_pairs(Catalog *catalog, const char *path, const Pairing *pairing)
{
    const SampleList *first =
        &catalog->samples[catalog->samples[SPLIT_TRAIN].count > 0 ? SPLIT_TRAIN : catalog->split];
    Legend legend;
    if (first->count == 0)
        TRY(legend_settle(catalog, path, pairing, &legend));
    catalog_set_root(catalog, pairing->root);
    for (const MaskPair *pair = pairing->items; pair < pairing->items + pairing->count; pair++) {
        if (first->count == 0)
            catalog_add(catalog, pair->image, &legend, sizeof legend);
        else
            catalog_add_like(catalog, pair->image, first->items[0]);
        catalog_add_file(catalog, pair->mask);
    }
    return task_check_class_weights(catalog, path);
}

static Status list(Catalog *catalog, const char *path)
{
    Pairing pairing;
    Status status = pairing_find(catalog->settings, path, &pairing);
    if (status == STATUS_OK)
        status = add_pairs(catalog, path, &pairing);
    pairing_free(&pairing);
    return status;
}

static int choose_files(const Source *source, const Draw *draw, const IndexSample *sample, int64_t *files)
{
    (void)source;
    (void)draw;
    for (uint32_t i = 0; i < sample->file_count; i++)
        files[i] = sample->first_file + i;
    return (int)sample->file_count;
}

/* ---- A window on a resized sample ---- */

/* Along one axis: `count` of the sample's `side` pixels, from `start` on, go to the row's from `place` on. */
typedef struct {
    int side;
    int start;
    int count;
    int place;
    bool flip;
} Stretch;

static Stretch all_of(int side)
{
    return (Stretch){.side = side, .count = side};
}

/* `share` is how far along the window lies in the sample, or the sample in the window. */
static Stretch cut(int side, int window, double share, bool flip)
{
    int offset = (int)(share * (abs(side - window) + 1));
    return (Stretch){side, side > window ? offset : 0, MIN(side, window), side > window ? 0 : offset, flip};
}

static void draw_window(const Settings *settings, const Draw *draw, Whole whole, Image row, Stretch window[2])
{
    const AugmentSettings *augment = &settings->augment;
    Random random = {.key = random_at(draw_key(settings, draw, RANDOM_AUGMENT), DRAWS_WINDOW)};
    double zoom = augment->enabled ? random_uniform(&random, augment->scale[0], augment->scale[1]) : 1;
    const int sides[2] = {whole.scaled_width, whole.scaled_height};
    const double flips[2] = {augment->flip, augment->flip_vertical};
    for (int axis = 0; axis < 2; axis++) {
        double share = augment->enabled ? random_uniform(&random, 0, 1) : 0.5;
        bool flip = augment->enabled && random_uniform(&random, 0, 1) < flips[axis];
        window[axis] =
            cut(MAX(1, (int)lround(zoom * sides[axis])), axis ? row.height : row.width, share, flip);
    }
}

/* Even the greatest zoom keeps as many pixels as the network gets. */
static double shrink_limit(const Settings *settings, Split split, Extent extent)
{
    double zoom = augment_applies(settings, split) ? settings->augment.scale[1] : 1;
    return extent.width / (zoom * whole_of_size(settings, extent.width, extent.height).scaled_width);
}

static Status paint_image(Fetcher *fetcher, Extent decoded, const Stretch window[2], Image part)
{
    ResizePlan plan = {resize_axis_part(decoded.width, window[0].side, window[0].start, window[0].count),
                       resize_axis_part(decoded.height, window[1].side, window[1].start, window[1].count)};
    plan.x.flip = window[0].flip;
    plan.y.flip = window[1].flip;
    Image image;
    TRY(fetcher_read_image(fetcher, resize_rect(&plan), &image));
    return resize_image(&plan, image, part, &fetcher->scratch);
}

static int source_of(Stretch stretch, int place, int side)
{
    return pixels_nearest(stretch.start + (stretch.flip ? stretch.count - 1 - place : place), stretch.side,
                          side);
}

/* By nearest neighbour, into rows of `stride` bytes. */
static Status paint_truth(Fetcher *fetcher, ClassMap truth, const Stretch window[2], uint8_t *out,
                          size_t stride)
{
    TRY(scratch_reserve(&fetcher->scratch, (size_t)window[0].count * sizeof(int)));
    int *columns = fetcher->scratch.memory;
    for (int x = 0; x < window[0].count; x++)
        columns[x] = source_of(window[0], x, truth.width);
    for (int y = 0; y < window[1].count; y++) {
        const uint8_t *line =
            truth.classes + (size_t)source_of(window[1], y, truth.height) * (size_t)truth.width;
        uint8_t *painted = out + (size_t)(window[1].place + y) * stride + window[0].place;
        for (int x = 0; x < window[0].count; x++)
            painted[x] = line[columns[x]];
    }
    return STATUS_OK;
}

/* ---- Rows ---- */

static Status load_window(Fetcher *fetcher, const Draw *draw, const IndexSample *sample, Row row)
{
    const Settings *settings = fetcher->source->settings;
    Image out = row_image(row);
    ImageSize size;
    TRY(fetcher_open_image(fetcher, sample->first_file, draw->split, shrink_limit, &size));
    Stretch window[2];
    draw_window(settings, draw, whole_of_size(settings, size.full.width, size.full.height), out, window);
    Image part = image_part(out, (Rect){window[0].place, window[1].place, window[0].count, window[1].count});
    pixels_pad(settings, image_canvas(out));
    TRY(paint_image(fetcher, size.decoded, window, part));
    if (settings->augment.enabled)
        augment_jitter_colour(&settings->augment, part, draw_key(settings, draw, RANDOM_AUGMENT));

    ClassMap truth;
    TRY(truth_open(fetcher, sample, size, &truth));
    uint8_t *classes = memset(row_data(row, "truth"), PIXEL_IGNORED, (size_t)out.width * (size_t)out.height);
    return paint_truth(fetcher, truth, window, classes, (size_t)out.width);
}

/* The image is opened again for this, so that the network sees what it would in validation. */
static Status copy_full_image(Fetcher *fetcher, int64_t file, const Whole *whole)
{
    ImageSize size;
    TRY(fetcher_open_image(fetcher, file, SPLIT_VAL, NULL, &size));
    return paint_image(fetcher, size.decoded, (Stretch[]){all_of(whole->width), all_of(whole->height)},
                       image_dense(whole_full(whole), (Extent){whole->width, whole->height}));
}

static Status load_whole(Fetcher *fetcher, const IndexSample *sample, Row row)
{
    const Dataset *dataset = &fetcher->source->index.dataset;
    ImageSize size;
    TRY(fetcher_open_image(fetcher, sample->first_file, SPLIT_VAL, shrink_limit, &size));
    Whole *whole = row_data(row, "whole");
    *whole = whole_of_size(fetcher->source->settings, size.full.width, size.full.height);
    if (whole_bytes(whole, dataset->unlabelled) > (size_t)dataset->largest_sample)
        return FAIL(STATUS_DAMAGED, "it is larger than when the data was listed");
    Extent scaled = {whole->scaled_width, whole->scaled_height};
    TRY(paint_image(fetcher, size.decoded, (Stretch[]){all_of(scaled.width), all_of(scaled.height)},
                    image_dense(whole_scaled(whole).pixels, scaled)));
    if (dataset->unlabelled)
        return copy_full_image(fetcher, sample->first_file, whole);
    ClassMap truth;
    TRY(truth_open(fetcher, sample, size, &truth));
    return paint_truth(fetcher, truth, (Stretch[]){all_of(whole->width), all_of(whole->height)},
                       whole_full(whole), (size_t)whole->width);
}

static Status load(Fetcher *fetcher, const Draw *draw, const IndexSample *sample, Row row)
{
    return draw->split == SPLIT_TRAIN ? load_window(fetcher, draw, sample, row)
                                      : load_whole(fetcher, sample, row);
}

static int64_t measure(const Settings *settings, const Index *index, const IndexSample *sample)
{
    Extent extent = fetcher_measure_image(index, sample->first_file);
    Whole whole = whole_of_size(settings, extent.width, extent.height);
    return (int64_t)whole_bytes(&whole, index->dataset.unlabelled);
}

static void leave_out(const Source *source, Row row)
{
    (void)source;
    *(Whole *)row_data(row, "whole") = (Whole){0};
}

static void fill_class_weights(const Source *source, Split split, const Batch *batch, void *payload)
{
    (void)split;
    float *weights = batch_data(batch, payload, "class_weight");
    for (int k = 0; weights && k < source->index.dataset.class_count; k++)
        weights[k] = (float)source->settings->loss.class_weights.items[k];
}

static void draw_targets(const Source *source, Row row, Image picture)
{
    (void)source;
    Image image = row_image(row);
    pixels_tint((ClassMap){row_data(row, "truth"), image.width, image.height}, image_canvas(picture));
}

const LoaderTask semantic_loader = {
    .list = list,
    .list_input = folders_list_images,
    .choose_files = choose_files,
    .measure = measure,
    .load = load,
    .leave_out = leave_out,
    .finish = fill_class_weights,
    .reviewer = &class_mask_reviewer,
    .draw_targets = draw_targets,
};
