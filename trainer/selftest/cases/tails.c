/* Cases of the convolutions whose methods finish their results themselves, with all that may follow them. */
#include "trainer/selftest/cases.h"

/* clang-format off */
static const Size sizes[] = {
    /* n  d   h   w    c    k  groups */
    {  2, 0,  3,  2,   5,   7,  1, WINDOW_2D(1, 1, 0)},
    {  1, 0,  3,  5,   8,  24,  1, WINDOW_2D(1, 1, 0)},
    {  1, 0,  9, 15, 136, 200,  1, WINDOW_2D(1, 1, 0)}, /* several tiles each way */
    {  1, 0,  2,  3, 264,  16,  1, WINDOW_2D(1, 1, 0)}, /* and more depth than is loaded at once */
    {  3, 0, 13, 14,  16,   8,  1, WINDOW_2D(1, 1, 0)},
    {  2, 0,  9, 16,  34,  34, 34, WINDOW_2D(7, 1, 3)},
    {  3, 0,  2,  3,   6,   6,  6, WINDOW_2D(7, 1, 3)},
    {  2, 0,  7,  8,  10,  10, 10, WINDOW_2D(5, 1, 2)},
    {  9, 0,  4, 15,  66,  66, 66, WINDOW_2D(3, 1, 1)},
    {0},
};
/* clang-format on */

static bool choose(Call *call, const Size *size, int choice)
{
    bool sums = call->kind == CALL_CONV_BACKWARD_WEIGHTS;
    call->params.conv =
        (ConvParams){size->window, size->groups, sums ? ACTIVATION_NONE : (Activation)choice, sums && choice};
    if (call->kind == CALL_CONV_BACKWARD_DATA && choice == ACTIVATION_NONE)
        call->operands[CONV_BACKWARD_DATA_ACTIVATED] = (Tensor){0};
    return true;
}

static void arrange_slope(const Call *call, Random *random, int choice)
{
    (void)random;
    arrange_activated(&call->operands[CONV_BACKWARD_DATA_ACTIVATED], (Activation)choice);
}

/* clang-format off */
const Case tails_cases[] = {
    {CALL_CONV, sizes, .choices = ACTIVATION_RELU + 1, .choose = choose, .rounds_midway = true, .operands = {
        [CONV_X] = {AS_T, "ndhwc"},
        [CONV_W] = {AS_WEIGHTS, "ktrsg"},
        [CONV_BIAS] = {AS_F32, "k"},
        [CONV_RESIDUAL] = {AS_T, "nopqk", content_grid, .optional = true},
        [CONV_Y] = {AS_T, "nopqk"}}},

    {CALL_CONV_BACKWARD_DATA, sizes, .choices = ACTIVATION_SILU, .choose = choose, .arrange = arrange_slope,
     .rounds_midway = true, .operands = {
        [CONV_BACKWARD_DATA_DY] = {AS_T, "nopqk"},
        [CONV_BACKWARD_DATA_W] = {AS_WEIGHTS, "ktrsg"},
        [CONV_BACKWARD_DATA_BIAS] = {AS_F32, "c", .optional = true},
        [CONV_BACKWARD_DATA_DX] = {AS_T, "ndhwc"},
        [CONV_BACKWARD_DATA_RESIDUAL] = {AS_T, "ndhwc", content_grid, .optional = true},
        [CONV_BACKWARD_DATA_ACTIVATED] = {AS_T, "ndhwc", content_grid}}},

    {CALL_CONV_BACKWARD_WEIGHTS, sizes, .choices = 2, .choose = choose, .tolerance = 5e-5, .operands = {
        [CONV_BACKWARD_WEIGHTS_X] = {AS_T, "ndhwc"},
        [CONV_BACKWARD_WEIGHTS_DY] = {AS_T, "nopqk"},
        [CONV_BACKWARD_WEIGHTS_DW] = {AS_F32, "ktrsg", content_grid},
        [CONV_BACKWARD_WEIGHTS_DBIAS] = {AS_F32, "k", content_grid}}},
    {0},
};
/* clang-format on */
