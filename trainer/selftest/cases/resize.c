/* Cases of resizing. */
#include "trainer/selftest/cases.h"

/* The window's kernel holds the size after resizing. */
static const Size resize_sizes[] = {
    {.n = 2, .d = 2, .h = 3, .w = 4, .c = 19, .window.kernel = {3, 7, 9}},
    {.n = 2, .h = 3, .w = 5, .c = 32, .window.kernel = {1, 6, 10}},
    {.n = 1, .d = 1, .h = 1, .w = 1, .c = 8, .window.kernel = {2, 3, 2}},
    {.n = 2, .d = 3, .h = 5, .w = 6, .c = 1, .window.kernel = {3, 20, 24}},
    {.n = 1, .h = 11, .w = 17, .c = 3, .window.kernel = {1, 4, 5}},
    {.n = 3, .h = 9, .w = 14, .c = 40, .window.kernel = {1, 13, 27}},
    /* Beside an edge, a column reaches furthest. */
    {.n = 1, .h = 3, .w = 4, .c = 2, .window.kernel = {1, 48, 64}},
    {0},
};

static bool choose_interpolation(Call *call, const Size *size, int choice)
{
    (void)size;
    call->params.interpolation = (Interpolation)choice;
    return true;
}

/* clang-format off */
const Case resize_cases[] = {
    {CALL_RESIZE, resize_sizes, .choices = 2, .choose = choose_interpolation, .operands = {
        [RESIZE_FROM] = {AS_T, "ndhwc"},
        [RESIZE_TO] = {AS_T, "ntrsc"}}},

    {CALL_RESIZE_BACKWARD, resize_sizes, .choices = 2, .choose = choose_interpolation, .operands = {
        [RESIZE_FROM] = {AS_T, "ntrsc"},
        [RESIZE_TO] = {AS_T, "ndhwc"}}},
    {0},
};
/* clang-format on */
