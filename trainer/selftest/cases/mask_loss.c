/* Cases of the loss against masks. */
#include "trainer/selftest/cases.h"

/* n clips of d frames of c pixels. */
static const Size mask_sizes[] = {{.n = 2, .d = 2, .c = 35},
                                  {.n = 1, .d = 3, .c = 64},
                                  {.n = 1, .d = 1, .c = 1},
                                  {.n = 1, .d = 2, .c = 1301},
                                  {0}};

static double content_truth(Random *random, const Size *size)
{
    (void)size;
    static const double truths[] = {MASK_IGNORED, MASK_OBJECT, MASK_OBJECT, MASK_BACKGROUND, MASK_BACKGROUND};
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
const Case mask_loss_cases[] = {
    {CALL_MASK_LOSS, mask_sizes, .choices = 3, .choose = choose_kept, .operands = {
        [MASK_LOSS_LOGITS] = {AS_F32, "ndc", content_logit},
        [MASK_LOSS_TRUTH] = {AS_U8, "ndc", content_truth},
        [MASK_LOSS_LOSS] = {AS_F32, "nd"},
        [MASK_LOSS_SLOPE] = {AS_F32, "ndc", .optional = true},
        [MASK_LOSS_OVERLAP] = {AS_F32, "n"}}},
    {0},
};
/* clang-format on */
