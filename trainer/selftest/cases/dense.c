/* Cases of what networks that answer for every pixel need: resizing, and the loss against masks. */
#include "trainer/selftest/cases.h"

/* The window's kernel holds the size after resizing. */
static const Size resize_sizes[] = {
    {.n = 2, .d = 2, .h = 3, .w = 4, .c = 19, .window.kernel = {3, 7, 9}},
    {.n = 2, .h = 3, .w = 5, .c = 32, .window.kernel = {1, 6, 10}},
    {.n = 1, .d = 1, .h = 1, .w = 1, .c = 8, .window.kernel = {2, 3, 2}},
    {.n = 2, .d = 3, .h = 5, .w = 6, .c = 1, .window.kernel = {3, 20, 24}},
    {.n = 1, .h = 11, .w = 17, .c = 3, .window.kernel = {1, 4, 5}},
    {.n = 3, .h = 9, .w = 14, .c = 40, .window.kernel = {1, 13, 27}},
    {0},
};

static bool choose_interpolation(Call *call, const Size *size, int choice)
{
    (void)size;
    call->params.interpolation = (Interpolation)choice;
    return true;
}

/* n clips of d frames of c pixels. */
static const Size mask_sizes[] = {{.n = 2, .d = 2, .c = 35},
                                  {.n = 1, .d = 3, .c = 64},
                                  {.n = 1, .d = 1, .c = 1},
                                  {.n = 1, .d = 2, .c = 1301},
                                  {0}};

static double content_truth(Random *random, const Size *size)
{
    (void)size;
    static const double truths[] = {MASK_IGNORED, MASK_OBJECT, MASK_OBJECT, 0, 0};
    return truths[random_below(random, COUNT_OF(truths))];
}

/* All pixels, a quarter of them, or so many that some ignored ones are among them. */
static bool choose_kept(Call *call, const Size *size, int choice)
{
    static const double parts[] = {1, 0.25, 0.9};
    call->params.kept_pixels = (int)ceil(parts[choice] * size->c);
    return true;
}

static double content_logit(Random *random, const Size *size)
{
    return random_below(random, 16) ? content_grid(random, size) : content_extreme(random, size);
}

/* clang-format off */
const Case dense_cases[] = {
    {OP_RESIZE, resize_sizes, .choices = 2, .choose = choose_interpolation, .operands = {
        [RESIZE_FROM] = {AS_T, "ndhwc"},
        [RESIZE_TO] = {AS_T, "ntrsc"}}},

    {OP_RESIZE_BACKWARD, resize_sizes, .choices = 2, .choose = choose_interpolation, .operands = {
        [RESIZE_FROM] = {AS_T, "ntrsc"},
        [RESIZE_TO] = {AS_T, "ndhwc"}}},

    {OP_MASK_LOSS, mask_sizes, .choices = 3, .choose = choose_kept, .operands = {
        [MASK_LOSS_LOGITS] = {AS_F32, "ndc", content_logit},
        [MASK_LOSS_TRUTH] = {AS_U8, "ndc", content_truth},
        [MASK_LOSS_LOSS] = {AS_F32, "nd"},
        [MASK_LOSS_SLOPE] = {AS_F32, "ndc", .optional = true},
        [MASK_LOSS_OVERLAP] = {AS_F32, "n"}}},
    {0},
};
/* clang-format on */
