/* Cases of the learned density. */
#include "trainer/selftest/cases.h"

/* A mass is a difference of two probabilities, each of which has fp32's error. */
#define MASS_TOLERANCE 5e-5

static const Size latent_sizes[] = {
    {.n = 2, .h = 3, .w = 2, .c = 5},
    {.n = 1, .h = 2, .w = 2, .c = 32},
    {.n = 1, .h = 1, .w = 1, .c = 1},
    {.n = 3, .h = 5, .w = 3, .c = 19},
    {0},
};

/* What softplus makes of a parameter, and what tanh does. */
static double content_matrix(Random *random, const Size *size)
{
    return content_positive(random, size) / 3;
}

static double content_factor(Random *random, const Size *size)
{
    return content_smooth(random, size) / 2;
}

static bool choose_density(Call *call, const Size *size, int choice)
{
    static const int widths[DENSITY_TABLES] = {DENSITY_MATRICES, DENSITY_BIASES, DENSITY_FACTORS};
    (void)choice;
    bool forward = call->kind == CALL_DENSITY_BITS;
    for (int i = 0; i < DENSITY_TABLES; i++) {
        call->operands[(forward ? DENSITY_BITS_MATRICES : DENSITY_BACKWARD_MATRICES) + i].shape =
            SHAPE(size->c, widths[i]);
        if (!forward)
            call->operands[DENSITY_BACKWARD_DMATRICES + i].shape =
                SHAPE(size->n * size->h * size->w, size->c * widths[i]);
    }
    return true;
}

/* clang-format off */
const Case density_cases[] = {
    {CALL_DENSITY_BITS, latent_sizes, .choose = choose_density, .tolerance = MASS_TOLERANCE, .operands = {
        [DENSITY_BITS_Z] = {AS_F32, "nhwc", content_grid},
        [DENSITY_BITS_MATRICES] = {AS_F32, "c", content_matrix},
        [DENSITY_BITS_BIASES] = {AS_F32, "c"},
        [DENSITY_BITS_FACTORS] = {AS_F32, "c", content_factor},
        [DENSITY_BITS_Y] = {AS_F32, "nhwc"}}},

    {CALL_DENSITY_BITS_BACKWARD, latent_sizes, .choose = choose_density, .tolerance = MASS_TOLERANCE, .operands = {
        [DENSITY_BACKWARD_DY] = {AS_F32, "nhwc"},
        [DENSITY_BACKWARD_Z] = {AS_F32, "nhwc", content_grid},
        [DENSITY_BACKWARD_MATRICES] = {AS_F32, "c", content_matrix},
        [DENSITY_BACKWARD_BIASES] = {AS_F32, "c"},
        [DENSITY_BACKWARD_FACTORS] = {AS_F32, "c", content_factor},
        [DENSITY_BACKWARD_DZ] = {AS_F32, "nhwc"},
        [DENSITY_BACKWARD_DMATRICES] = {AS_F32, "c"},
        [DENSITY_BACKWARD_DBIASES] = {AS_F32, "c"},
        [DENSITY_BACKWARD_DFACTORS] = {AS_F32, "c"}}},
    {0},
};
/* clang-format on */
