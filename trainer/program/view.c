/* The arithmetic of strides. */
#include "trainer/program/view.h"

#include "trainer/calls/calls.h"

int64_t view_elements_in(View view, size_t bytes)
{
    return dtype_bytes(view.type) > 0 ? (int64_t)(bytes / dtype_bytes(view.type)) : 0;
}

View view_packed(Buffer *buffer, DType type, Shape shape, Axes order)
{
    View view = {.buffer = buffer, .type = type, .shape = shape};
    int64_t stride = 1;
    for (int place = shape.rank - 1; place >= 0; place--) {
        view.at.strides[order.from[place]] = stride;
        stride *= shape.dims[order.from[place]];
    }
    return view;
}

View view_permute(View view, Axes axes)
{
    View permuted = view;
    permuted.shape = shape_permute(view.shape, axes);
    for (int axis = 0; axis < axes.rank; axis++)
        permuted.at.strides[axis] = view.at.strides[axes.from[axis]];
    return permuted;
}

View view_slice(View view, int axis, int64_t first, int64_t count)
{
    view.at.offset += first * view.at.strides[axis];
    view.shape.dims[axis] = count;
    return view;
}

View view_expand(View view, Shape shape)
{
    View expanded = view;
    expanded.shape = shape;
    for (int axis = 0, own = view.shape.rank - shape.rank; axis < shape.rank; axis++, own++)
        expanded.at.strides[axis] = own < 0 || view.shape.dims[own] == 1 ? 0 : view.at.strides[own];
    return expanded;
}

bool view_reshape(View *view, Shape shape)
{
    View before = view_packed(NULL, view->type, view->shape, axes_in_order(view->shape.rank));
    View after = view_packed(NULL, view->type, shape, axes_in_order(shape.rank));
    return view_compose(*view, before, after, view);
}

bool view_join(View *view, View next, int axis)
{
    int64_t size = view->shape.dims[axis];
    View whole = *view;
    whole.shape.dims[axis] += next.shape.dims[axis];
    if (size == 1)
        whole.at.strides[axis] = next.at.offset - view->at.offset;
    if (!view->buffer || whole.at.strides[axis] <= 0 ||
        !views_equal(view_slice(whole, axis, size, next.shape.dims[axis]), next))
        return false;
    *view = whole;
    return true;
}

static bool varies_along(const View *view, int axis)
{
    return view->shape.dims[axis] > 1 && view->at.strides[axis] > 0;
}

Shape view_distinct(View view)
{
    Shape shape = view.shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (!varies_along(&view, axis))
            shape.dims[axis] = 1;
    return shape;
}

View view_larger(View a, View b)
{
    return !view_present(&a) || shape_count(view_distinct(b)) > shape_count(view_distinct(a)) ? b : a;
}

Axes view_order(View view)
{
    enum { IMAGE_RANK = 4 };
    int rank = view.shape.rank;
    Axes order = rank >= IMAGE_RANK ? axes_channels_last(rank) : axes_in_order(rank);
    for (int *outer = order.from; outer < order.from + rank; outer++) {
        for (int *inner = outer + 1; inner < order.from + rank; inner++) {
            if (varies_along(&view, *outer) && varies_along(&view, *inner) &&
                view.at.strides[*inner] > view.at.strides[*outer]) {
                int axis = *outer;
                *outer = *inner;
                *inner = axis;
            }
        }
    }
    return order;
}

int64_t view_span(View view)
{
    int64_t span = 1;
    for (int axis = 0; axis < view.shape.rank; axis++)
        span += (view.shape.dims[axis] - 1) * view.at.strides[axis];
    return span;
}

bool views_alike(View a, View b)
{
    if (!shape_equal(a.shape, b.shape))
        return false;
    for (int axis = 0; axis < a.shape.rank; axis++)
        if (a.shape.dims[axis] > 1 && a.at.strides[axis] != b.at.strides[axis])
            return false;
    return true;
}

bool views_equal(View a, View b)
{
    return a.buffer == b.buffer && a.type == b.type && a.at.offset == b.at.offset &&
           float_bits(a.constant) == float_bits(b.constant) && views_alike(a, b);
}

bool view_is_aligned(View view)
{
    return (size_t)view.at.offset * dtype_bytes(view.type) % TENSOR_ALIGNMENT == 0;
}

bool view_is_dense(View view)
{
    return view.buffer && view_is_aligned(view) &&
           views_alike(view, view_packed(NULL, view.type, view.shape, axes_in_order(view.shape.rank)));
}

/* ---- Composition ----
 *
 * A place in the buffer is a number whose digits are the axes of `written`. A step along an axis of `read`
 * adds a fixed amount to each digit, and so to the place in the source, as long as no digit carries. */

typedef struct {
    int64_t unit; /* in the buffer */
    int64_t base;
    int64_t stride;   /* in the source */
    int64_t greatest; /* that `read` reaches */
} Digit;

typedef struct {
    Digit items[SHAPE_MAX_RANK];
    int count;
} Digits;

/* Axes that follow each other in the source too are one digit, so that there are fewer carries. */
static Digits digits_of(View source, View written)
{
    Digits digits = {0};
    Axes order = view_order(written);
    for (int place = order.rank - 1; place >= 0; place--) {
        int axis = order.from[place];
        Digit digit = {written.at.strides[axis], written.shape.dims[axis], source.at.strides[axis], 0};
        Digit *lower = digits.count ? &digits.items[digits.count - 1] : NULL;
        if (digit.base == 1)
            continue;
        if (lower && digit.stride == lower->stride * lower->base)
            lower->base *= digit.base;
        else
            digits.items[digits.count++] = digit;
    }
    return digits;
}

/* What a distance in the buffer is in the source, noting that it is gone so many times. */
static int64_t translate(Digits *digits, int64_t distance, int64_t times)
{
    int64_t translated = 0;
    for (Digit *digit = digits->items; digit < digits->items + digits->count; digit++) {
        int64_t amount = distance / digit->unit % digit->base;
        digit->greatest += amount * times;
        translated += amount * digit->stride;
    }
    return translated;
}

bool view_compose(View source, View written, View read, View *composed)
{
    Digits digits = digits_of(source, written);
    View view = source;
    view.shape = read.shape;
    view.at = (Indexer){.offset = source.at.offset + translate(&digits, read.at.offset, 1)};
    for (int axis = 0; axis < read.shape.rank; axis++)
        view.at.strides[axis] = translate(&digits, read.at.strides[axis], read.shape.dims[axis] - 1);
    for (const Digit *digit = digits.items; digit < digits.items + digits.count; digit++)
        if (digit->greatest >= digit->base)
            return false;
    *composed = view;
    return true;
}
