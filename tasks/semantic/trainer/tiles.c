/* Segments an image of any size with a network of one size.
 *
 * Tiles overlap, and each pixel's logits are a mean over them in which a tile counts for less towards its
 * edges. They are then resized bilinearly to the image's full size. Only a band as high as a tile is kept, so
 * memory does not grow with the image's height. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "ipc/stage/beat.h"
#include "tasks/semantic/trainer/semantic.h"
#include "trainer/learner.h"

enum { TILES_AT_ONCE = 4 };

/* Tiles along one axis, evenly spread from edge to edge. */
typedef struct {
    int side; /* of the scaled image */
    int tile;
    int count;
} Tiling;

typedef struct {
    const TaskContext *context;
    Learner *learner;
    size_t classes;
    uint8_t *pixels; /* of the tiles that go through the network together */
    Segmentation found;

    /* Of the image at hand. */
    Tiling across;
    Tiling down;
    float *band; /* for each pixel, its weighted logits and then their weight; row y lies at y % (down.tile +
                    1) */
    float *line; /* the same for the full size's next row, before it is widened */
    int settled; /* rows of the band that no further tile covers, and that hold means */
    int written; /* rows at full size */
} Tiler;

static Tiling tiling_of(int side, int64_t tile, double overlap)
{
    double stride = fmax(1, floor((double)tile * (1 - overlap)));
    return (Tiling){side, (int)tile, 1 + (int)ceil(fmax(0, (double)(side - tile)) / stride)};
}

/* Of the tile after the last, it is the end of the image. */
static int tile_start(Tiling tiling, int number)
{
    if (number == tiling.count)
        return tiling.side;
    return number == 0 ? 0 : (int)((int64_t)number * (tiling.side - tiling.tile) / (tiling.count - 1));
}

static int tile_filled(Tiling tiling)
{
    return MIN(tiling.tile, tiling.side);
}

static float tile_weight(Tiling tiling, int place)
{
    return (float)MIN(place + 1, tiling.tile - place);
}

static size_t band_row_floats(const Tiler *tiler)
{
    return (size_t)tiler->across.side * (tiler->classes + 1);
}

static float *band_row(const Tiler *tiler, int y)
{
    return tiler->band + (size_t)(y % (tiler->down.tile + 1)) * band_row_floats(tiler);
}

/* ---- From the band to full size ---- */

/* Where a pixel of a resized side lies between two of the original's. */
typedef struct {
    int low;
    int high;
    float share; /* of the high one */
} Between;

static Between between(int place, int places, int side)
{
    double at = fmax(0, (place + 0.5) * side / places - 0.5);
    return (Between){(int)at, MIN((int)at + 1, side - 1), (float)(at - floor(at))};
}

static void blend(const float *low, const float *high, float share, size_t count, float *out)
{
    for (size_t i = 0; i < count; i++)
        out[i] = low[i] + share * (high[i] - low[i]);
}

static float cross_entropy_of(const float *logits, size_t classes, size_t best, size_t label)
{
    float total = 0;
    for (size_t k = 0; k < classes; k++)
        total += expf(logits[k] - logits[best]);
    return logf(total) + logits[best] - logits[label];
}

static void write_row(Tiler *tiler, Between rows)
{
    const Whole *whole = tiler->found.whole;
    size_t classes = tiler->classes;
    size_t first = (size_t)tiler->written++ * (size_t)whole->width;
    const uint8_t *truth = tiler->context->dataset->unlabelled ? NULL : whole_full(whole) + first;
    blend(band_row(tiler, rows.low), band_row(tiler, rows.high), rows.share, band_row_floats(tiler),
          tiler->line);
    for (int x = 0; x < whole->width; x++) {
        Between columns = between(x, whole->width, tiler->across.side);
        float logits[PIXEL_MOST_CLASSES];
        blend(tiler->line + (size_t)columns.low * (classes + 1),
              tiler->line + (size_t)columns.high * (classes + 1), columns.share, classes, logits);
        size_t best = 0;
        for (size_t k = 1; k < classes; k++)
            best = logits[k] > logits[best] ? k : best;
        tiler->found.classes[first + (size_t)x] = (uint8_t)best;
        if (truth && truth[x] != PIXEL_IGNORED)
            tiler->found.cost += cross_entropy_of(logits, classes, best, truth[x]);
    }
}

/* Each row is cleared for its next use once the one below it has been settled and used. */
static void settle_rows(Tiler *tiler, int end)
{
    int height = tiler->found.whole->height;
    for (; tiler->settled < end; tiler->settled++) {
        float *pixel = band_row(tiler, tiler->settled);
        for (int x = 0; x < tiler->across.side; x++, pixel += tiler->classes + 1)
            for (size_t k = 0; k < tiler->classes; k++)
                pixel[k] /= pixel[tiler->classes];
        while (tiler->written < height &&
               between(tiler->written, height, tiler->down.side).high <= tiler->settled)
            write_row(tiler, between(tiler->written, height, tiler->down.side));
        if (tiler->settled > 0)
            memset(band_row(tiler, tiler->settled - 1), 0, band_row_floats(tiler) * sizeof(float));
    }
}

