/* Cases of the optimizer's step, and of the collectives before it on a single rank. */
#include "trainer/selftest/cases.h"

_Static_assert(CONTROL_COUNT == 7 && GROUP_TERMS == 3, "the axes below spell this out");

static const Size flat_sizes[] = {{.c = 67}, {.c = 1024}, {.c = 1}, {.c = 4099}, {.c = 150001}, {0}};
static const Size one_size[] = {{.c = 1}, {0}};

/* clang-format off */
#define CHUNKS(count) {.n = (count), .c = (count) * OPTIMIZER_CHUNK, .k = OPTIMIZER_MAX_GROUPS}
/* clang-format on */
static const Size arena_sizes[] = {CHUNKS(3), CHUNKS(37), CHUNKS(1), CHUNKS(1031), {0}};

static void arrange_flawed_gradient(const Call *call, Random *random, int choice)
{
    const Tensor *x = &call->operands[SUM_SQUARES_X];
    if (choice)
        element_set(x, (int64_t)random_below(random, (uint64_t)tensor_count(x)),
                    choice == 1 ? NAN : -INFINITY);
}

typedef struct {
    double squares;
    double loss;
    double updates;
    double loss_scale;
    double streak;
    float clip_norm;
    int interval;
} Situation;

/* clang-format off */
static const Situation situations[] = {
    /* squares     loss  updates  scale  streak  clip  interval */
    {       9,        2,       0,     1,      0,    0,        0},
    {       9,        2,       6,     1,      0,    5,        0}, /* below the clipping norm */
    {       9,        2,       6,     1,      0, 0.5F,        0}, /* above it */
    {       0,        2,  100000,     1,      0,    1,        0},
    {     4e8,        2,       3,  1024,      0,    1,        0},
    {     4e8,        2,       3,  1024,      2,    1,        4},
    {     4e8,        2,       3,  1024,      3,    1,        4}, /* the scale doubles */
    {INFINITY,        2,       3,  1024,      3,    1,        4},
    {     NAN,        2,       3,  1024,      1,    0,        4},
    {       9,      NAN,       3,     1,      0,    0,        0},
    {       9, INFINITY,       3,  1024,      2,    0,        4},
};
/* clang-format on */

static bool choose_situation(Call *call, const Size *size, int choice)
{
    (void)size;
    call->params.optimizer = (OptimizerParams){.kind = OPTIMIZER_ADAM,
                                               .betas = {0.9, 0.999},
                                               .clip_norm = situations[choice].clip_norm,
                                               .loss_scale_interval = situations[choice].interval};
    return true;
}

static void arrange_situation(const Call *call, Random *random, int choice)
{
    (void)random;
    const Situation *situation = &situations[choice];
    element_set(&call->operands[STEP_CONTROL_SQUARES], 0, situation->squares);
    element_set(&call->operands[STEP_CONTROL_LOSS], 0, situation->loss);
    element_set(&call->operands[STEP_CONTROL_UPDATES], 0, situation->updates);
    element_set(&call->operands[STEP_CONTROL_LOSS_SCALE], 0, situation->loss_scale);
    element_set(&call->operands[STEP_CONTROL_STREAK], 0, situation->streak);
    element_set(&call->operands[STEP_CONTROL_HEAD_ONLY], 0, choice % 2);
    if (tensor_present(&call->operands[STEP_CONTROL_HEAD_UPDATES]))
        element_set(&call->operands[STEP_CONTROL_HEAD_UPDATES], 0, fmin(situation->updates, 3));
}

/* A skipped step has no use for its factors, nor a constant loss scale for its streak. */
static bool control_unspecified(const Call *expected, int operand, int64_t index)
{
    if (operand == STEP_CONTROL_STREAK)
        return expected->params.optimizer.loss_scale_interval == 0;
    return operand == STEP_CONTROL_CONTROL && index > CONTROL_GRADIENT_NORM &&
           element_get(&expected->operands[STEP_CONTROL_CONTROL], CONTROL_SKIP) != 0;
}

/* Epsilon and the decays are large, so that leaving one out shows. */
static const OptimizerParams optimizers[] = {
    {.kind = OPTIMIZER_SGD},
    {.kind = OPTIMIZER_SGD, .momentum = 0.9F},
    {.kind = OPTIMIZER_SGD, .momentum = 0.8F, .nesterov = true},
    {.kind = OPTIMIZER_ADAM, .betas = {0.9, 0.999}, .epsilon = 0.05F},
    {.kind = OPTIMIZER_ADAMW, .betas = {0.8, 0.99}, .epsilon = 0.05F},
};
/* Each optimizer is chosen this often, and the last time its step is skipped. */
enum { OPTIMIZERS = COUNT_OF(optimizers), OPTIMIZER_TURNS = 4 };

