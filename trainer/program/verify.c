/* Checks what every pass must leave true of a program. */
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/program/program.h"

/* These give NULL if nothing is wrong. */

static const char *expression_fault(const Instruction *instruction, int operand)
{
    const View *view = &instruction->operands[operand];
    bool is_input = operand < EXPRESSION_OUTPUT;
    if (!dtype_is_real(view->type) && !(is_input && view->type == DTYPE_U8))
        return "holds integers, which cannot be rearranged or computed with";
    if (!is_input && operand != EXPRESSION_SUM && !shape_equal(view_distinct(*view), view->shape))
        return "has one place for several points";
    for (int other = 0; other < operand; other++)
        if (view_present(&instruction->operands[other]) &&
            !shape_equal(instruction->operands[other].shape, view->shape))
            return "has another shape than the rest";
    return NULL;
}

static const char *operand_fault(const Instruction *instruction, int operand, const bool *written)
{
    const View *view = &instruction->operands[operand];
    const Buffer *buffer = view->buffer;
    if (!buffer)
        return "has no memory";
    if ((size_t)(view->at.offset + view_span(*view)) * dtype_bytes(view->type) > buffer->bytes)
        return "reaches beyond its buffer";
    if (instruction_reads(instruction, operand) && buffer->region == REGION_ARENA && !written[buffer->number])
        return "is read before it is written";
    if (instruction->kind == CALL_EXPRESSION)
        return expression_fault(instruction, operand);
    if (call_is_attention(instruction->kind))
        return view->shape.dims[3] == 1 || view->at.strides[3] == 1 ? NULL : "has gaps within a row";
    return view_is_dense(*view) && buffer->offset % TENSOR_ALIGNMENT == 0 ? NULL : "is not dense and aligned";
}

static Status verify_instruction(const Program *program, const Instruction *instruction, bool *written)
{
    const char *layer = program->layers.items[instruction->layer].name;
    if (instruction->previous && instruction->previous->part > instruction->part)
        return FAIL(STATUS_FAILED, "%s in %s belongs to an earlier part", call_name(instruction->kind),
                    layer);
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        const char *fault =
            view_present(&instruction->operands[i]) ? operand_fault(instruction, i, written) : NULL;
        if (fault)
            return FAIL(STATUS_FAILED, "%s of %s in %s %s", call_operand_name(instruction->kind, i),
                        call_name(instruction->kind), layer, fault);
    }
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        if (instruction_writes(instruction, i))
            written[instruction->operands[i].buffer->number] = true;
    return STATUS_OK;
}

Status program_verify(const Program *program)
{
    bool *written = memory_new(program->buffer_count, sizeof *written);
    written[program->inputs->number] = true;
    Status status = STATUS_OK;
    for (const Instruction *next = program->first; next && status == STATUS_OK; next = next->next)
        status = verify_instruction(program, next, written);
    free(written);
    return status;
}
