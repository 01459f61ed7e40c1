/* Builds expressions, from views and formulas or from other expressions. */
#include "trainer/program/draft.h"

Draft draft_begin(void)
{
    return (Draft){.instruction.kind = CALL_EXPRESSION};
}

/* Any term will do for a draft that is to be thrown away. */
static int overflow(Draft *draft)
{
    draft->overflowed = true;
    return 0;
}

int draft_read(Draft *draft, View from)
{
    if (!from.buffer) {
        ExpressionStep constant = {.element = STEP_CONSTANT, .constant = from.constant};
        memset(constant.arguments, NO_TERM, sizeof constant.arguments);
        return draft_step(draft, constant);
    }
    View *inputs = draft->instruction.operands + EXPRESSION_INPUT;
    for (int i = 0; i < EXPRESSION_INPUTS; i++) {
        if (!view_present(&inputs[i]))
            inputs[i] = from;
        if (views_equal(inputs[i], from))
            return i;
    }
    return overflow(draft);
}

static bool steps_equal(const ExpressionStep *a, const ExpressionStep *b)
{
    return a->element == b->element && a->formula == b->formula &&
           memcmp(a->arguments, b->arguments, sizeof a->arguments) == 0 &&
           float_bits(a->constant) == float_bits(b->constant);
}

int draft_step(Draft *draft, ExpressionStep step)
{
    ExpressionParams *params = &draft->instruction.params.expression;
    if (step.element == ELEMENT_COPY && step.formula == FORMULA_Y)
        return step.arguments[ARGUMENT_A];
    for (int i = 0; i < EXPRESSION_STEPS; i++) {
        if (i == params->step_count)
            params->steps[params->step_count++] = step;
        if (steps_equal(&params->steps[i], &step))
            return EXPRESSION_INPUTS + i;
    }
    return overflow(draft);
}

/* Gives the term to the first absent operand from `first` to `last`. */
static void hand_out(Draft *draft, int term, View to, int first, int last)
{
    for (int i = first; i <= last; i++) {
        if (!view_present(&draft->instruction.operands[i])) {
            draft->instruction.operands[i] = to;
            draft->instruction.params.expression.results[i - EXPRESSION_OUTPUT] = (uint8_t)term;
            return;
        }
    }
    overflow(draft);
}

void draft_store(Draft *draft, int term, View to)
{
    hand_out(draft, term, to, EXPRESSION_OUTPUT, EXPRESSION_SUM - 1);
}

void draft_sum(Draft *draft, int term, View to, float scale, bool accumulate)
{
    hand_out(draft, term, to, EXPRESSION_SUM, EXPRESSION_SUM);
    draft->instruction.params.expression.scale = scale;
    draft->instruction.params.expression.accumulate = accumulate;
}

/* ---- From other expressions ---- */

Graft graft_begin(Draft *draft, const Instruction *from)
{
    Graft graft = {.draft = draft, .from = from};
    memset(graft.terms, NO_TERM, sizeof graft.terms);
    return graft;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than an expression has steps */
int graft_term(Graft *graft, int term)
{
    if (graft->terms[term] != NO_TERM)
        return graft->terms[term];
    if (term < EXPRESSION_INPUTS)
        return graft->terms[term] = (uint8_t)draft_read(graft->draft, graft->from->operands[term]);
    ExpressionStep step = graft->from->params.expression.steps[term - EXPRESSION_INPUTS];
    for (Argument argument = 0; argument < ARGUMENT_COUNT; argument++)
        if (step.arguments[argument] != NO_TERM)
            step.arguments[argument] = (uint8_t)graft_term(graft, step.arguments[argument]);
    return graft->terms[term] = (uint8_t)draft_step(graft->draft, step);
}

int graft_value(Graft *graft, int operand)
{
    return graft_term(graft, graft->from->params.expression.results[operand - EXPRESSION_OUTPUT]);
}

void graft_result(Graft *graft, int operand)
{
    const ExpressionParams *params = &graft->from->params.expression;
    View to = graft->from->operands[operand];
    if (operand == EXPRESSION_SUM)
        draft_sum(graft->draft, graft_value(graft, operand), to, params->scale, params->accumulate);
    else
        draft_store(graft->draft, graft_value(graft, operand), to);
}

/* ---- Assignments ---- */

static const ExpressionStep ADD_INPUTS = {ELEMENT_ADD, FORMULA_Y, {0, 1, NO_TERM, NO_TERM}, 0};

void program_assign(Program *program, View from, View to, bool adds)
{
    Draft draft = draft_begin();
    int term = draft_read(&draft, from);
    if (adds) {
        ExpressionStep addition = ADD_INPUTS;
        addition.arguments[ARGUMENT_A] = (uint8_t)term;
        addition.arguments[ARGUMENT_B] = (uint8_t)draft_read(&draft, to);
        term = draft_step(&draft, addition);
    }
    draft_store(&draft, term, to);
    program_append(program, &draft.instruction);
}

bool instruction_is_assignment(const Instruction *instruction, Assignment *assignment)
{
    const View *operands = instruction->operands;
    const ExpressionParams *params = &instruction->params.expression;
    if (instruction->kind != CALL_EXPRESSION || !view_present(&operands[EXPRESSION_OUTPUT]) ||
        view_present(&operands[EXPRESSION_OUTPUT + 1]) || view_present(&operands[EXPRESSION_SUM]))
        return false;
    *assignment =
        (Assignment){operands[EXPRESSION_INPUT], operands[EXPRESSION_OUTPUT], params->step_count > 0};
    return params->step_count == 0 || (params->step_count == 1 && steps_equal(params->steps, &ADD_INPUTS) &&
                                       views_equal(operands[EXPRESSION_INPUT + 1], assignment->to));
}
