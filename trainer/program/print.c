/* Prints a program: each call, and under it its operands and an expression's steps.
 *
 *     expression
 *         read   t0           #12 bf16[8, 96, 7, 7] by [4704, 1, 672, 96]
 *         t6 = SILU(t0)
 *         write  t6           #13 bf16[8, 96, 7, 7] by [4704, 1, 672, 96] at arena+4096 */
#include "trainer/program/program.h"

static void print_view(const Program *program, View view, Text *text)
{
    static const char *const regions[REGION_COUNT] = {"arena", "state", "step"};
    const Buffer *buffer = view.buffer;
    text_add(text, "#%zu", buffer->number);
    if (view.at.offset > 0)
        text_add(text, "+%lld", (long long)view.at.offset);
    text_add(text, " %s%s", dtype_name(view.type), shape_text(view.shape).text);
    if (!view_is_dense(view)) {
        Shape strides = view.shape;
        memcpy(strides.dims, view.at.strides, sizeof strides.dims);
        text_add(text, " by %s", shape_text(strides).text);
    }
    if (buffer->region != REGION_ARENA || program->arena_bytes > 0)
        text_add(text, " at %s+%zu", regions[buffer->region], buffer->offset);
}

static void print_operand(const Program *program, const Instruction *instruction, int operand, Text *text)
{
    static const char *const verbs[] = {
        [ACCESS_READ] = "read", [ACCESS_WRITE] = "write", [ACCESS_UPDATE] = "update"};
    const ExpressionParams *params = &instruction->params.expression;
    bool is_expression = instruction->kind == CALL_EXPRESSION;
    bool is_sum = is_expression && operand == EXPRESSION_SUM;
    text_add(text, "        %-6s ", verbs[instruction->access[operand]]);
    if (!is_expression)
        text_add(text, "%-12s ", call_operand_name(instruction->kind, operand));
    else if (operand < EXPRESSION_OUTPUT)
        text_add(text, "t%-11d ", operand);
    else
        text_add(text, is_sum ? "sum of t%-4d " : "t%-11d ", params->results[operand - EXPRESSION_OUTPUT]);
    print_view(program, instruction->operands[operand], text);
    if (is_sum && params->scale != 1)
        text_add(text, " times %g", (double)params->scale);
    text_add(text, "\n");
}

static void print_step(const ExpressionStep *step, int term, Text *text)
{
    text_add(text, "        t%d = ", term);
    if (step->element == STEP_CONSTANT) {
        text_add(text, "%g\n", (double)step->constant);
        return;
    }
    text_add(text, "%s%s(", element_name(step->element), formula_suffix(step->formula));
    int arguments = 0;
    for (Argument argument = 0; argument < ARGUMENT_COUNT; argument++)
        if (step->arguments[argument] != NO_TERM)
            text_add(text, "%st%d", arguments++ ? ", " : "", step->arguments[argument]);
    text_add(text, ")\n");
}

static void print_instruction(const Program *program, const Instruction *instruction, Text *text)
{
    const ExpressionParams *params = &instruction->params.expression;
    text_add(text, "    %s%s%s\n", call_name(instruction->kind), instruction->joins ? ", after a join" : "",
             instruction->aside ? ", aside" : "");
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        if (instruction->kind == CALL_EXPRESSION && i == EXPRESSION_OUTPUT)
            for (int step = 0; step < params->step_count; step++)
                print_step(&params->steps[step], EXPRESSION_INPUTS + step, text);
        if (view_present(&instruction->operands[i]))
            print_operand(program, instruction, i, text);
    }
}

void program_print(const Program *program, Text *text)
{
    for (const Instruction *instruction = program->first; instruction; instruction = instruction->next) {
        const Instruction *before = instruction->previous;
        if (!before || before->part != instruction->part || before->layer != instruction->layer)
            layer_print_heading(&program->layers.items[instruction->layer], instruction->part, text);
        print_instruction(program, instruction, text);
    }
}
