/* What a program asks of a GPU, as far as that can be told without one. */
#include "trainer/program/program.h"

static bool has(const Instruction *instruction, int operand)
{
    return view_present(&instruction->operands[operand]);
}

/* By the method that takes the fewest. A call of a library counts as one. */
static int launches_of(const Instruction *instruction)
{
    switch (instruction->kind) {
    case CALL_CONV_BACKWARD_WEIGHTS: /* the sums are merged or widened, unless they are cuBLAS's */
        return 1 + (!conv_is_pointwise(&instruction->params.conv) ||
                    has(instruction, CONV_BACKWARD_WEIGHTS_DBIAS));
    case CALL_MATMUL: /* the bias is narrowed */
        return 1 + (has(instruction, MATMUL_BIAS) && instruction->operands[MATMUL_Y].type != DTYPE_F32);
    case CALL_EXPRESSION:
        return 1 + has(instruction, EXPRESSION_SUM);
    case CALL_ATTENTION_BACKWARD:
    case CALL_LAYER_NORM_BACKWARD:
    case CALL_SUM_SQUARES:
        return 2;
    default:
        return 1;
    }
}

/* An operand that the call has twice is read once. */
static int64_t bytes_of(const Instruction *instruction, int operand)
{
    View view = instruction->operands[operand];
    int passes = instruction_reads(instruction, operand) + instruction_writes(instruction, operand);
    for (int i = 0; i < operand; i++)
        if (instruction->access[i] == ACCESS_READ && instruction->access[operand] == ACCESS_READ &&
            instruction->operands[i].buffer == view.buffer &&
            instruction->operands[i].at.offset == view.at.offset)
            return 0;
    return passes * shape_count(view_distinct(view)) * (int64_t)dtype_bytes(view.type);
}

void program_add_cost(const Program *program, Cost *cost)
{
    for (const Instruction *instruction = program->first; instruction; instruction = instruction->next) {
        cost->launches += launches_of(instruction);
        for (int i = 0; i < CALL_MAX_OPERANDS; i++)
            cost->bytes += bytes_of(instruction, i);
    }
}
