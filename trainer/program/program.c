/* The bookkeeping of a program's buffers and instructions. */
#include "trainer/program/program.h"

#include <stdlib.h>

#include "base/memory.h"

Program *program_create(const Variables *variables)
{
    Program *program = memory_new(1, sizeof *program);
    program->variables = variables;
    program->part = PROGRAM_FORWARD;
    program->layers = (Layers){memory_new(1, sizeof(Layer)), 1, 1};
    return program;
}

void program_destroy(Program *program)
{
    if (!program)
        return;
    for (Instruction *instruction = program->first, *next = NULL; instruction; instruction = next) {
        next = instruction->next;
        free(instruction);
    }
    for (Buffer *buffer = program->buffers, *next = NULL; buffer; buffer = next) {
        next = buffer->next;
        free(buffer);
    }
    free(program->layers.items);
    free(program);
}

/* ---- Buffers ---- */

Buffer *buffer_new(Program *program, Region region, size_t offset, size_t bytes)
{
    Buffer *buffer = memory_new(1, sizeof *buffer);
    *buffer = (Buffer){region, offset, bytes, .number = program->buffer_count++, .next = program->buffers};
    return program->buffers = buffer;
}

static View packed_at(Program *program, Region region, size_t offset, DType type, Shape shape, Axes order)
{
    size_t bytes = (size_t)shape_count(shape) * dtype_bytes(type);
    return view_packed(buffer_new(program, region, offset, bytes), type, shape, order);
}

View program_temporary(Program *program, DType type, Shape shape, Axes order)
{
    return packed_at(program, REGION_ARENA, 0, type, shape, order);
}

View program_place(Program *program, Region region, size_t offset, DType type, Shape shape)
{
    return packed_at(program, region, offset, type, shape, axes_in_order(shape.rank));
}

View program_floats(Program *program, Region region, size_t offset, size_t bytes)
{
    return program_place(program, region, offset, DTYPE_F32, SHAPE((int64_t)(bytes / sizeof(float))));
}

static Axes stored_order(const StateTensor *tensor)
{
    return tensor->channels_last ? axes_channels_last(tensor->shape.rank) : axes_in_order(tensor->shape.rank);
}

View program_variable(Program *program, const Variable *variable)
{
    const StateTensor *tensor = &variable->tensor;
    return packed_at(program, REGION_STATE, tensor->offset, tensor->type, tensor->shape,
                     stored_order(tensor));
}

View program_deposit(Program *program, const Variable *variable)
{
    const StateTensor *tensor = &variable->tensor;
    Shape shape =
        variable->role == ROLE_QUEUE ? shape_resize(tensor->shape, 0, variable->arrivals) : tensor->shape;
    return packed_at(program, REGION_STEP, step_offset_of(program->variables, variable), DTYPE_F32, shape,
                     stored_order(tensor));
}

/* ---- Uses ---- */

/* Operands have no shapes here. So outputs that interleave, and between them fill a buffer, are only written.
 */
void instruction_note_access(Instruction *instruction)
{
    Call call = {.kind = instruction->kind, .params = instruction->params};
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        call.operands[i].type = instruction->operands[i].type;
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        instruction->access[i] = call_access(&call, i);
}

/* The first operand that is in the buffer and passes the test, or -1. */
static int find_operand(const Instruction *instruction, const Buffer *buffer,
                        bool (*test)(const Instruction *, int))
{
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        if (instruction->operands[i].buffer == buffer && test(instruction, i))
            return i;
    return -1;
}

bool instruction_reads_from(const Instruction *instruction, const Buffer *buffer)
{
    return find_operand(instruction, buffer, instruction_reads) >= 0;
}

bool instruction_writes_to(const Instruction *instruction, const Buffer *buffer)
{
    return find_operand(instruction, buffer, instruction_writes) >= 0;
}

/* The last of the buffer's writers that comes before this one. */
static Instruction *earlier_writer(const Instruction *instruction, const Buffer *buffer)
{
    Instruction *earlier = buffer->writers > 0 ? instruction->previous : NULL;
    while (earlier && !instruction_writes_to(earlier, buffer))
        earlier = earlier->previous;
    return earlier;
}

/* `change` is 1 as the instruction comes, and -1 as it goes. */
static void count_uses(Instruction *instruction, int change)
{
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        Buffer *buffer = instruction->operands[i].buffer;
        if (find_operand(instruction, buffer, instruction_reads) == i)
            buffer->readers += change;
        if (find_operand(instruction, buffer, instruction_writes) != i)
            continue;
        buffer->writers += change;
        if (change < 0 && buffer->writer == instruction)
            buffer->writer = earlier_writer(instruction, buffer);
        if (change > 0 && (!buffer->writer || buffer->writer->time < instruction->time))
            buffer->writer = instruction;
    }
}

void program_count_uses(Program *program)
{
    for (Buffer *buffer = program->buffers; buffer; buffer = buffer->next) {
        buffer->readers = buffer->kept;
        buffer->writers = 0;
        buffer->writer = NULL;
    }
    size_t time = 1;
    for (Instruction *instruction = program->first; instruction; instruction = instruction->next) {
        instruction->time = time++;
        count_uses(instruction, 1);
    }
}

/* ---- The list of instructions ---- */

static void link_after(Program *program, Instruction *instruction, Instruction *place)
{
    instruction->previous = place;
    instruction->next = place ? place->next : program->first;
    *(place ? &place->next : &program->first) = instruction;
    *(instruction->next ? &instruction->next->previous : &program->last) = instruction;
}

static void unlink_instruction(Program *program, const Instruction *instruction)
{
    *(instruction->previous ? &instruction->previous->next : &program->first) = instruction->next;
    *(instruction->next ? &instruction->next->previous : &program->last) = instruction->previous;
}

Instruction *program_append(Program *program, const Instruction *instruction)
{
    Instruction *added = memory_new(1, sizeof *added);
    *added = *instruction;
    added->part = program->part;
    added->layer = program->layer;
    instruction_note_access(added);
    link_after(program, added, program->last);
    return added;
}

void program_move(Program *program, Instruction *instruction, Instruction *place)
{
    if (instruction == place)
        return;
    unlink_instruction(program, instruction);
    link_after(program, instruction, place);
}

void instruction_rewrite(Instruction *instruction, const Instruction *model)
{
    count_uses(instruction, -1);
    instruction->kind = model->kind;
    instruction->params = model->params;
    memcpy(instruction->operands, model->operands, sizeof instruction->operands);
    instruction_note_access(instruction);
    count_uses(instruction, 1);
}

void program_remove(Program *program, Instruction *instruction)
{
    count_uses(instruction, -1);
    unlink_instruction(program, instruction);
    free(instruction);
}
