/* The backward pass is one chain, from which the gradients of weights branch off. Each of those runs beside
 * the chain until the next begins, and fills what the chain's short or memory-bound kernels leave idle. */
#include "trainer/compiler/passes.h"

static bool branches_off(const Instruction *instruction)
{
    if (instruction->kind != CALL_CONV_BACKWARD_WEIGHTS && instruction->kind != CALL_MATMUL)
        return false;
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        if (instruction_writes(instruction, i) && instruction->operands[i].buffer->region != REGION_STEP)
            return false;
    return instruction->part == PROGRAM_BACKWARD;
}

/* Buffers of the arena have no place yet, and will get none that would matter here. */
static bool overlap(const Buffer *a, const Buffer *b)
{
    return a == b || (a->region == b->region && a->region != REGION_ARENA &&
                      a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes);
}

static bool must_wait(const Instruction *later, const Instruction *branch)
{
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        for (int k = 0; later->operands[i].buffer && k < CALL_MAX_OPERANDS; k++)
            if (branch->operands[k].buffer &&
                (instruction_writes(later, i) || instruction_writes(branch, k)) &&
                overlap(later->operands[i].buffer, branch->operands[k].buffer))
                return true;
    return call_is_collective(later->kind) || branches_off(later);
}

void pass_aside(Program *program, const CompileOptions *options)
{
    if (!(options->fusions & SCHEME_SECOND_STREAM))
        return;
    for (Instruction *branch = program->first; branch; branch = branch->next) {
        if (!branches_off(branch))
            continue;
        Instruction *end = branch->next;
        while (end && !must_wait(end, branch))
            end = end->next;
        branch->aside = end != branch->next;
        if (branch->aside && end)
            end->joins = true;
    }
}
