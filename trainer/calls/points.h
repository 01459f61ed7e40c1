/* Point clouds: calls on rows that index tables pick. */
#ifndef TRAINER_CALLS_POINTS_H
#define TRAINER_CALLS_POINTS_H

#include "trainer/calls/common.h"

/* A sparse tensor is [capacity, C], of which only the first rows are live. `live` is i32 [clouds]: where each
 * cloud's rows end, so that its last element counts them all. Rows beyond are not read, and an output's are
 * left open. The count is in device memory, so one plan serves every batch. */

/* table? is i32 [rows, taps]: the row of x that each tap of each output row sees, or -1 for none. Without it
 * there is one tap, which sees the same row. Weights are fp32 [K, taps, C], and may be rounded to T. */
typedef struct {
    bool transposed; /* CALL_SPARSE_CONV only: the weights are [C, taps, K] */
    bool mirrored;   /* CALL_SPARSE_CONV only: the weights' taps run backwards */
    bool accumulate; /* CALL_SPARSE_CONV_WEIGHTS only: add to dw */
} SparseParams;

/* y[r, k] = the sum over taps t and channels c of x[table[r, t], c] * w[k, t, c]. `live` is y's. */
enum { SPARSE_CONV_X, SPARSE_CONV_W, SPARSE_CONV_TABLE, SPARSE_CONV_LIVE, SPARSE_CONV_Y };

/* dw[k, t, c] = the sum over rows r of dy[r, k] * x[table[r, t], c]. `live` is dy's. */
enum { SPARSE_WEIGHTS_X, SPARSE_WEIGHTS_DY, SPARSE_WEIGHTS_TABLE, SPARSE_WEIGHTS_LIVE, SPARSE_WEIGHTS_DW };

/* y[n, r] = the sum over j of weights?[n, r, j] * x[n, index[n, r, j]], for index i32 [N, R, J] and fp32
 * weights. x and y are seen as [N, S, C] and [N, R, C], both fp32 or both T. */
enum { GATHER_X, GATHER_INDEX, GATHER_WEIGHTS, GATHER_Y };

/* Its transpose: y[n, s] = the sum of weights?[n, r, j] * x[n, r] wherever index[n, r, j] is s. */
enum { SCATTER_X, SCATTER_INDEX, SCATTER_WEIGHTS, SCATTER_Y };

/* y [S, C] = the maximum over each of S runs of x's rows, and argmax? (i32) the row that has it. The runs end
 * where live? says and none is empty; without it they are equal. Ties and NaN go as in CALL_MAX_POOL. */
enum { SEGMENT_MAX_X, SEGMENT_MAX_LIVE, SEGMENT_MAX_Y, SEGMENT_MAX_ARGMAX };
enum { SEGMENT_BACKWARD_DY, SEGMENT_BACKWARD_ARGMAX, SEGMENT_BACKWARD_LIVE, SEGMENT_BACKWARD_DX };

/* clang-format off */
#define POINTS_PARAMS SparseParams sparse;

#define POINTS_CALLS(ROW, PORTABLE_ROW)                                                              \
    ROW(CALL_SPARSE_CONV, sparse_conv, IN("x"), IN("w"), IN("table"), LIVE, OUT("y", SPARSE))        \
    ROW(CALL_SPARSE_CONV_WEIGHTS, sparse_conv_weights,                                               \
        IN("x"), IN("dy", SPARSE), IN("table"), LIVE, OUT("dw", .reads = params->sparse.accumulate)) \
    ROW(CALL_GATHER, gather, IN("x"), IN("index"), IN("weights"), OUT("y"))                          \
    ROW(CALL_SCATTER, scatter, IN("x"), IN("index"), IN("weights"), OUT("y"))                        \
    ROW(CALL_SEGMENT_MAX, segment_max, IN("x", SPARSE), LIVE, OUT("y"), OUT("argmax"))               \
    ROW(CALL_SEGMENT_MAX_BACKWARD, segment_max_backward, IN("dy"), IN("argmax"), LIVE, OUT("dx", SPARSE))
/* clang-format on */

#endif
