/* A view sees part of a buffer as a tensor. Permuting, slicing and expanding one moves nothing, and nor does
 * most reshaping. */
#ifndef TRAINER_PROGRAM_VIEW_H
#define TRAINER_PROGRAM_VIEW_H

#include "trainer/calls/expression.h"
#include "trainer/network/shape.h"

typedef struct Buffer Buffer;

/* All zero for an absent operand. */
typedef struct {
    Buffer *buffer; /* NULL: every element is `constant` */
    DType type;
    Shape shape;
    Indexer at;
    float constant;
} View;

static inline bool view_present(const View *view)
{
    return view->type != DTYPE_NONE;
}

/* How many of its elements take that many bytes. */
int64_t view_elements_in(View view, size_t bytes);

/* Without gaps from the buffer's start, with the axes in `order` from the outermost in. */
View view_packed(Buffer *buffer, DType type, Shape shape, Axes order);

View view_permute(View view, Axes axes);
View view_slice(View view, int axis, int64_t first, int64_t count);
View view_expand(View view, Shape shape);

/* False if no strides give that shape, and the elements must be copied first. */
bool view_reshape(View *view, Shape shape);

/* Extends the view along an axis by `next`. False if that does not go on where the view ends. */
bool view_join(View *view, View next, int axis);

/* The shape with 1 for each axis along which the view only repeats itself. */
Shape view_distinct(View view);

/* The one with more distinct elements, or else the first that is present. */
View view_larger(View a, View b);

/* The order of its axes in memory. Those that have no place there stand where they would in an image with its
 * channels last. */
Axes view_order(View view);

/* The elements from its first to its last, gaps included. */
int64_t view_span(View view);

/* Whether each element lies as far from the first in one as in the other. */
bool views_alike(View a, View b);
bool views_equal(View a, View b);

/* What calls other than expressions take: row-major, without gaps, and aligned. */
bool view_is_dense(View view);
bool view_is_aligned(View view);

/* Suppose that `written` has filled its buffer from `source`, of its shape, and `read` is another view of
 * that buffer. Gives the view of the source that sees the same elements as `read`, if strides can say it. */
bool view_compose(View source, View written, View read, View *composed);

#endif
