/* The maximum and the mean over a sliding window. Attribute: `call.pool`. */
#include <math.h>

#include "base/memory.h"
#include "trainer/operations/operations.h"

static void backward_shape(Node *node)
{
    node_yield(node, MAX_POOL_BACKWARD_DX, node->operands[MAX_POOL_BACKWARD_DY]->type, node->shape);
}

static const Operation backward_operation = {"max_pool_gradient", backward_shape,
                                             .call = CALL_MAX_POOL_BACKWARD, .channels_last = true};

static void pool_shape(Node *node)
{
    Value x = node->operands[MAX_POOL_X];
    Shape shape = window_result(node, x->shape, &node->attributes.call.pool);
    node_yield(node, MAX_POOL_Y, x->type, shape);
    node_yield(node, MAX_POOL_ARGMAX, DTYPE_U8, shape);
}

static void pool_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    dx[MAX_POOL_X] =
        APPLY(node->network, &backward_operation, .attributes = node->attributes,
              .operands =
                  {[MAX_POOL_BACKWARD_DY] = dy, [MAX_POOL_BACKWARD_ARGMAX] = node->operands[MAX_POOL_ARGMAX]},
              .shape = node->operands[MAX_POOL_X]->shape);
}

static void describe_pool(const Node *node, Text *text)
{
    text_add(text, " ");
    window_describe(&node->attributes.call.pool, node->operands[MAX_POOL_X]->shape.rank, text);
}

static const Operation pool_operation = {"max_pool",
                                         pool_shape,
                                         pool_gradient,
                                         .call = CALL_MAX_POOL,
                                         .channels_last = true,
                                         .optional = OPERAND_BIT(MAX_POOL_ARGMAX),
                                         .describe = describe_pool};

Value window_maximum(Value x, Window window)
{
    return APPLY(network_of(x), &pool_operation, .operands = {[MAX_POOL_X] = x},
                 .attributes.call.pool = window);
}

/* ---- PyTorch's pools, by those of general operations ---- */

/* The places that the pool needs after the end of an axis and its padding, for a last window to hang over. */
static int64_t overhang(Shape shape, int axis, const Pool *pool)
{
    int side = window_side(shape.rank, axis);
    int64_t stride = pool->window.stride[side];
    int64_t padding = pool->window.padding[side];
    int64_t room = shape.dims[axis] + 2 * padding - pool->window.kernel[side];
    int64_t last_start = divide_up(room, stride) * stride;
    return pool->rounds_up && last_start < shape.dims[axis] + padding ? last_start - room : 0;
}

static Value lengthened(Value x, const Pool *pool, double padding)
{
    for (int axis = FIRST_SPATIAL_AXIS; axis < x->shape.rank; axis++)
        x = pad(x, axis, 0, x->shape.dims[axis] + overhang(x->shape, axis, pool), padding);
    return x;
}

Value pool_maximum(Value x, Pool pool)
{
    /* A place within the window is kept in a byte, so a large one is taken an axis at a time. */
    enum { MOST_TAPS = 256 };
    const Window *whole = &pool.window;
    x = lengthened(x, &pool, -INFINITY);
    if (whole->kernel[0] * whole->kernel[1] * whole->kernel[2] <= MOST_TAPS)
        return window_maximum(x, *whole);
    for (int side = 0; side < SPATIAL_AXES; side++) {
        Window line = {.kernel = {1, 1, 1}, .stride = {1, 1, 1}};
        line.kernel[side] = whole->kernel[side];
        line.stride[side] = whole->stride[side];
        line.padding[side] = whole->padding[side];
        if (line.kernel[side] > MOST_TAPS)
            network_fail(network_of(x), STATUS_BAD_INPUT, "a pool's window can be %d long at most",
                         MOST_TAPS);
        x = window_maximum(x, line);
    }
    return x;
}

/* Of windows that lie side by side over the whole of x; NULL if they do not. */
static Value tile_means(Value x, const Window *window)
{
    Shape tiles = x->shape;
    Shape means = x->shape;
    Shape result = x->shape;
    for (int axis = x->shape.rank - 1; axis >= FIRST_SPATIAL_AXIS; axis--) {
        int side = window_side(x->shape.rank, axis);
        int length = window->kernel[side];
        if (window->stride[side] != length || window->padding[side] > 0 || tiles.dims[axis] % length != 0)
            return NULL;
        result.dims[axis] /= length;
        tiles = shape_split(tiles, axis, length);
        means = shape_resize(shape_split(means, axis, length), axis + 1, 1);
    }
    return reshape(sum_to(reshape(x, tiles), means, (double)shape_count(means) / (double)shape_count(tiles)),
                   result);
}

static Value window_sums(Value x, const Window *window)
{
    Shape filters = shape_resize(shape_resize(x->shape, 0, value_channels(x)), 1, 1);
    for (int axis = FIRST_SPATIAL_AXIS; axis < filters.rank; axis++)
        filters.dims[axis] = window->kernel[window_side(filters.rank, axis)];
    Value ones = filled(network_of(x), filters, 1);
    return convolve(x, ones, NULL, (ConvParams){*window, .groups = (int)value_channels(x)});
}

Value pool_mean(Value x, Pool pool, bool counts_padding)
{
    Value means = tile_means(x, &pool.window);
    if (means)
        return means;
    Value sums = window_sums(lengthened(x, &pool, 0), &pool.window);

    Shape counted = shape_resize(shape_resize(x->shape, 0, 1), 1, 1);
    Shape overhangs = counted;
    for (int axis = FIRST_SPATIAL_AXIS; axis < counted.rank; axis++) {
        int *padding = &pool.window.padding[window_side(counted.rank, axis)];
        overhangs.dims[axis] = overhang(x->shape, axis, &pool);
        counted.dims[axis] += counts_padding ? 2 * *padding : 0;
        *padding = counts_padding ? 0 : *padding;
    }
    Value ones = filled(network_of(x), counted, 1);
    for (int axis = FIRST_SPATIAL_AXIS; axis < counted.rank; axis++)
        ones = pad(ones, axis, 0, counted.dims[axis] + overhangs.dims[axis], 0);
    return binary(ELEMENT_DIV, sums, window_sums(ones, &pool.window));
}
