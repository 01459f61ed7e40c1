/* Shapes and orders of axes, with PyTorch's rules. */
#ifndef TRAINER_NETWORK_SHAPE_H
#define TRAINER_NETWORK_SHAPE_H

#include "base/dtype.h"

#define SCALAR ((Shape){0})

/* A permutation: axis i of the result is axis `from[i]` of what is permuted. */
typedef struct {
    int rank;
    int from[SHAPE_MAX_RANK];
} Axes;

#define AXES(...) ((Axes){(int)(sizeof((int[]){__VA_ARGS__}) / sizeof(int)), {__VA_ARGS__}})

Axes axes_in_order(int rank);
/* From [N, C, ...] to [N, ..., C]. */
Axes axes_channels_last(int rank);
/* With the last two changing places. */
Axes axes_transposed(int rank);
/* With one axis taken to another place, and the rest in their order. */
Axes axes_moved(int rank, int from, int to);
Axes axes_inverse(Axes axes);
bool axes_are_permutation(Axes axes);

/* Whether no size is negative and the elements are few enough for all arithmetic on them to fit 64 bits. */
bool shape_is_sane(Shape shape);

Shape shape_permute(Shape shape, Axes axes);
Shape shape_resize(Shape shape, int axis, int64_t size);

/* With that axis as two, of which the second is `inner` long. The shape must have room for it. */
Shape shape_split(Shape shape, int axis, int64_t inner);

/* With axes of size 1 put before its own. */
Shape shape_at_rank(Shape shape, int rank);

/* Whether repeating `shape` along new first axes, and along those of size 1, can give `to`. */
bool shape_expands(Shape shape, Shape to);

/* The least shape to which both expand, if there is one. */
Shape shape_broadcast(Shape a, Shape b);

typedef struct {
    char text[SHAPE_MAX_RANK * sizeof "-9223372036854775808, "];
} ShapeText;

/* "[8, 3, 32, 32]" */
ShapeText shape_text(Shape shape);

#endif
