/* The part of ops.h for point clouds and for contrast: operations on rows that index tables pick.
 *
 * A sparse tensor is [capacity, C], of which only the first rows are live. `live` is i32 [clouds]: where each
 * cloud's rows end, so that its last element counts them all. Rows beyond are not read, and an output's are
 * left open. The count is in device memory, so one plan serves every batch. */
#ifndef TRAINER_OPS_POINTS_H
#define TRAINER_OPS_POINTS_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/portable.h"

/* ---- Sparse convolution ---- */

/* table? is i32 [rows, taps]: the row of x that each tap of each output row sees, or -1 for none. Without it
 * there is one tap, which sees the same row. Weights are fp32 [K, taps, C]. */
typedef struct {
    bool transposed; /* OP_SPARSE_CONV only: the weights are [C, taps, K] */
    bool mirrored;   /* OP_SPARSE_CONV only: the weights' taps run backwards */
    bool accumulate; /* OP_SPARSE_CONV_WEIGHTS only: add to dw */
} SparseParams;

/* y[r, k] = the sum over taps t and channels c of x[table[r, t], c] * w[k, t, c]. `live` is y's. */
enum { SPARSE_CONV_X, SPARSE_CONV_W, SPARSE_CONV_TABLE, SPARSE_CONV_LIVE, SPARSE_CONV_Y };

/* dw[k, t, c] = the sum over rows r of dy[r, k] * x[table[r, t], c]. `live` is dy's. */
enum { SPARSE_WEIGHTS_X, SPARSE_WEIGHTS_DY, SPARSE_WEIGHTS_TABLE, SPARSE_WEIGHTS_LIVE, SPARSE_WEIGHTS_DW };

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

PORTABLE int32_t sparse_source(const int32_t *table, int taps, int64_t row, int tap)
{
    return table ? table[row * taps + tap] : (int32_t)row;
}

/* ---- Picking and pooling rows ---- */

/* y[n, r] = the sum over j of weights?[n, r, j] * x[n, index[n, r, j]], for index i32 [N, R, J] and fp32
 * weights. x and y are seen as [N, S, C] and [N, R, C], both fp32 or both T. */
enum { GATHER_X, GATHER_INDEX, GATHER_WEIGHTS, GATHER_Y };

/* Its transpose: y[n, s] = the sum of weights?[n, r, j] * x[n, r] wherever index[n, r, j] is s. */
enum { SCATTER_X, SCATTER_INDEX, SCATTER_WEIGHTS, SCATTER_Y };

/* y [S, C] = the maximum over each of S runs of x's rows, and argmax? (i32) the row that has it. The runs end
 * where live? says and none is empty; without it they are equal. Ties and NaN go as in OP_MAX_POOL. */
enum { SEGMENT_MAX_X, SEGMENT_MAX_LIVE, SEGMENT_MAX_Y, SEGMENT_MAX_ARGMAX };
enum { SEGMENT_BACKWARD_DY, SEGMENT_BACKWARD_ARGMAX, SEGMENT_BACKWARD_LIVE, SEGMENT_BACKWARD_DX };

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

/* ---- Contrast, in fp32 ---- */

/* Each row of y is that of x, scaled to the length params.value. */
enum { UNIT_ROWS_X, UNIT_ROWS_Y };
enum { UNIT_BACKWARD_DY, UNIT_BACKWARD_X, UNIT_BACKWARD_DX };

/* y = params.value * y + (1 - params.value) * x, unless skip [1] is other than 0. */
enum { AVERAGE_X, AVERAGE_SKIP, AVERAGE_Y };

/* Unless skip [1] is other than 0, x [B, D] replaces B of the K >= B rows of queue, from row
 * (updates - 1) * B on and going round. updates is an i64 scalar. */
enum { ENQUEUE_X, ENQUEUE_UPDATES, ENQUEUE_SKIP, ENQUEUE_QUEUE };

PORTABLE float row_dot(const float *a, const float *b, int64_t count)
{
    float sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* A row of zeros stays one, as in PyTorch. */
PORTABLE float row_inverse_length(const float *x, int64_t count)
{
    float length = sqrtf(row_dot(x, x, count));
    return 1 / (length < 1e-12F ? 1e-12F : length);
}

PORTABLE void unit_row(float length, const float *x, float *y, int64_t count)
{
    float scale = length * row_inverse_length(x, count);
    for (int64_t i = 0; i < count; i++)
        y[i] = scale * x[i];
}

PORTABLE void unit_row_backward(float length, const float *dy, const float *x, float *dx, int64_t count)
{
    float inverse = row_inverse_length(x, count);
    float along = row_dot(dy, x, count) * inverse * inverse;
    for (int64_t i = 0; i < count; i++)
        dx[i] = length * inverse * (dy[i] - along * x[i]);
}

PORTABLE float average_step(float momentum, float average, float x)
{
    return momentum * average + (1 - momentum) * x;
}

/* Where element i of the `count` that are enqueued goes, in a queue of `capacity` elements. */
PORTABLE int64_t queue_place(int64_t updates, int64_t count, int64_t capacity, int64_t i)
{
    return ((updates - 1) % capacity * count + i) % capacity;
}

#endif