/* ---- Tiles, which are numbered row by row ---- */

static void cut_tile(const Tiler *tiler, int64_t number, Canvas tile)
{
    int left = tile_start(tiler->across, (int)(number % tiler->across.count));
    int top = tile_start(tiler->down, (int)(number / tiler->across.count));
    pixels_pad(tiler->context->settings, tile);
    for (int y = 0; y < tile_filled(tiler->down); y++)
        memcpy(canvas_at(tile, 0, y), canvas_at(whole_scaled(tiler->found.whole), left, top + y),
               (size_t)tile_filled(tiler->across) * RGB);
}

static void add_tile(Tiler *tiler, int64_t number, const float *logits)
{
    size_t classes = tiler->classes;
    int column = (int)(number % tiler->across.count);
    int row = (int)(number / tiler->across.count);
    for (int y = 0; y < tile_filled(tiler->down); y++) {
        const float *own = logits + (size_t)y * (size_t)tiler->across.tile * classes;
        float *sums = band_row(tiler, tile_start(tiler->down, row) + y) +
                      (size_t)tile_start(tiler->across, column) * (classes + 1);
        for (int x = 0; x < tile_filled(tiler->across); x++, own += classes, sums += classes + 1) {
            float weight = tile_weight(tiler->down, y) * tile_weight(tiler->across, x);
            for (size_t k = 0; k < classes; k++)
                sums[k] += weight * own[k];
            sums[classes] += weight;
        }
    }
    if (column == tiler->across.count - 1)
        settle_rows(tiler, tile_start(tiler->down, row + 1));
}

static Status run_tiles(Tiler *tiler, int64_t first, int64_t count)
{
    int width = tiler->across.tile;
    int height = tiler->down.tile;
    size_t area = (size_t)width * (size_t)height;
    for (int64_t i = 0; i < count; i++)
        cut_tile(tiler, first + i,
                 (Canvas){tiler->pixels + (size_t)i * area * RGB, width, height, (size_t)width * RGB});
    Batch batch = {
        .samples = count,
        .tensor_count = 1,
        .tensors = {{.name = "image", .type = DTYPE_U8, .shape = SHAPE(count, height, width, RGB)}}};
    batch.bytes = batch.device_bytes = (size_t)count * area * RGB;
    Inference network = {.batch = &batch, .payload = tiler->pixels};
    TRY(learner_run(tiler->learner, ENTRY_INFER, &network));
    for (int64_t i = 0; i < count; i++)
        add_tile(tiler, first + i, network.outputs[0].data + (size_t)i * area * tiler->classes);
    return STATUS_OK;
}

static void begin_image(Tiler *tiler, const Whole *whole)
{
    const Settings *settings = tiler->context->settings;
    double overlap = settings->tasks.semantic.data.tile_overlap;
    free(tiler->found.classes);
    free(tiler->band);
    tiler->found =
        (Segmentation){.whole = whole, .classes = memory_new((size_t)whole->width, (size_t)whole->height)};
    tiler->across = tiling_of(whole->scaled_width, settings->data.size[1], overlap);
    tiler->down = tiling_of(whole->scaled_height, settings->data.size[0], overlap);
    size_t band_floats = (size_t)(tiler->down.tile + 1) * band_row_floats(tiler);
    tiler->band = memory_new(band_floats + band_row_floats(tiler), sizeof(float));
    tiler->line = tiler->band + band_floats;
    tiler->settled = tiler->written = 0;
}

Status tiles_infer(void *state, Inference *inference)
{
    Tiler *tiler = state;
    const Whole *whole = batch_data(inference->batch, inference->payload, "whole");
    if (whole->width == 0)
        return STATUS_OK;
    begin_image(tiler, whole);
    int64_t tiles = (int64_t)tiler->across.count * tiler->down.count;
    int64_t at_once = MIN(TILES_AT_ONCE, tiler->context->settings->data.batch);
    for (int64_t first = 0; first < tiles; first += at_once) {
        TRY(run_tiles(tiler, first, MIN(at_once, tiles - first)));
        stage_beat();
    }
    inference->findings = &tiler->found;
    return STATUS_OK;
}

Status tiles_open(const TaskContext *context, Learner *learner, void **state)
{
    const int64_t *size = context->settings->data.size;
    Tiler *tiler = *state = memory_new(1, sizeof *tiler);
    *tiler = (Tiler){context, learner, (size_t)context->dataset->class_count,
                     .pixels = memory_new((size_t)(TILES_AT_ONCE * size[0] * size[1]), RGB)};
    return STATUS_OK;
}

void tiles_close(void *state)
{
    Tiler *tiler = state;
    free(tiler->pixels);
    free(tiler->found.classes);
    free(tiler->band);
    free(tiler);
}
