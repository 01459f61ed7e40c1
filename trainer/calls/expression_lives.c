/* Finds the last reader of each term, and deals out slots in one pass over the terms. */
#include "trainer/calls/expression_lives.h"

#include "trainer/calls/elements.h"

/* NO_TERM if it has no such argument. */
static int argument_of(const ExpressionParams *params, int term, Argument argument)
{
    if (term < EXPRESSION_INPUTS)
        return NO_TERM;
    const ExpressionStep *step = &params->steps[term - EXPRESSION_INPUTS];
    return step->element == STEP_CONSTANT ? NO_TERM : step->arguments[argument];
}

static void find_last_readers(const Call *call, uint8_t last_readers[EXPRESSION_TERMS])
{
    const ExpressionParams *params = &call->params.expression;
    for (int output = EXPRESSION_OUTPUT; output < EXPRESSION_OPERANDS; output++)
        if (tensor_present(&call->operands[output]))
            last_readers[params->results[output - EXPRESSION_OUTPUT]] = READ_AT_END;
    for (int term = EXPRESSION_TERMS - 1; term >= 0; term--) {
        for (Argument i = 0; last_readers[term] != NEVER_READ && i < ARGUMENT_COUNT; i++) {
            int argument = argument_of(params, term, i);
            if (argument != NO_TERM && last_readers[argument] == NEVER_READ)
                last_readers[argument] = term;
        }
    }
}

TermLives expression_lives(const Call *call, uint32_t lasting)
{
    TermLives lives = {0};
    find_last_readers(call, lives.last_readers);
    uint32_t vacant = 0;
    for (int term = 0; term < EXPRESSION_TERMS; term++) {
        if (lives.last_readers[term] == NEVER_READ)
            continue;
        for (int earlier = 0; term >= EXPRESSION_INPUTS && earlier < term; earlier++)
            if (lives.last_readers[earlier] == term && !(lasting >> earlier & 1))
                vacant |= 1U << lives.slots[earlier];
        lives.slots[term] = vacant && !(lasting >> term & 1) ? __builtin_ctz(vacant) : lives.slot_count++;
        vacant &= ~(1U << lives.slots[term]);
    }
    return lives;
}
