/* The maximum over a sliding window. */
#ifndef TRAINER_CALLS_POOL_H
#define TRAINER_CALLS_POOL_H

#include "trainer/calls/common.h"

/* y = the window's maximum, and argmax? (u8, shaped like y) its row-major place within the window. The first
 * of equal values wins, and a NaN beats everything. */
enum { MAX_POOL_X, MAX_POOL_Y, MAX_POOL_ARGMAX };
enum { MAX_POOL_BACKWARD_DY, MAX_POOL_BACKWARD_ARGMAX, MAX_POOL_BACKWARD_DX };

/* clang-format off */
#define POOL_PARAMS Window pool;

#define POOL_CALLS(ROW, PORTABLE_ROW)                              \
    ROW(CALL_MAX_POOL, max_pool, IN("x"), OUT("y"), OUT("argmax")) \
    ROW(CALL_MAX_POOL_BACKWARD, max_pool_backward, IN("dy"), IN("argmax"), OUT("dx"))
/* clang-format on */

#endif
