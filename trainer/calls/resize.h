/* Resizing the spatial axes. */
#ifndef TRAINER_CALLS_RESIZE_H
#define TRAINER_CALLS_RESIZE_H

#include "trainer/calls/common.h"

/* to = from with its spatial axes resized, as by PyTorch's interpolate without align_corners, in fp32 or T.
 * The backward operation takes dy to dx. No side exceeds 32,767. */
enum { RESIZE_FROM, RESIZE_TO };
typedef enum { INTERPOLATE_NEAREST, INTERPOLATE_LINEAR } Interpolation;

/* clang-format off */
#define RESIZE_PARAMS Interpolation interpolation;

#define RESIZE_CALLS(ROW, PORTABLE_ROW)         \
    ROW(CALL_RESIZE, resize, IN("x"), OUT("y")) \
    ROW(CALL_RESIZE_BACKWARD, resize_backward, IN("dy"), OUT("dx"))
/* clang-format on */

#endif
