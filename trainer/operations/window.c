/* Sliding windows: the shape of what they give, and how they are written. */
#include "trainer/operations/operations.h"

void window_fail(Network *network)
{
    network_fail(network, STATUS_BAD_INPUT, "the input of %s is smaller than its window; raise data.size",
                 network->layers.items[network->layer].name);
}

Shape window_result(const Node *node, Shape x, const Window *window)
{
    Shape shape = x;
    int spatial = shape.rank - FIRST_SPATIAL_AXIS;
    if (spatial != 2 && spatial != SPATIAL_AXES) {
        node_fail(node, "%s is neither images nor volumes", shape_text(shape).text);
        return shape;
    }
    for (int axis = FIRST_SPATIAL_AXIS, at = SPATIAL_AXES - spatial; axis < shape.rank; axis++, at++) {
        int64_t room = shape.dims[axis] + 2 * (int64_t)window->padding[at] - window->kernel[at];
        if (room < 0)
            window_fail(node->network);
        shape.dims[axis] = room < 0 ? 1 : room / window->stride[at] + 1;
    }
    return shape;
}

static void describe_sides(const int sides[SPATIAL_AXES], int rank, Text *text)
{
    if (rank == FIRST_SPATIAL_AXIS + SPATIAL_AXES && (sides[0] != sides[1] || sides[1] != sides[2]))
        text_add(text, "%dx%dx%d", sides[0], sides[1], sides[2]);
    else if (sides[1] != sides[2])
        text_add(text, "%dx%d", sides[1], sides[2]);
    else
        text_add(text, "%d", sides[2]);
}

void window_describe(const Window *window, int rank, Text *text)
{
    describe_sides(window->kernel, rank, text);
    text_add(text, ", stride ");
    describe_sides(window->stride, rank, text);
}
