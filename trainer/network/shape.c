/* The arithmetic of shapes and of orders of axes. */
#include "trainer/network/shape.h"

#include <stdio.h>
#include <sys/param.h>

Axes axes_in_order(int rank)
{
    Axes axes = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        axes.from[axis] = axis;
    return axes;
}

Axes axes_channels_last(int rank)
{
    Axes axes = axes_in_order(rank);
    for (int axis = 1; axis < rank; axis++)
        axes.from[axis] = axis + 1 < rank ? axis + 1 : 1;
    return axes;
}

Axes axes_transposed(int rank)
{
    Axes axes = axes_in_order(rank);
    if (rank >= 2) {
        axes.from[rank - 2] = rank - 1;
        axes.from[rank - 1] = rank - 2;
    }
    return axes;
}

Axes axes_moved(int rank, int from, int to)
{
    Axes axes = {.rank = rank};
    for (int axis = 0, next = 0; axis < rank; axis++) {
        next += next == from;
        axes.from[axis] = axis == to ? from : next++;
    }
    return axes;
}

Axes axes_inverse(Axes axes)
{
    Axes inverse = {.rank = axes.rank};
    for (int axis = 0; axis < axes.rank; axis++)
        inverse.from[axes.from[axis]] = axis;
    return inverse;
}

bool axes_are_permutation(Axes axes)
{
    unsigned seen = 0;
    for (int axis = 0; axis < axes.rank; axis++)
        if (axes.from[axis] >= 0 && axes.from[axis] < axes.rank)
            seen |= 1U << axes.from[axis];
    return seen == (1U << axes.rank) - 1;
}

bool shape_is_sane(Shape shape)
{
    int64_t room = 1LL << 44;
    for (int axis = 0; axis < shape.rank && room > 0; axis++)
        room /= shape.dims[axis] ? shape.dims[axis] : 1;
    return room > 0;
}

Shape shape_permute(Shape shape, Axes axes)
{
    Shape permuted = {.rank = shape.rank};
    for (int axis = 0; axis < shape.rank; axis++)
        permuted.dims[axis] = shape.dims[axes.from[axis]];
    return permuted;
}

Shape shape_resize(Shape shape, int axis, int64_t size)
{
    shape.dims[axis] = size;
    return shape;
}

Shape shape_split(Shape shape, int axis, int64_t inner)
{
    for (int later = shape.rank++; later > axis + 1; later--)
        shape.dims[later] = shape.dims[later - 1];
    shape.dims[axis] /= inner;
    shape.dims[axis + 1] = inner;
    return shape;
}

Shape shape_at_rank(Shape shape, int rank)
{
    Shape longer = {.rank = rank};
    int added = rank - shape.rank;
    for (int axis = 0; axis < rank; axis++)
        longer.dims[axis] = axis < added ? 1 : shape.dims[axis - added];
    return longer;
}

bool shape_expands(Shape shape, Shape to)
{
    if (shape.rank > to.rank)
        return false;
    shape = shape_at_rank(shape, to.rank);
    for (int axis = 0; axis < to.rank; axis++)
        if (shape.dims[axis] != 1 && shape.dims[axis] != to.dims[axis])
            return false;
    return true;
}

Shape shape_broadcast(Shape a, Shape b)
{
    int rank = MAX(a.rank, b.rank);
    a = shape_at_rank(a, rank);
    b = shape_at_rank(b, rank);
    for (int axis = 0; axis < rank; axis++)
        a.dims[axis] = MAX(a.dims[axis], b.dims[axis]);
    return a;
}

ShapeText shape_text(Shape shape)
{
    ShapeText written = {"["};
    size_t length = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        length += (size_t)snprintf(written.text + length, sizeof written.text - length, "%s%lld",
                                   axis ? ", " : "", (long long)shape.dims[axis]);
    snprintf(written.text + length, sizeof written.text - length, "]");
    return written;
}
