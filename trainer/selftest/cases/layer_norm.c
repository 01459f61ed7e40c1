/* Cases of layer norm. */
#include "trainer/selftest/cases.h"

static const Size sizes[] = {
    {.n = 5, .c = 19},   {.n = 11, .c = 32},   {.n = 1, .c = 3},
    {.n = 3, .c = 1031}, {.n = 1003, .c = 36}, {.n = 9, .c = 768},
    {.n = 70, .c = 96},  {.n = 10, .c = 1000}, {0},
};

/* The mean is far enough from 0 to show a variance that is taken from the sum of squares. */
static double content_shifted(Random *random, const Size *size)
{
    return 16 + content_smooth(random, size);
}

static void forward(const Call *call, double *const v[])
{
    int64_t width = tensor_channels(&call->operands[LAYER_NORM_X]);
    const Tensor *sum = &call->operands[LAYER_NORM_SUM];
    for (int64_t i = 0; v[LAYER_NORM_SUM] && i < tensor_count(sum); i++)
        v[LAYER_NORM_SUM][i] = element_rounded(v[LAYER_NORM_X][i] + v[LAYER_NORM_ADDEND][i], sum->type);
    for (int64_t row = 0; row < tensor_rows(&call->operands[LAYER_NORM_X]); row++) {
        const double *x = v[v[LAYER_NORM_SUM] ? LAYER_NORM_SUM : LAYER_NORM_X] + row * width;
        double mean = 0;
        double variance = 0;
        for (int64_t i = 0; i < width; i++)
            mean += x[i] / (double)width;
        for (int64_t i = 0; i < width; i++)
            variance += (x[i] - mean) * (x[i] - mean) / (double)width;
        double deviation = sqrt(variance + call->params.layer_norm.epsilon);
        for (int64_t i = 0; i < width; i++)
            v[LAYER_NORM_Y][row * width + i] =
                (x[i] - mean) / deviation * (v[LAYER_NORM_GAMMA] ? v[LAYER_NORM_GAMMA][i] : 1) +
                (v[LAYER_NORM_BETA] ? v[LAYER_NORM_BETA][i] : 0);
        if (v[LAYER_NORM_STATISTICS]) {
            v[LAYER_NORM_STATISTICS][row * ROW_STATISTICS + ROW_MEAN] = mean;
            v[LAYER_NORM_STATISTICS][row * ROW_STATISTICS + ROW_INVERSE_STD] = 1 / deviation;
        }
    }
}

static void backward(const Call *call, double *const v[])
{
    int64_t width = tensor_channels(&call->operands[LAYER_NORM_BACKWARD_X]);
    const double *gamma = v[LAYER_NORM_BACKWARD_GAMMA];
    for (int64_t row = 0; row < tensor_rows(&call->operands[LAYER_NORM_BACKWARD_X]); row++) {
        const double *x = v[LAYER_NORM_BACKWARD_X] + row * width;
        const double *dy = v[LAYER_NORM_BACKWARD_DY] + row * width;
        double mean = v[LAYER_NORM_BACKWARD_STATISTICS][row * ROW_STATISTICS + ROW_MEAN];
        double inverse = v[LAYER_NORM_BACKWARD_STATISTICS][row * ROW_STATISTICS + ROW_INVERSE_STD];
        double by_mean = 0;
        double by_inverse = 0;
        for (int64_t i = 0; i < width; i++) {
            by_mean -= dy[i] * (gamma ? gamma[i] : 1) * inverse;
            by_inverse += dy[i] * (gamma ? gamma[i] : 1) * (x[i] - mean);
            if (v[LAYER_NORM_BACKWARD_DGAMMA])
                v[LAYER_NORM_BACKWARD_DGAMMA][i] += dy[i] * (x[i] - mean) * inverse;
            if (v[LAYER_NORM_BACKWARD_DBETA])
                v[LAYER_NORM_BACKWARD_DBETA][i] += dy[i];
        }
        for (int64_t i = 0; v[LAYER_NORM_BACKWARD_DX] && i < width; i++)
            v[LAYER_NORM_BACKWARD_DX][row * width + i] =
                dy[i] * (gamma ? gamma[i] : 1) * inverse +
                (by_mean - by_inverse * pow(inverse, 3) * (x[i] - mean)) / (double)width +
                (v[LAYER_NORM_BACKWARD_ADDEND] ? v[LAYER_NORM_BACKWARD_ADDEND][row * width + i] : 0);
    }
}

