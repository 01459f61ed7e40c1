/* Index arithmetic of the operations on point clouds. */
#ifndef TRAINER_CALLS_POINTS_MATHS_H
#define TRAINER_CALLS_POINTS_MATHS_H

#include "trainer/calls/calls.h"

/* The weights of a sparse convolution. */
typedef struct {
    int inputs;
    int outputs;
    int taps;
    SparseParams params;
} SparseFilter;

/* Where the weight from channel c at a tap to channel k lies. */
PORTABLE int64_t sparse_weight_at(const SparseFilter *filter, int k, int tap, int c)
{
    int64_t stored = filter->params.mirrored ? filter->taps - 1 - tap : tap;
    return filter->params.transposed ? ((int64_t)c * filter->taps + stored) * filter->outputs + k
                                     : ((int64_t)k * filter->taps + stored) * filter->inputs + c;
}

/* The row of x that a tap of an output row sees, or -1. */
PORTABLE int32_t sparse_source(const int32_t *table, int taps, int64_t row, int tap)
{
    return table ? table[row * taps + tap] : (int32_t)row;
}

/* The runs of rows that CALL_SEGMENT_MAX pools. */
typedef struct {
    const int32_t *ends; /* NULL: each has `length` rows */
    int64_t length;
    int64_t count;
} Segments;

/* The first row of a segment; for `count`, the end of them all. */
PORTABLE int64_t segment_start(const Segments *segments, int64_t segment)
{
    if (!segments->ends)
        return segment * segments->length;
    return segment > 0 ? segments->ends[segment - 1] : 0;
}

#endif
