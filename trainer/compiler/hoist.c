/* What depends on the state alone is computed once for a pass of inference, and kept. */
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/compiler/passes.h"

static bool is_constant(const Instruction *instruction, const bool *constant)
{
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        const Buffer *buffer = instruction->operands[i].buffer;
        if (instruction_reads(instruction, i) && buffer->region != REGION_STATE && !constant[buffer->number])
            return false;
        if (instruction_writes(instruction, i) && buffer->writers > 1)
            return false;
    }
    return true;
}

void pass_hoist(Program *program, const CompileOptions *options)
{
    (void)options;
    if (program->trains)
        return;
    bool *constant = memory_new(program->buffer_count, sizeof *constant);
    Instruction *last_hoisted = NULL;
    for (Instruction *instruction = program->first, *next = NULL; instruction; instruction = next) {
        next = instruction->next;
        bool hoisted = is_constant(instruction, constant);
        for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
            Buffer *buffer = instruction->operands[i].buffer;
            if (!buffer)
                continue;
            constant[buffer->number] |= hoisted;
            buffer->kept |= constant[buffer->number] && !hoisted;
        }
        if (hoisted) {
            instruction->part = PROGRAM_PREPARE;
            program_move(program, instruction, last_hoisted);
            last_hoisted = instruction;
        }
    }
    free(constant);
}