static bool choose_sum(Call *call, const Size *size, int choice)
{
    (void)size, (void)choice;
    call->operands[LAYER_NORM_SUM].type = call->operands[LAYER_NORM_X].type;
    return true;
}

static bool choose_addend(Call *call, const Size *size, int choice)
{
    (void)size, (void)choice;
    Tensor *operands = call->operands;
    operands[LAYER_NORM_BACKWARD_ADDEND].type = operands[LAYER_NORM_BACKWARD_DX].type =
        operands[LAYER_NORM_BACKWARD_X].type;
    return true;
}

static bool choose_backward(Call *call, const Size *size, int choice)
{
    (void)size;
    call->params.layer_norm.accumulate = choice;
    const Tensor *dx = &call->operands[LAYER_NORM_BACKWARD_DX];
    return !tensor_present(dx) || dx->type == call->operands[LAYER_NORM_BACKWARD_X].type;
}

/* clang-format off */
const Case layer_norm_cases[] = {
    {CALL_LAYER_NORM, sizes, .reference = forward, .params.layer_norm.epsilon = 0.01F, .operands = {
        [LAYER_NORM_X] = {AS_T_OR_F32, "nc", content_shifted},
        [LAYER_NORM_GAMMA] = {AS_F32, "c", .optional = true},
        [LAYER_NORM_BETA] = {AS_F32, "c", .optional = true},
        [LAYER_NORM_Y] = {AS_T_OR_F32, "nc"},
        [LAYER_NORM_STATISTICS] = {AS_F32, "n2", .optional = true, .against = AGAINST_ITSELF}}},

    {CALL_LAYER_NORM_BACKWARD, sizes, .reference = backward, .choices = 2, .choose = choose_backward, .operands = {
        [LAYER_NORM_BACKWARD_DY] = {AS_T_OR_F32, "nc"},
        [LAYER_NORM_BACKWARD_X] = {AS_T_OR_F32, "nc"},
        [LAYER_NORM_BACKWARD_GAMMA] = {AS_F32, "c", .optional = true},
        [LAYER_NORM_BACKWARD_STATISTICS] = {AS_F32, "n2", content_positive},
        [LAYER_NORM_BACKWARD_DX] = {AS_T_OR_F32, "nc", .optional = true},
        [LAYER_NORM_BACKWARD_DGAMMA] = {AS_F32, "c", content_grid, .optional = true},
        [LAYER_NORM_BACKWARD_DBETA] = {AS_F32, "c", content_grid, .optional = true}}},

    {CALL_LAYER_NORM, sizes, .params.layer_norm.epsilon = 0.01F, .choose = choose_sum, .operands = {
        [LAYER_NORM_X] = {AS_T_OR_F32, "nc", content_grid},
        [LAYER_NORM_GAMMA] = {AS_F32, "c"},
        [LAYER_NORM_Y] = {AS_T, "nc"},
        [LAYER_NORM_ADDEND] = {AS_T_OR_F32, "nc"},
        [LAYER_NORM_SUM] = {AS_T, "nc"}}},

    {CALL_LAYER_NORM_BACKWARD, sizes, .choose = choose_addend, .rounds_midway = true, .operands = {
        [LAYER_NORM_BACKWARD_DY] = {AS_T, "nc"},
        [LAYER_NORM_BACKWARD_X] = {AS_T_OR_F32, "nc"},
        [LAYER_NORM_BACKWARD_STATISTICS] = {AS_F32, "n2", content_positive},
        [LAYER_NORM_BACKWARD_DX] = {AS_T, "nc"},
        [LAYER_NORM_BACKWARD_ADDEND] = {AS_T, "nc"}}},
    {0},
};
/* clang-format on */
