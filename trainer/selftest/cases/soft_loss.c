/* Cases of the cross-entropy against soft targets. */
#include "trainer/selftest/cases.h"

/* n samples of c classes. */
static const Size sizes[] = {{.n = 7, .c = 5},    {.n = 16, .c = 64},  {.n = 1, .c = 2},
                             {.n = 3, .c = 1003}, {.n = 301, .c = 17}, {0}};

/* The second bit spreads the logits until a plain exp overflows. */
enum { CHOICE_SMOOTH = 1, CHOICE_SPREAD = 2, CHOICES = 4 };

static void reference(const Call *call, double *const v[])
{
    int64_t classes = tensor_channels(&call->operands[SOFT_LOSS_LOGITS]);
    double smoothing = call->params.loss.label_smoothing;
    for (int64_t n = 0; n < tensor_rows(&call->operands[SOFT_LOSS_LOGITS]); n++) {
        const double *logits = v[SOFT_LOSS_LOGITS] + n * classes;
        const double *targets = v[SOFT_LOSS_TARGETS] + n * classes;
        double total = 0;
        int64_t best = 0;
        for (int64_t k = 0; k < classes; k++) {
            total += exp(logits[k]);
            best = logits[k] > logits[best] ? k : best;
        }
        if (v[SOFT_LOSS_HITS])
            v[SOFT_LOSS_HITS][n] = targets[best];
        double mass = 0;
        for (int64_t k = 0; k < classes; k++) {
            double weight = v[SOFT_LOSS_WEIGHTS] ? v[SOFT_LOSS_WEIGHTS][k] : 1;
            double target = weight * ((1 - smoothing) * targets[k] + smoothing / (double)classes);
            mass += target;
            v[SOFT_LOSS_LOSS][n] -= target * log(exp(logits[k]) / total);
            if (v[SOFT_LOSS_SLOPE])
                v[SOFT_LOSS_SLOPE][n * classes + k] = -target;
        }
        for (int64_t k = 0; v[SOFT_LOSS_SLOPE] && k < classes; k++)
            v[SOFT_LOSS_SLOPE][n * classes + k] += mass * exp(logits[k]) / total;
    }
}

static bool choose(Call *call, const Size *size, int choice)
{
    (void)size;
    call->params.loss.label_smoothing = choice & CHOICE_SMOOTH ? 0.2F : 0;
    return true;
}

/* Each row is shared between two classes, as by mixup. */
static void arrange(const Call *call, Random *random, int choice)
{
    const Tensor *logits = &call->operands[SOFT_LOSS_LOGITS];
    int64_t classes = tensor_channels(logits);
    for (int64_t n = 0; n < tensor_rows(logits); n++) {
        int64_t first = (int64_t)random_below(random, (uint64_t)classes);
        double share = random_uniform(random, 0.1, 0.9);
        for (int64_t k = 0; k < classes; k++)
            element_set(&call->operands[SOFT_LOSS_TARGETS], n * classes + (first + k) % classes,
                        k == 0 ? share : (k == 1) * (1 - share));
    }
    for (int64_t i = 0; choice & CHOICE_SPREAD && i < tensor_count(logits); i++)
        element_set(logits, i, 12 * element_get(logits, i));
}

/* clang-format off */
const Case soft_loss_cases[] = {
    {CALL_SOFT_LOSS, sizes, .reference = reference, .choices = CHOICES, .choose = choose, .arrange = arrange,
     .operands = {
        [SOFT_LOSS_LOGITS] = {AS_F32, "nc", content_grid},
        [SOFT_LOSS_TARGETS] = {AS_F32, "nc"},
        [SOFT_LOSS_LOSS] = {AS_F32, "n"},
        [SOFT_LOSS_SLOPE] = {AS_F32, "nc", .optional = true},
        [SOFT_LOSS_HITS] = {AS_F32, "n", .optional = true, .against = AGAINST_NOTHING},
        [SOFT_LOSS_WEIGHTS] = {AS_F32, "c", content_positive, .optional = true}}},
    {0},
};
/* clang-format on */
