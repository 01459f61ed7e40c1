/* Cuts the gradients into buckets, and has each summed over the ranks as soon as it is complete.
 *
 * The cuts depend on the parameters alone, so they are the same on every rank whatever its batch. */
#include <sys/param.h>

#include "trainer/compiler/passes.h"

/* Nothing is left to overlap with the first bucket, so it is small. The others must be large enough to hide
 * a collective's latency. */
enum { FIRST_BUCKET_BYTES = 256 << 10, BUCKET_BYTES = 8 << 20, BUCKET_GROWTH = 4 };

/* The start of the first trained parameter at or after `offset`, or the end of them all. */
static size_t cut_from(const Variables *variables, size_t offset)
{
    for (size_t i = 0; i < variables->count; i++) {
        const Variable *variable = variables->items[i];
        if (variable->role == ROLE_TRAINED && variable->tensor.offset >= offset)
            return variable->tensor.offset;
    }
    return variables_trained_bytes(variables);
}

size_t first_bucket_bytes(const Variables *variables)
{
    return cut_from(variables, FIRST_BUCKET_BYTES);
}

/* Whether the instruction writes a gradient that lies at or after `start`. */
static bool writes_from(const Instruction *instruction, size_t start)
{
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        const Buffer *buffer = instruction->operands[i].buffer;
        if (instruction_writes(instruction, i) && buffer->region == REGION_STEP &&
            buffer->offset >= sizeof(StepFigures) + start)
            return true;
    }
    return false;
}

/* Buckets grow from the front, where a network's layers are small and slow and complete late. */
static size_t next_cut(const Variables *variables, size_t start)
{
    return cut_from(variables, start + MIN(BUCKET_GROWTH * start, BUCKET_BYTES));
}

/* Collectives share one queue, so one that the next call waits for must not be put behind a bucket. */
static Instruction *after_urgent_collectives(Instruction *place)
{
    while (place->next && call_is_collective(place->next->kind) && !place->next->params.collective.background)
        place = place->next;
    return place;
}

/* Each bucket goes right after the last instruction that writes to it or to a later one. They are inserted
 * from the front, so where several have one place, the later ones go first. */
void pass_buckets(Program *program, const CompileOptions *options)
{
    const Variables *variables = program->variables;
    size_t total = options->reduces ? variables_trained_bytes(variables) : 0;
    Instruction *place = program->last;
    program->part = PROGRAM_BACKWARD;
    for (size_t start = first_bucket_bytes(variables), end = 0; start < total; start = end) {
        end = next_cut(variables, start);
        while (!writes_from(place, start) && place->previous->part == PROGRAM_BACKWARD)
            place = place->previous;
        program->layer = place->layer;
        View bucket = program_floats(program, REGION_STEP, sizeof(StepFigures) + start, end - start);
        Instruction *send = EMIT(program, CALL_ALL_REDUCE, .params.collective.background = true,
                                 .operands = {[ALL_REDUCE_X] = bucket});
        program_move(program, send, after_urgent_collectives(place));
    }
}
