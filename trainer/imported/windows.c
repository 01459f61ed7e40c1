/* The steps that work along the spatial axes of images or volumes. */
#include "trainer/imported/assembly.h"

/* So that a window's arithmetic fits an int. */
enum { LONGEST_WINDOW = 1 << 10, LONGEST_SIDE = 1 << 24 };

static bool is_spatial(const Assembly *self, Value x)
{
    int axes = x->shape.rank - FIRST_SPATIAL_AXIS;
    bool fits = (axes == 2 || axes == SPATIAL_AXES) && value_channels(x) <= LONGEST_SIDE;
    for (int axis = FIRST_SPATIAL_AXIS; axis < x->shape.rank; axis++)
        fits &= x->shape.dims[axis] <= LONGEST_SIDE;
    if (!fits)
        assembly_fail(self, "%s is neither images nor volumes", shape_text(x->shape).text);
    return fits;
}

/* By depth, height and width. An axis that the first input lacks gets `least`. */
static void read_sides(const Assembly *self, const char *key, int least, int most, int sides[SPATIAL_AXES])
{
    Shape list = read_integers(self, key, least, most);
    if (is_spatial(self, self->inputs[0]) && list.rank != self->inputs[0]->shape.rank - FIRST_SPATIAL_AXIS)
        assembly_fail(self, "\"%s\" needs a number for each spatial axis", key);
    for (int side = 0, at = list.rank - SPATIAL_AXES; side < SPATIAL_AXES; side++, at++)
        sides[side] = at < 0 ? least : (int)list.dims[at];
}

static Window read_movement(const Assembly *self)
{
    Window window = {.kernel = {1, 1, 1}};
    read_sides(self, "stride", 1, LONGEST_WINDOW, window.stride);
    read_sides(self, "padding", 0, LONGEST_WINDOW, window.padding);
    return window;
}

/* ---- Convolutions ---- */

static ConvParams read_convolution(const Assembly *self)
{
    Shape filters = self->inputs[1]->shape;
    ConvParams params = {read_movement(self), .groups = (int)read_integer(self, "groups", 1, LONGEST_SIDE)};
    bool fits = is_spatial(self, self->inputs[1]) && filters.rank == self->inputs[0]->shape.rank;
    for (int axis = FIRST_SPATIAL_AXIS; axis < filters.rank && fits; axis++) {
        params.window.kernel[window_side(filters.rank, axis)] = (int)filters.dims[axis];
        fits = filters.dims[axis] <= LONGEST_WINDOW;
    }
    if (!fits)
        assembly_fail(self, "%s are no filters for its input", shape_text(filters).text);
    return params;
}

Value step_conv(Assembly *self)
{
    ConvParams params = read_convolution(self);
    int dilation[SPATIAL_AXES];
    read_sides(self, "dilation", 1, LONGEST_WINDOW, dilation);
    if (assembly_failed(self))
        return NULL;
    Value x = step_factor(self, self->inputs[0], self->inputs[1]);
    return convolve_dilated(x, self->inputs[1], step_bias(self->inputs[2]), params, dilation);
}

Value step_conv_transposed(Assembly *self)
{
    Value x = self->inputs[0];
    Value filters = self->inputs[1];
    ConvParams params = read_convolution(self);
    int extra[SPATIAL_AXES];
    read_sides(self, "extra", 0, LONGEST_WINDOW, extra);
    if (assembly_failed(self))
        return NULL;
    const Window *window = &params.window;
    Shape grown = shape_resize(x->shape, 1, value_channels(filters) * params.groups);
    for (int axis = FIRST_SPATIAL_AXIS; axis < grown.rank; axis++) {
        int side = window_side(grown.rank, axis);
        grown.dims[axis] = (grown.dims[axis] - 1) * window->stride[side] + window->kernel[side] -
                           2 * (int64_t)window->padding[side] + extra[side];
        if (grown.dims[axis] < 1)
            window_fail(self->network);
    }
    if (assembly_failed(self))
        return NULL;
    x = step_factor(self, x, filters);
    return convolve_transposed(x, filters, step_bias(self->inputs[2]), params, grown);
}

/* ---- Pools ---- */

static Pool read_pool(const Assembly *self)
{
    Pool pool = {read_movement(self), read_flag(self, "rounds_up")};
    read_sides(self, "kernel", 1, LONGEST_WINDOW, pool.window.kernel);
    for (int side = 0; side < SPATIAL_AXES; side++)
        if (2 * pool.window.padding[side] > pool.window.kernel[side])
            assembly_fail(self, "its padding is over half its window");
    return pool;
}

Value step_max_pool(Assembly *self)
{
    Pool pool = read_pool(self);
    return assembly_failed(self) ? NULL : pool_maximum(self->inputs[0], pool);
}

Value step_average_pool(Assembly *self)
{
    Pool pool = read_pool(self);
    bool counts_padding = read_flag(self, "counts_padding");
    if (assembly_failed(self))
        return NULL;
    Value y = pool_mean(self->inputs[0], pool, counts_padding);
    return self->width == WIDTH_NARROW ? narrow(y) : y;
}

/* ---- Resizing ---- */

Value step_resize(Assembly *self)
{
    static const char *const FILTERS[] = {
        [RESAMPLE_NEAREST] = "nearest", [RESAMPLE_NEAREST_CENTRE] = "nearest-exact",
        [RESAMPLE_LINEAR] = "linear",   [RESAMPLE_CUBIC] = "cubic",
        [RESAMPLE_AREA] = "area",       NULL};
    ResamplingParams params = {.filter = (ResamplingFilter)read_choice(self, "filter", FILTERS)};
    params.corners = read_flag(self, "corners");
    params.antialias = read_flag(self, "antialias");
    int size[SPATIAL_AXES];
    read_sides(self, "size", 1, LONGEST_SIDE, size);
    if (assembly_failed(self))
        return NULL;

    Shape like = self->inputs[0]->shape;
    ResamplingParams by_axis[SHAPE_MAX_RANK];
    for (int axis = FIRST_SPATIAL_AXIS; axis < like.rank; axis++) {
        const json_t *given =
            json_array_get(json_object_get(self->step, "factors"), (size_t)axis - FIRST_SPATIAL_AXIS);
        double factor = json_number_value(given);
        like.dims[axis] = size[window_side(like.rank, axis)];
        by_axis[axis] = params;
        by_axis[axis].factor = factor * LONGEST_SIDE >= 1 && factor <= LONGEST_SIDE ? (float)factor : 0;
    }
    Value y = resample(self->inputs[0], like, by_axis);
    return self->width == WIDTH_NARROW ? narrow(y) : y;
}
