/* Cases of pooling. */
#include "trainer/calls/window.h"
#include "trainer/selftest/cases.h"

static const Size pool_sizes[] = {
    {.n = 2, .h = 7, .w = 6, .c = 19, .window = WINDOW_2D(3, 2, 1)},
    {.n = 2, .h = 8, .w = 9, .c = 32, .window = WINDOW_2D(3, 2, 1)},
    {.n = 1, .h = 1, .w = 1, .c = 1, .window = WINDOW_2D(3, 2, 1)},
    {.n = 3, .h = 5, .w = 7, .c = 8, .window = WINDOW_2D(2, 2, 0)},  /* a row and a column are left over */
    {.n = 1, .h = 9, .w = 8, .c = 5, .window = WINDOW_2D(13, 1, 6)}, /* places beyond 127 */
    {.n = 3, .h = 23, .w = 21, .c = 40, .window = WINDOW_2D(3, 2, 1)},
    {.n = 2, .d = 3, .h = 6, .w = 7, .c = 16, .window = {{1, 3, 3}, {1, 2, 2}, {0, 1, 1}}},
    {.n = 1, .d = 5, .h = 4, .w = 5, .c = 3, .window = {{3, 2, 3}, {2, 1, 2}, {1, 0, 1}}},
    {0},
};

static bool choose_window(Call *call, const Size *size, int choice)
{
    (void)choice;
    call->params.pool = size->window;
    return true;
}

/* Choice 1 puts one NaN in each channel. Choice 2 leaves nothing for padding to lose against. */
static void arrange_maxima(const Call *call, Random *random, int choice)
{
    const Tensor *x = &call->operands[MAX_POOL_X];
    int64_t channels = tensor_channels(x);
    for (int64_t channel = 0; choice == 1 && channel < channels; channel++)
        element_set(x, (int64_t)random_below(random, (uint64_t)tensor_rows(x)) * channels + channel, NAN);
    for (int64_t i = 0; choice == 2 && i < tensor_count(x); i++)
        if (random_below(random, 8))
            element_set(x, i, -INFINITY);
}

/* Draws places that lie within the input, as the forward pass would give. */
static void arrange_places(const Call *call, Random *random, int choice)
{
    (void)choice;
    const Window *window = &call->params.pool;
    const Tensor *argmax = &call->operands[MAX_POOL_BACKWARD_ARGMAX];
    Volume x = volume_of(call->operands[MAX_POOL_BACKWARD_DX].shape);
    Volume y = volume_of(argmax->shape);
    for (int64_t i = 0; i < tensor_count(argmax); i++) {
        Place out = volume_place(&y, i / y.channels);
        int tap[SPATIAL_AXES];
        for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
            int origin = window_origin(window, axis, out.at[axis]);
            do
                tap[axis] = (int)random_below(random, (uint64_t)window->kernel[axis]);
            while (origin + tap[axis] < 0 || origin + tap[axis] >= x.size[axis]);
        }
        element_set(argmax, i, window_tap(window, tap[AXIS_DEPTH], tap[AXIS_HEIGHT], tap[AXIS_WIDTH]));
    }
}

/* clang-format off */
const Case pool_cases[] = {
    {CALL_MAX_POOL, pool_sizes, .choices = 3, .choose = choose_window, .arrange = arrange_maxima, .operands = {
        [MAX_POOL_X] = {AS_T, "ndhwc", content_grid},
        [MAX_POOL_Y] = {AS_T, "nopqc", .against = AGAINST_NOTHING},
        [MAX_POOL_ARGMAX] = {AS_U8, "nopqc", .optional = true}}},

    {CALL_MAX_POOL_BACKWARD, pool_sizes, .choose = choose_window, .arrange = arrange_places, .operands = {
        [MAX_POOL_BACKWARD_DY] = {AS_T, "nopqc"},
        [MAX_POOL_BACKWARD_ARGMAX] = {AS_U8, "nopqc", content_byte},
        [MAX_POOL_BACKWARD_DX] = {AS_T, "ndhwc"}}},
    {0},
};
/* clang-format on */
