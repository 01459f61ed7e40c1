/* Mosaics of tiles, and the two pictures that several tasks make of them. */
#include "trainer/outputs/pictures.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"

enum { GRID_COLUMNS = 4, GRID_ROWS = 4, TILE_SIDE = 256, MATRIX_SIDE = 512 };

static size_t picture_bytes(int height, int width)
{
    return sizeof(MetricPicture) + (size_t)height * (size_t)width * RGB;
}

Mosaic mosaic_new(int rows, int columns, int tile_height, int tile_width)
{
    int height = rows * (tile_height + MOSAIC_GUTTER) - MOSAIC_GUTTER;
    int width = columns * (tile_width + MOSAIC_GUTTER) - MOSAIC_GUTTER;
    MetricPicture *picture = memory_new(1, picture_bytes(height, width));
    *picture = (MetricPicture){height, width};
    return (Mosaic){picture, tile_height, tile_width};
}

Canvas mosaic_tile(Mosaic mosaic, int row, int column)
{
    Canvas tile = {mosaic.picture->pixels, mosaic.tile_width, mosaic.tile_height,
                   (size_t)mosaic.picture->width * RGB};
    tile.pixels = canvas_at(tile, column * (tile.width + MOSAIC_GUTTER), row * (tile.height + MOSAIC_GUTTER));
    return tile;
}

void mosaic_add(Mosaic mosaic, const char *tag, MetricRow *row)
{
    size_t bytes = picture_bytes(mosaic.picture->height, mosaic.picture->width);
    metric_row_add(row, &(Metric){METRIC_PICTURE, tag, mosaic.picture, bytes});
    free(mosaic.picture);
}

static uint8_t shifted(uint8_t value, float shift)
{
    return (uint8_t)lrintf(fminf(fmaxf((float)value + UINT8_MAX * shift, 0), UINT8_MAX));
}

void pictures_show_images(const TaskContext *context, const Batch *batch, const void *payload, MetricRow *row)
{
    (void)context;
    const int64_t *dims = batch_find(batch, "image")->shape.dims;
    const uint8_t *images = batch_data(batch, payload, "image");
    const float *shifts = batch_find(batch, "shift") ? batch_data(batch, payload, "shift") : NULL;
    int count = (int)MIN(dims[0], GRID_COLUMNS * GRID_ROWS);
    /* Large images are thinned, so that the picture stays a small part of the metric ring. */
    int64_t step = howmany(MAX(dims[1], dims[2]), TILE_SIDE);
    Mosaic mosaic = mosaic_new(howmany(count, GRID_COLUMNS), MIN(count, GRID_COLUMNS),
                               (int)howmany(dims[1], step), (int)howmany(dims[2], step));
    for (int n = 0; n < count; n++) {
        Canvas tile = mosaic_tile(mosaic, n / GRID_COLUMNS, n % GRID_COLUMNS);
        for (int y = 0; y < tile.height; y++) {
            const uint8_t *from = images + (n * dims[1] + y * step) * dims[2] * RGB;
            for (int x = 0; x < tile.width; x++, from += step * RGB)
                for (int c = 0; c < RGB; c++)
                    canvas_at(tile, x, y)[c] = shifted(from[c], shifts ? shifts[n * RGB + c] : 0);
        }
    }
    mosaic_add(mosaic, "train/samples", row);
}

void pictures_add_matrix(MetricRow *row, const char *tag, const float *shades, int side)
{
    static const float darkest[RGB] = {10, 45, 110};
    int zoom = MAX(1, MATRIX_SIDE / side);
    Mosaic mosaic = mosaic_new(1, 1, side * zoom, side * zoom);
    Canvas whole = mosaic_tile(mosaic, 0, 0);
    for (int y = 0; y < whole.height; y++) {
        for (int x = 0; x < whole.width; x++) {
            float shade = shades[y / zoom * side + x / zoom];
            for (int c = 0; c < RGB; c++)
                canvas_at(whole, x, y)[c] = (uint8_t)lrintf(UINT8_MAX + shade * (darkest[c] - UINT8_MAX));
        }
    }
    mosaic_add(mosaic, tag, row);
}
