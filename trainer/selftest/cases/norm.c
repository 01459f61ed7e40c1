/* Cases of batch normalisation. */
#include "trainer/selftest/cases.h"

_Static_assert(MOMENT_ROWS == 3 && COEFFICIENT_ROWS == 5 && SUM_ROWS == 2, "the axes below spell these out");

/* k ranks. */
static const Size statistics_sizes[] = {
    {.k = 1, .c = 19}, {.k = 3, .c = 32}, {.k = 1, .c = 1}, {.k = 2, .c = 1031}, {.k = 8, .c = 5}, {0},
};

/* Subtracting the squared mean from the mean square would keep hardly a digit of this variance. */
static double content_far_from_zero(Random *random, const Size *size)
{
    return 1000 + 4 * content_smooth(random, size);
}

/* Quarters from -2 to 2, so that grid values stay exact and often fall within ReLU6's slope. */
static double content_coefficient(Random *random, const Size *size)
{
    return round(content_grid(random, size)) / 4;
}

static void fill_row(const Tensor *table, int64_t row, double value)
{
    for (int64_t channel = 0; channel < tensor_channels(table); channel++)
        element_set(table, row * tensor_channels(table) + channel, value);
}

/* Ranks hold different numbers of rows. */
static void arrange_counts(const Call *call, Random *random, int choice)
{
    (void)choice;
    const Tensor *moments = &call->operands[NORM_COEFFICIENTS_MOMENTS];
    for (int64_t rank = 0; tensor_present(moments) && rank < moments->shape.dims[0]; rank++)
        fill_row(moments, rank * MOMENT_ROWS + MOMENT_COUNT, 2 + (double)random_below(random, 9));
}

static bool choose_norm(Call *call, const Size *size, int choice)
{
    (void)size;
    call->params.norm.activation = (Activation)(choice % ACTIVATIONS);
    return true;
}

static bool choose_sums(Call *call, const Size *size, int choice)
{
    choose_norm(call, size, choice);
    call->params.norm.accumulate = choice >= ACTIVATIONS;
    return call->params.norm.activation != ACTIVATION_SILU || !tensor_present(&call->operands[NORM_SUMS_Y]);
}

static void arrange_sums(const Call *call, Random *random, int choice)
{
    (void)random;
    (void)choice;
    arrange_activated(&call->operands[NORM_SUMS_Y], call->params.norm.activation);
}

/* With the batch's statistics, and with stored ones. */
static void arrange_inverse_count(const Call *call, Random *random, int choice)
{
    (void)random;
    fill_row(&call->operands[NORM_BACKWARD_COEFFICIENTS], COEFFICIENT_INVERSE_COUNT,
             choice < ACTIVATIONS ? 1.0 / 12 : 0);
}

/* k filters of depth c. */
static const Size filter_sizes[] = {{.k = 19, .c = 5}, {.k = 32, .c = 64}, {.k = 3, .c = 75}, {0}};

enum { FOLDED_ROWS = 12 };

/* As if the input's columns had a variance of 1 and nothing in common. */
static void arrange_products(const Call *call, Random *random, int choice)
{
    (void)random, (void)choice;
    const Tensor *w = &call->operands[FOLD_NORM_W];
    int64_t depth = tensor_channels(w);
    for (int64_t first = 0; first < tensor_count(w); first += depth) {
        double mean = 0;
        for (int64_t k = 0; k < depth; k++)
            mean += element_get(w, first + k) * element_get(&call->operands[FOLD_NORM_SUMS], k) / FOLDED_ROWS;
        for (int64_t k = 0; k < depth; k++)
            element_set(&call->operands[FOLD_NORM_PRODUCTS], first + k,
                        FOLDED_ROWS * element_get(w, first + k) +
                            mean * element_get(&call->operands[FOLD_NORM_SUMS], k));
    }
}

/* clang-format off */
#define LAYER(first, axis)                                                             \
    [(first) + LAYER_GAMMA] = {AS_F32, axis},                                          \
    [(first) + LAYER_BETA] = {AS_F32, axis},                                           \
    [(first) + LAYER_RUNNING_MEAN] = {AS_F32, axis},                                   \
    [(first) + LAYER_RUNNING_VAR] = {AS_F32, axis, content_positive},                  \
    [(first) + LAYER_BATCHES] = {AS_I64, "", content_count, .optional = true},         \
    [(first) + LAYER_COEFFICIENTS] = {AS_F32, "5" axis, .against = AGAINST_ROW}
#define LAYER_PARAMS {.epsilon = 1e-2F, .momentum = 0.3F}

