/* Cuts tiles from a plane, and puts the middles of their results together. */
#include "tasks/compress/trainer/codec/tiles.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "ipc/stage/beat.h"

/* Tiles come in multiples of this, so that images of nearly one size share a plan. */
enum { SIDE_STEP = 4 };

/* Along one axis: a tile, and the part of it whose results are kept. */
typedef struct {
    int start;
    int size;
    int first;
    int end;
} Stretch;

/* The fewest tiles, and those as small as they can be. */
static int tile_side(Tiling tiling, int cells)
{
    if (cells <= tiling.most)
        return cells;
    int inner = cells - 2 * tiling.halo;
    int count = howmany(inner, tiling.most - 2 * tiling.halo);
    return MIN(cells, roundup(howmany(inner, count) + 2 * tiling.halo, SIDE_STEP));
}

/* A tile never reaches past the edge, where the network must see its own padding. */
static Stretch stretch_from(Tiling tiling, int cells, int first)
{
    int size = tile_side(tiling, cells);
    int start = MIN(MAX(first - tiling.halo, 0), cells - size);
    return (Stretch){start, size, first, start + size == cells ? cells : start + size - tiling.halo};
}

static void cut_tile(const Plane *plane, Stretch rows, Stretch columns, char *tile)
{
    size_t element_bytes = (size_t)plane->channels * dtype_bytes(plane->type);
    int left = columns.start * plane->zoom;
    int width = columns.size * plane->zoom;
    int within = MAX(0, MIN(width, plane->width - left));
    char *to = tile;
    for (int y = rows.start * plane->zoom; y < (rows.start + rows.size) * plane->zoom; y++) {
        const char *line =
            (char *)plane->data + (size_t)MIN(y, plane->height - 1) * (size_t)plane->width * element_bytes;
        memcpy(to, line + (size_t)MIN(left, plane->width) * element_bytes, (size_t)within * element_bytes);
        for (int x = within; x < width; x++)
            memcpy(to + (size_t)x * element_bytes, line + (size_t)(plane->width - 1) * element_bytes,
                   element_bytes);
        to += (size_t)width * element_bytes;
    }
    for (char *at = tile; plane->type == DTYPE_I32 && at < to; at += sizeof(float)) {
        int32_t whole;
        memcpy(&whole, at, sizeof whole);
        memcpy(at, &(float){(float)whole}, sizeof(float));
    }
}

/* A NaN gives 0. */
static float confine(float value, float low, float high)
{
    return value > high ? high : value >= low ? value : value < low ? low : 0;
}

static void store_run(const Plane *plane, size_t at, const float *values, int count)
{
    if (plane->type == DTYPE_F32)
        memcpy((float *)plane->data + at, values, (size_t)count * sizeof(float));
    for (int i = 0; plane->type == DTYPE_I32 && i < count; i++)
        ((int32_t *)plane->data + at)[i] = (int32_t)confine(values[i], INT16_MIN, INT16_MAX);
    for (int i = 0; plane->type == DTYPE_U8 && i < count; i++)
        ((uint8_t *)plane->data + at)[i] = (uint8_t)(confine(values[i], 0, 1) * UINT8_MAX + 0.5F);
}

static void paste_tile(const Plane *plane, Stretch rows, Stretch columns, const float *tile)
{
    int zoom = plane->zoom;
    int64_t left = columns.first * zoom;
    int64_t width = MIN(columns.end * zoom, plane->width) - left;
    for (int64_t y = rows.first * zoom; width > 0 && y < MIN(rows.end * zoom, plane->height); y++) {
        int64_t from = (y - rows.start * zoom) * columns.size * zoom + left - columns.start * zoom;
        store_run(plane, (size_t)((y * plane->width + left) * plane->channels), tile + from * plane->channels,
                  (int)width * plane->channels);
    }
}

static Batch tile_layout(Tiling tiling, const Plane *input)
{
    BatchTensor tile = {.name = "tile",
                        .type = input->type == DTYPE_U8 ? DTYPE_U8 : DTYPE_F32,
                        .shape = SHAPE(1, tile_side(tiling, tiling.rows) * input->zoom,
                                       tile_side(tiling, tiling.columns) * input->zoom, input->channels)};
    size_t bytes = round_up((size_t)shape_count(tile.shape) * dtype_bytes(tile.type), BATCH_ALIGNMENT);
    return (Batch){.samples = 1, .device_bytes = bytes, .bytes = bytes, .tensor_count = 1, .tensors = {tile}};
}

Status tiles_run(Learner *learner, Tiling tiling, const Plane *input, const Plane *outputs)
{
    Batch batch = tile_layout(tiling, input);
    char *tile = memory_new(batch.bytes, 1);
    Status status = STATUS_OK;
    for (Stretch rows = {0}; status == STATUS_OK && rows.end < tiling.rows;) {
        rows = stretch_from(tiling, tiling.rows, rows.end);
        for (Stretch columns = {0}; status == STATUS_OK && columns.end < tiling.columns;) {
            columns = stretch_from(tiling, tiling.columns, columns.end);
            cut_tile(input, rows, columns, tile);
            Inference inference = {.batch = &batch, .payload = tile};
            status = learner_run(learner, tiling.entry, &inference);
            for (int i = 0; status == STATUS_OK && i < inference.output_count; i++)
                paste_tile(&outputs[i], rows, columns, inference.outputs[i].data);
            stage_beat();
        }
    }
    free(tile);
    return status;
}
