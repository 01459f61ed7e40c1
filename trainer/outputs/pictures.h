/* Pictures for TensorBoard. */
#ifndef TRAINER_OUTPUTS_PICTURES_H
#define TRAINER_OUTPUTS_PICTURES_H

#include "base/canvas.h"
#include "trainer/task.h"

enum { MOSAIC_GUTTER = 2 };

/* A picture of equal tiles, with gutters between them. It starts black. */
typedef struct {
    MetricPicture *picture;
    int tile_height;
    int tile_width;
} Mosaic;

Mosaic mosaic_new(int rows, int columns, int tile_height, int tile_width);
Canvas mosaic_tile(Mosaic mosaic, int row, int column);

/* Logs the mosaic, and frees it. */
void mosaic_add(Mosaic mosaic, const char *tag, MetricRow *row);

/* Adds a grid of the batch's first images, as the network gets them. */
void pictures_show_images(const TaskContext *context, const Batch *batch, const void *payload,
                          MetricRow *row);

/* Adds a square of shades, from white for 0 to dark blue for 1. */
void pictures_add_matrix(MetricRow *row, const char *tag, const float *shades, int side);

#endif