const Case norm_cases[] = {
    {CALL_NORM_MOMENTS, activation_sizes, .operands = {
        [NORM_MOMENTS_X] = {AS_T, "ndhwc", content_positive},
        [NORM_MOMENTS_MOMENTS] = {AS_F32, "3c", .against = AGAINST_ROW}}},
    /* Rounding a running mean near 1000 to fp32 alone moves the deviations by 1e-5 of their size. */
    {CALL_NORM_MOMENTS, activation_sizes, .tolerance = 2e-4, .operands = {
        [NORM_MOMENTS_X] = {AS_T, "ndhwc", content_far_from_zero},
        [NORM_MOMENTS_MOMENTS] = {AS_F32, "3c", .against = AGAINST_ROW}}},

    {CALL_NORM_MOMENTS, small_sizes, .params.norm = LAYER_PARAMS, .operands = {
        [NORM_MOMENTS_X] = {AS_T, "ndhwc", content_positive},
        [NORM_MOMENTS_MOMENTS] = {AS_F32, "3c", .against = AGAINST_ROW},
        LAYER(NORM_MOMENTS_LAYER, "c")}},

    {CALL_NORM_COEFFICIENTS, statistics_sizes, .params.norm = LAYER_PARAMS, .arrange = arrange_counts, .operands = {
        [NORM_COEFFICIENTS_MOMENTS] = {AS_F32, "k3c", content_positive, .optional = true},
        LAYER(NORM_COEFFICIENTS_GAMMA, "c")}},

    {CALL_FOLD_NORM, filter_sizes, .params.fold_norm = {LAYER_PARAMS, FOLDED_ROWS}, .arrange = arrange_products,
     .rounds_midway = true, .operands = {
        [FOLD_NORM_W] = {AS_F32, "kc"},
        [FOLD_NORM_PRODUCTS] = {AS_F32, "kc"},
        [FOLD_NORM_SUMS] = {AS_F32, "c", content_grid},
        [FOLD_NORM_FOLDED] = {AS_T, "kc"},
        [FOLD_NORM_SHIFT] = {AS_F32, "k"},
        LAYER(FOLD_NORM_LAYER, "k")}},

    {CALL_FOLD_NORM_BACKWARD, filter_sizes, .params.fold_norm.rows = FOLDED_ROWS, .operands = {
        [FOLD_BACKWARD_W] = {AS_F32, "kc"},
        [FOLD_BACKWARD_PRODUCTS] = {AS_F32, "kc"},
        [FOLD_BACKWARD_SUMS] = {AS_F32, "c"},
        [FOLD_BACKWARD_COEFFICIENTS] = {AS_F32, "5k", content_positive},
        [FOLD_BACKWARD_DFOLDED] = {AS_F32, "kc"},
        [FOLD_BACKWARD_DSHIFT] = {AS_F32, "k"},
        [FOLD_BACKWARD_DW] = {AS_F32, "kc"},
        [FOLD_BACKWARD_DGAMMA] = {AS_F32, "k"},
        [FOLD_BACKWARD_DBETA] = {AS_F32, "k"},
        [FOLD_BACKWARD_CORRECTIONS] = {AS_T, "kc"},
        [FOLD_BACKWARD_OFFSETS] = {AS_F32, "1k"}}},

    {CALL_NORM_APPLY, activation_sizes, .choices = ACTIVATIONS, .choose = choose_norm, .operands = {
        [NORM_APPLY_X] = {AS_T, "ndhwc", content_some_nan},
        [NORM_APPLY_COEFFICIENTS] = {AS_F32, "5c"},
        [NORM_APPLY_RESIDUAL] = {AS_T, "ndhwc", .optional = true},
        [NORM_APPLY_Y] = {AS_T, "ndhwc"}}},

    {CALL_NORM_BACKWARD_SUMS, activation_sizes, .choices = 2 * ACTIVATIONS, .choose = choose_sums,
     .arrange = arrange_sums, .rounds_midway = true, .operands = {
        [NORM_SUMS_DY] = {AS_T, "ndhwc", content_positive},
        [NORM_SUMS_DY2] = {AS_T, "ndhwc", .optional = true},
        [NORM_SUMS_X] = {AS_T, "ndhwc", content_grid},
        [NORM_SUMS_Y] = {AS_T, "ndhwc", content_grid, .optional = true},
        [NORM_SUMS_COEFFICIENTS] = {AS_F32, "5c", content_coefficient},
        [NORM_SUMS_SUMS] = {AS_F32, "2c", .against = AGAINST_ROW},
        [NORM_SUMS_DGAMMA] = {AS_F32, "c", content_grid, .optional = true},
        [NORM_SUMS_DBETA] = {AS_F32, "c", content_grid, .optional = true},
        [NORM_SUMS_DZ] = {AS_T, "ndhwc", .optional = true}}},

    {CALL_NORM_BACKWARD_APPLY, activation_sizes, .choices = 2 * ACTIVATIONS, .choose = choose_norm,
     .arrange = arrange_inverse_count, .operands = {
        [NORM_BACKWARD_DY] = {AS_T, "ndhwc"},
        [NORM_BACKWARD_X] = {AS_T, "ndhwc", content_grid},
        [NORM_BACKWARD_COEFFICIENTS] = {AS_F32, "5c", content_coefficient},
        [NORM_BACKWARD_SUMS] = {AS_F32, "2c"},
        [NORM_BACKWARD_DX] = {AS_T, "ndhwc"}}},

    {0},
};
/* clang-format on */
