/* Pictures for TensorBoard. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/tasks/tasks.h"

enum { RGB = 3, GRID_COLUMNS = 4, GRID_ROWS = 4, TILE_SIDE = 256, GUTTER = 2, MATRIX_SIDE = 512 };

static size_t picture_bytes(int height, int width)
{
    return sizeof(MetricPicture) + (size_t)height * (size_t)width * RGB;
}

MetricPicture *picture_new(int height, int width)
{
    MetricPicture *picture = memory_new(1, picture_bytes(height, width));
    picture->height = height;
    picture->width = width;
    return picture;
}

uint8_t *picture_pixel(MetricPicture *picture, int y, int x)
{
    return picture->pixels + ((size_t)y * (size_t)picture->width + (size_t)x) * RGB;
}

void picture_add(MetricRow *row, const char *tag, MetricPicture *picture)
{
    metric_row_add(row,
                   &(Metric){METRIC_PICTURE, tag, picture, picture_bytes(picture->height, picture->width)});
    free(picture);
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
    int count = dims[0] < GRID_COLUMNS * GRID_ROWS ? (int)dims[0] : GRID_COLUMNS * GRID_ROWS;
    /* Large images are thinned, so that the picture stays a small part of the metric ring. */
    int64_t step = ((dims[1] > dims[2] ? dims[1] : dims[2]) + TILE_SIDE - 1) / TILE_SIDE;
    int height = (int)((dims[1] + step - 1) / step);
    int width = (int)((dims[2] + step - 1) / step);
    int columns = count < GRID_COLUMNS ? count : GRID_COLUMNS;
    int rows = (count + GRID_COLUMNS - 1) / GRID_COLUMNS;

    MetricPicture *grid = picture_new(rows * (height + GUTTER) - GUTTER, columns * (width + GUTTER) - GUTTER);
    for (int n = 0; n < count; n++) {
        for (int y = 0; y < height; y++) {
            const uint8_t *from = images + (n * dims[1] + y * step) * dims[2] * RGB;
            uint8_t *to = picture_pixel(grid, n / GRID_COLUMNS * (height + GUTTER) + y,
                                        n % GRID_COLUMNS * (width + GUTTER));
            for (int i = 0; i < width * RGB; i++)
                to[i] = shifted(from[i / RGB * step * RGB + i % RGB], shifts ? shifts[n * RGB + i % RGB] : 0);
        }
    }
    picture_add(row, "train/samples", grid);
}

void pictures_add_matrix(MetricRow *row, const char *tag, const float *shades, int side)
{
    static const float darkest[RGB] = {10, 45, 110};
    int zoom = side < MATRIX_SIDE ? MATRIX_SIDE / side : 1;
    MetricPicture *picture = picture_new(side * zoom, side * zoom);
    for (int y = 0; y < picture->height; y++) {
        for (int x = 0; x < picture->width; x++) {
            float shade = shades[y / zoom * side + x / zoom];
            for (int c = 0; c < RGB; c++)
                picture_pixel(picture, y, x)[c] =
                    (uint8_t)lrintf(UINT8_MAX + shade * (darkest[c] - UINT8_MAX));
        }
    }
    picture_add(row, tag, picture);
}
