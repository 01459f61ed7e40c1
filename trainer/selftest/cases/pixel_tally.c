/* Cases of the tallies over labelled pixels. */
#include "trainer/selftest/cases.h"

/* n pixels of c classes, in d runs. */
static const Size sizes[] = {{.n = 7, .d = 1, .c = 5},      {.n = 128, .d = 2, .c = 16},
                             {.n = 1, .d = 1, .c = 2},      {.n = 65, .d = 2, .c = 255},
                             {.n = 1301, .d = 21, .c = 11}, {0}};

static void reference(const Call *call, double *const v[])
{
    int64_t classes = tensor_channels(&call->operands[TALLY_LOGITS]);
    for (int64_t pixel = 0; pixel < tensor_rows(&call->operands[TALLY_LOGITS]); pixel++) {
        int64_t label = (int64_t)v[TALLY_LABELS][pixel];
        if (label >= classes)
            continue;
        const double *logits = v[TALLY_LOGITS] + pixel * classes;
        double *chances = v[TALLY_CHANCES] + pixel * classes;
        double *tallies = v[TALLY_TALLIES] + pixel / TALLY_RUN * TALLY_KINDS * classes;
        double total = 0;
        int64_t best = 0;
        for (int64_t k = 0; k < classes; k++) {
            total += exp(logits[k]);
            best = logits[k] > logits[best] ? k : best;
        }
        for (int64_t k = 0; k < classes; k++)
            tallies[TALLY_CLAIMED * classes + k] += chances[k] = exp(logits[k]) / total;
        tallies[TALLY_COST * classes + label] -= log(chances[label]);
        tallies[TALLY_FOUND * classes + label] += chances[label];
        tallies[TALLY_PIXELS * classes + label]++;
        tallies[TALLY_HITS * classes + label] += best == label;
    }
}

/* The slope of chance j by logit k is chance j times ((j == k) - chance k). */
static void reference_backward(const Call *call, double *const v[])
{
    int64_t classes = tensor_channels(&call->operands[TALLY_BACKWARD_DX]);
    for (int64_t i = 0; i < tensor_count(&call->operands[TALLY_BACKWARD_DX]); i++) {
        int64_t k = i % classes;
        int64_t label = (int64_t)v[TALLY_BACKWARD_LABELS][i / classes];
        const double *chances = v[TALLY_BACKWARD_CHANCES] + i - k;
        const double *dy = v[TALLY_BACKWARD_DY] + i / classes / TALLY_RUN * TALLY_KINDS * classes;
        for (int64_t j = 0; j < classes; j++) {
            double pull = dy[TALLY_CLAIMED * classes + j] + (j == label) * dy[TALLY_FOUND * classes + j];
            v[TALLY_BACKWARD_DX][i] += pull * chances[j] * ((j == k) - chances[k]) +
                                       (j == label) * dy[TALLY_COST * classes + j] * (chances[k] - (j == k));
        }
    }
}

static double content_label(Random *random, const Size *size)
{
    return random_below(random, 8) ? (double)random_below(random, (uint64_t)size->c) : UINT8_MAX;
}

static double content_logit(Random *random, const Size *size)
{
    return random_below(random, 64) ? content_grid(random, size) : content_extreme(random, size);
}

static double content_chance(Random *random, const Size *size)
{
    return random_uniform(random, 0, 2) / size->c;
}

/* clang-format off */
const Case pixel_tally_cases[] = {
    {CALL_PIXEL_TALLY, sizes, .reference = reference, .operands = {
        [TALLY_LOGITS] = {AS_F32, "nc", content_logit},
        [TALLY_LABELS] = {AS_U8, "n", content_label},
        [TALLY_TALLIES] = {AS_F32, "d5c"},
        [TALLY_CHANCES] = {AS_F32, "nc"}}},

    {CALL_PIXEL_TALLY_BACKWARD, sizes, .reference = reference_backward, .operands = {
        [TALLY_BACKWARD_DY] = {AS_F32, "d5c"},
        [TALLY_BACKWARD_CHANCES] = {AS_F32, "nc", content_chance},
        [TALLY_BACKWARD_LABELS] = {AS_U8, "n", content_label},
        [TALLY_BACKWARD_DX] = {AS_F32, "nc"}}},
    {0},
};
/* clang-format on */
