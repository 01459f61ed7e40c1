/* Operations and layers for point clouds. Activations are [rows, C], and `live` is as in calls/calls.h. */
#ifndef TASKS_CONTRAST_TRAINER_POINTS_H
#define TASKS_CONTRAST_TRAINER_POINTS_H

#include "trainer/models/layers.h"

/* What each site of a set sees. Its taps make a cube: 3 a side within one set, or 2 a side between a set and
 * its parents. */
typedef struct {
    Value entries; /* i32 [sites, taps]; NULL if each site sees only itself */
    Value live;    /* of the sites */
} SparseTable;

/* A convolution with no bias that writes only at the sites of `table`. Weights are those of PyTorch's Conv3d
 * or, if `transposed`, ConvTranspose3d. */
typedef struct {
    int out;
    SparseTable table;
    SparseTable reverse; /* from the input's sites to the output's; within one set, the same table */
    bool transposed;
} SparseConv;

Value sparse_conv(Scope layer, Value x, SparseConv options);

/* Of fp32 x on all ranks, a table of `count` rows: each goes where `places` (i32) says, and the others are
 * zeros. No gradient flows back. */
Value collect_rows(Value x, Value places, int64_t count);

/* The maximum over each of `segments` runs of rows, which are equal unless `live` says where they end. */
Value segment_max(Scope layer, Value x, Value live, int64_t segments);

#endif
