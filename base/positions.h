/* Fits a transformer's table of positions to another grid of patches, as PyTorch's bicubic interpolation
 * does. */
#ifndef BASE_POSITIONS_H
#define BASE_POSITIONS_H

#include <stdbool.h>
#include <stdint.h>

/* A row for the class token, and then one for each patch, line by line. */
typedef struct {
    float *rows;
    int64_t height;
    int64_t width;
} PositionTable;

void positions_resize(PositionTable from, PositionTable to, int64_t channels, bool antialias);

#endif
