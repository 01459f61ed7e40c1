/* Cases of moving averages and queues. */
#include "trainer/selftest/cases.h"

/* n rows, and a queue of h. */
static const Size embedding_sizes[] = {
    {.n = 3, .h = 7, .c = 19},
    {.n = 8, .h = 8, .c = 32},
    {.n = 1, .h = 2, .c = 2},
    {.n = 300, .h = 410, .c = 128},
    {0},
};

static double content_update(Random *random, const Size *size)
{
    return 1 + content_count(random, size);
}

static void arrange_skip(const Call *call, Random *random, int choice)
{
    (void)random;
    element_set(&call->operands[call->kind == CALL_AVERAGE ? AVERAGE_SKIP : ENQUEUE_SKIP], 0, choice);
}

/* clang-format off */
const Case history_cases[] = {
    {CALL_AVERAGE, embedding_sizes, .params.value = 0.75F, .choices = 2, .arrange = arrange_skip, .operands = {
        [AVERAGE_X] = {AS_F32, "nc"},
        [AVERAGE_SKIP] = {AS_F32, "1"},
        [AVERAGE_Y] = {AS_F32, "nc"}}},

    {CALL_ENQUEUE, embedding_sizes, .choices = 2, .arrange = arrange_skip, .operands = {
        [ENQUEUE_X] = {AS_T_OR_F32, "nc"},
        [ENQUEUE_UPDATES] = {AS_I64, "", content_update},
        [ENQUEUE_SKIP] = {AS_F32, "1"},
        [ENQUEUE_QUEUE] = {AS_T_OR_F32, "hc", .against = AGAINST_NOTHING}}},
    {0},
};
/* clang-format on */