static double content_group(Random *random, const Size *size)
{
    return (double)random_below(random, (uint64_t)size->k);
}

static bool choose_optimizer(Call *call, const Size *size, int choice)
{
    (void)size;
    OptimizerParams *params = &call->params.optimizer;
    *params = optimizers[choice % OPTIMIZERS];
    params->ema_decay = 0.75F;
    if (params->kind == OPTIMIZER_SGD)
        call->operands[OPTIMIZE_SLOT_2] = (Tensor){0};
    if (params->kind == OPTIMIZER_SGD && params->momentum == 0)
        call->operands[OPTIMIZE_SLOT_1] = (Tensor){0};
    return true;
}

static void arrange_control(const Call *call, Random *random, int choice)
{
    const Tensor *terms = &call->operands[OPTIMIZE_TERMS];
    for (int64_t group = 0; group < tensor_rows(terms); group++) {
        element_set(terms, group * GROUP_TERMS + GROUP_DECAY, 0.02 * (double)(group % 16));
        element_set(terms, group * GROUP_TERMS + GROUP_LATE, (double)random_below(random, 2));
    }
    bool skip = choice / OPTIMIZERS == OPTIMIZER_TURNS - 1;
    element_set(&call->operands[OPTIMIZE_CONTROL], CONTROL_SKIP, skip);
    if (skip)
        element_set(&call->operands[OPTIMIZE_GRADIENTS], 0, NAN);
}

static bool choose_background(Call *call, const Size *size, int choice)
{
    (void)size;
    call->params.collective.background = choice;
    return true;
}

/* clang-format off */
const Case update_cases[] = {
    {CALL_SUM_SQUARES, flat_sizes, .operands = {
        [SUM_SQUARES_X] = {AS_F32, "c"},
        [SUM_SQUARES_Y] = {AS_F32, "1", .against = AGAINST_ITSELF}}},
    {CALL_SUM_SQUARES, small_sizes, .choices = 3, .arrange = arrange_flawed_gradient, .operands = {
        [SUM_SQUARES_X] = {AS_F32, "ndhwc"},
        [SUM_SQUARES_Y] = {AS_F32, "1", .against = AGAINST_ITSELF}}},

    {CALL_STEP_CONTROL, one_size, .choices = COUNT_OF(situations), .choose = choose_situation,
     .arrange = arrange_situation, .unspecified = control_unspecified, .operands = {
        [STEP_CONTROL_SQUARES] = {AS_F32, "1"},
        [STEP_CONTROL_LOSS] = {AS_F32, "1"},
        [STEP_CONTROL_UPDATES] = {AS_I64, ""},
        [STEP_CONTROL_LOSS_SCALE] = {AS_F32, "", .against = AGAINST_NOTHING},
        [STEP_CONTROL_STREAK] = {AS_I64, ""},
        [STEP_CONTROL_CONTROL] = {AS_F32, "7", .against = AGAINST_ITSELF},
        [STEP_CONTROL_HEAD_ONLY] = {AS_F32, "1"},
        [STEP_CONTROL_HEAD_UPDATES] = {AS_I64, "", .optional = true}}},

    {CALL_OPTIMIZE, arena_sizes, .choices = OPTIMIZERS * OPTIMIZER_TURNS, .choose = choose_optimizer,
     .arrange = arrange_control, .operands = {
        [OPTIMIZE_GRADIENTS] = {AS_F32, "c"},
        [OPTIMIZE_GROUPS] = {AS_U8, "n", content_group},
        [OPTIMIZE_TERMS] = {AS_F32, "k3", content_positive},
        [OPTIMIZE_CONTROL] = {AS_F32, "7", content_positive},
        [OPTIMIZE_WEIGHTS] = {AS_F32, "c"},
        [OPTIMIZE_SLOT_1] = {AS_F32, "c"},
        [OPTIMIZE_SLOT_2] = {AS_F32, "c", content_positive},
        [OPTIMIZE_EMA] = {AS_F32, "c", .optional = true}}},

    {CALL_ALL_REDUCE, flat_sizes, .choices = 2, .choose = choose_background, .operands = {
        [ALL_REDUCE_X] = {AS_F32, "c", .against = AGAINST_NOTHING}}},
    {CALL_ALL_GATHER, flat_sizes, .choices = 2, .choose = choose_background, .operands = {
        [ALL_GATHER_X] = {AS_T, "c"},
        [ALL_GATHER_Y] = {AS_T, "1c", .against = AGAINST_NOTHING}}},
    {CALL_BROADCAST, flat_sizes, .choices = 2, .choose = choose_background, .operands = {
        [BROADCAST_X] = {AS_U8, "c", content_byte}}},
    {.kind = CALL_COLLECTIVE_WAIT, .sizes = one_size},
    {0},
};
/* clang-format on */
