/* Runs a convolutional network over an input of any size, in overlapping tiles. The result is that of one
 * pass over the whole, while the device's memory and the number of plans stay bounded. */
#ifndef TASKS_COMPRESS_TRAINER_CODEC_TILES_H
#define TASKS_COMPRESS_TRAINER_CODEC_TILES_H

#include "trainer/learner.h"

/* A channels-last array in host memory. It may be smaller than the cells that it lies over: as an input its
 * edges are then repeated, and as an output it is cropped. */
typedef struct {
    void *data;
    DType type; /* fp32; u8, for the network's 0 to 1; or i32, for whole numbers within 16 bits */
    int height;
    int width;
    int channels;
    int zoom; /* elements to a cell, each way */
} Plane;

/* In cells. */
typedef struct {
    Entry entry;
    int rows;
    int columns;
    int halo; /* how far an output depends on its surroundings */
    int most; /* a tile's side: a multiple of 4, and more than twice the halo */
} Tiling;

/* The entry finds its input under the name "tile", as u8 or fp32, and has an output for each of `outputs`. */
Status tiles_run(Learner *learner, Tiling tiling, const Plane *input, const Plane *outputs);

#endif
