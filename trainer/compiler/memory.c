/* Finds when each buffer is in use, lets outputs take over the memory of dying inputs, and packs the arena.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "trainer/compiler/arena.h"
#include "trainer/compiler/passes.h"

/* The batch is copied in at time 0. */
static const size_t FOREVER = SIZE_MAX;

typedef struct {
    Lifetime *blocks;
    size_t count;
    Lifetime **of; /* by buffer; NULL outside the arena */
} Lifetimes;

static Lifetime *lifetime_of(const Lifetimes *lifetimes, const View *view)
{
    return view->buffer ? lifetimes->of[view->buffer->number] : NULL;
}

static void note_use(Lifetimes *lifetimes, const Buffer *buffer, size_t time)
{
    Lifetime **lifetime = &lifetimes->of[buffer->number];
    if (!*lifetime) {
        *lifetime = &lifetimes->blocks[lifetimes->count++];
        **lifetime = (Lifetime){.first = time, .bytes = buffer->bytes};
    }
    (*lifetime)->last = buffer->kept ? FOREVER : MAX((*lifetime)->last, time);
}

/* When the instruction is sure to have ended. */
static size_t end_of(const Instruction *instruction)
{
    const Instruction *end = instruction;
    while (instruction->aside && end && (end == instruction || !end->joins))
        end = end->next;
    return end ? end->time : FOREVER;
}

static void find_lifetimes(const Program *program, Lifetimes *lifetimes)
{
    note_use(lifetimes, program->inputs, 0);
    for (const Instruction *instruction = program->first; instruction; instruction = instruction->next) {
        for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
            const Buffer *buffer = instruction->operands[i].buffer;
            if (!buffer || buffer->region != REGION_ARENA)
                continue;
            note_use(lifetimes, buffer, instruction->time);
            note_use(lifetimes, buffer, end_of(instruction));
        }
    }
}

/* Whether the output may lie exactly over every operand that is in `dying`. */
static bool may_take_over(const Lifetimes *lifetimes, const Instruction *instruction, int output,
                          const Lifetime *dying)
{
    const View *y = &instruction->operands[output];
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        const View *x = &instruction->operands[i];
        if (lifetime_of(lifetimes, x) == dying &&
            !(call_may_overwrite(instruction->kind, output, i) && x->type == y->type && views_alike(*x, *y)))
            return false;
    }
    return true;
}

static void reuse_input(Lifetimes *lifetimes, const Instruction *instruction, int output)
{
    const View *y = &instruction->operands[output];
    Lifetime *born = lifetime_of(lifetimes, y);
    size_t time = instruction->time;
    if (!born || born->first != time || !view_is_whole(*y))
        return;
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        Lifetime *dying = lifetime_of(lifetimes, &instruction->operands[i]);
        if (dying && dying->first < time && dying->last == time && dying->bytes == born->bytes &&
            may_take_over(lifetimes, instruction, output, dying)) {
            dying->last = born->last;
            born->bytes = 0;
            lifetimes->of[y->buffer->number] = dying;
            return;
        }
    }
}

void pass_memory(Program *program, const CompileOptions *options)
{
    (void)options;
    Lifetimes lifetimes = {.blocks = memory_new(program->buffer_count, sizeof(Lifetime)),
                           .of = memory_new(program->buffer_count, sizeof(Lifetime *))};
    find_lifetimes(program, &lifetimes);
    for (const Instruction *instruction = program->first; instruction; instruction = instruction->next)
        for (int i = 0; i < CALL_MAX_OPERANDS; i++)
            reuse_input(&lifetimes, instruction, i);

    program->arena_bytes = arena_pack(lifetimes.blocks, lifetimes.count);
    for (Buffer *buffer = program->buffers; buffer; buffer = buffer->next)
        if (lifetimes.of[buffer->number])
            buffer->offset = lifetimes.of[buffer->number]->offset;
    free(lifetimes.blocks);
    free(lifetimes.of);
}
