/* Cases of the losses of labels, and of CenterNet's. */
#include "trainer/selftest/cases.h"

/* n samples of c classes. */
static const Size logit_sizes[] = {
    {.n = 7, .c = 5},    {.n = 16, .c = 64},  {.n = 1, .c = 1},  {.n = 1, .c = 2},
    {.n = 3, .c = 1003}, {.n = 301, .c = 17}, {.n = 40, .c = 1}, {0},
};

/* Bit 0 of a choice is the loss's own; bit 1 spreads the logits until a plain exp overflows. */
enum { CHOICE_OWN = 1, CHOICE_SPREAD = 2, LOSS_CHOICES = 4 };

static double content_label(Random *random, const Size *size)
{
    return random_below(random, 8) == 0 ? -1 : (double)random_below(random, (uint64_t)size->c);
}

static double content_target(Random *random, const Size *size)
{
    (void)size;
    static const double targets[] = {-1, 1, 1, 0.25, 0, 0, 0, 0};
    return targets[random_below(random, COUNT_OF(targets))];
}

static void spread(const Tensor *logits, int choice)
{
    for (int64_t i = 0; choice & CHOICE_SPREAD && i < tensor_count(logits); i++)
        element_set(logits, i, 12 * element_get(logits, i));
}

static bool choose_smoothing(Call *call, const Size *size, int choice)
{
    (void)size;
    call->params.loss.label_smoothing = choice & CHOICE_OWN ? 0.2F : 0;
    return true;
}

/* Half of the labels get the greatest logit there is, which others may tie. */
static void arrange_hits(const Call *call, Random *random, int choice)
{
    const Tensor *logits = &call->operands[SOFTMAX_LOSS_LOGITS];
    for (int64_t row = 0; row < tensor_rows(logits); row++) {
        int64_t label = (int64_t)element_get(&call->operands[SOFTMAX_LOSS_LABELS], row);
        if (label >= 0 && random_below(random, 2))
            element_set(logits, row * tensor_channels(logits) + label, 8);
    }
    spread(logits, choice);
}

/* Either the first row is all positive, or, rarely, nothing is. */
static void arrange_two_way(const Call *call, Random *random, int choice)
{
    (void)random;
    const Tensor *targets = &call->operands[TWO_WAY_LOSS_TARGETS];
    bool no_positive = choice == LOSS_CHOICES;
    for (int64_t i = 0; no_positive && i < tensor_count(targets); i++)
        element_set(targets, i, 0);
    for (int64_t i = 0; choice & CHOICE_OWN && i < tensor_channels(targets); i++)
        element_set(targets, i, 1);
    spread(&call->operands[TWO_WAY_LOSS_LOGITS], choice);
}

static double content_heat(Random *random, const Size *size)
{
    return random_below(random, 2) ? random_uniform(random, 0, 1) : content_target(random, size);
}

static bool choose_centre(Call *call, const Size *size, int choice)
{
    bool usual = choice & CHOICE_OWN;
    call->params.centre = (CentreParams){.heat_channels = (size->c + 1) / 2,
                                         .alpha = usual ? 2 : 3,
                                         .beta = usual ? 4 : 8,
                                         .squashes = !usual};
    return true;
}

static void arrange_centre(const Call *call, Random *random, int choice)
{
    spread(&call->operands[CENTRE_LOSS_LOGITS], choice);
    const Tensor *census = &call->operands[CENTRE_LOSS_CENSUS];
    if (tensor_present(census))
        element_set(census, 0, (double)random_below(random, 4));
    /* At a sigmoid that rounds to the target, the sign of the distance is open. */
    const Tensor *targets = &call->operands[CENTRE_LOSS_TARGETS];
    for (int64_t i = 0; call->params.centre.squashes && i < tensor_count(targets); i++)
        if (i % tensor_channels(targets) >= call->params.centre.heat_channels && element_get(targets, i) >= 0)
            element_set(targets, i, 0.3);
}

/* clang-format off */
const Case loss_cases[] = {
    {CALL_SOFTMAX_LOSS, logit_sizes, .choices = LOSS_CHOICES, .choose = choose_smoothing,
     .arrange = arrange_hits, .operands = {
        [SOFTMAX_LOSS_LOGITS] = {AS_F32, "nc", content_grid},
        [SOFTMAX_LOSS_LABELS] = {AS_I32, "n", content_label},
        [SOFTMAX_LOSS_LOSS] = {AS_F32, "n"},
        [SOFTMAX_LOSS_SLOPE] = {AS_F32, "nc", .optional = true},
        [SOFTMAX_LOSS_HITS] = {AS_F32, "n", .optional = true, .against = AGAINST_NOTHING}}},

    {CALL_TWO_WAY_LOSS, logit_sizes, .params.loss = {.positive_temperature = 4, .negative_temperature = 0.5F},
     .choices = LOSS_CHOICES + 1, .arrange = arrange_two_way, .operands = {
        [TWO_WAY_LOSS_LOGITS] = {AS_F32, "nc", content_grid},
        [TWO_WAY_LOSS_TARGETS] = {AS_F32, "nc", content_target},
        [TWO_WAY_LOSS_LOSS] = {AS_F32, "1"},
        [TWO_WAY_LOSS_SLOPE] = {AS_F32, "nc", .optional = true}}},

    {CALL_CENTRE_LOSS, logit_sizes, .choices = LOSS_CHOICES, .choose = choose_centre, .arrange = arrange_centre,
     .operands = {
        [CENTRE_LOSS_LOGITS] = {AS_F32, "nc", content_grid},
        [CENTRE_LOSS_TARGETS] = {AS_F32, "nc", content_heat},
        [CENTRE_LOSS_LOSS] = {AS_F32, "nc"},
        [CENTRE_LOSS_SLOPE] = {AS_F32, "nc", .optional = true},
        [CENTRE_LOSS_CENSUS] = {AS_F32, "2", content_positive, .optional = true}}},
    {0},
};
/* clang-format on */
