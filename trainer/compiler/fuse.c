/* The general fuser. It knows no operation, only expressions, and merges them in two ways:
 *
 *   inlining   an expression's readers compute its elements themselves, through their views, and it is not
 * stored; joining    neighbours that pass over the same elements become one pass with several results. */
#include "trainer/compiler/passes.h"
#include "trainer/program/draft.h"

enum {
    CHEAP_STEPS = 3, /* cost less to take again than their result costs to store and load */
    NEIGHBOURS = 8,  /* further apart, joining would hold a result for too long */
};

static bool has(const Instruction *instruction, int operand)
{
    return view_present(&instruction->operands[operand]);
}

static bool repeats(View view)
{
    return !shape_equal(view_distinct(view), view.shape);
}

/* In the arena, with one writer, and read by instructions alone. */
static bool is_private(const Buffer *buffer)
{
    return buffer->region == REGION_ARENA && !buffer->kept && buffer->writers == 1;
}

static void graft_results(Graft *graft)
{
    for (int i = EXPRESSION_OUTPUT; i < EXPRESSION_OPERANDS; i++)
        if (has(graft->from, i))
            graft_result(graft, i);
}

/* ---- Inlining ---- */

/* Whether it is worth computing once for each reader. The readers then keep its input alive in place of its
 * output, so that must be no larger. */
static bool is_cheap(const Instruction *producer)
{
    size_t bytes = 0;
    for (int i = 0; i < EXPRESSION_INPUTS && has(producer, i); i++)
        if (!repeats(producer->operands[i]))
            bytes +=
                (size_t)shape_count(producer->operands[i].shape) * dtype_bytes(producer->operands[i].type);
    return producer->params.expression.step_count <= CHEAP_STEPS &&
           bytes <= producer->operands[EXPRESSION_OUTPUT].buffer->bytes;
}

static bool can_be_inlined(const Instruction *producer)
{
    if (producer->kind != CALL_EXPRESSION || has(producer, EXPRESSION_OUTPUT + 1) ||
        has(producer, EXPRESSION_SUM))
        return false;
    for (int i = 0; i < EXPRESSION_INPUTS && has(producer, i); i++) {
        const Instruction *writer = producer->operands[i].buffer->writer;
        if (writer && writer->time >= producer->time)
            return false; /* it would have changed by the time that a reader runs */
    }
    View output = producer->operands[EXPRESSION_OUTPUT];
    return is_private(output.buffer) && view_is_whole(output) &&
           (output.buffer->readers == 1 || is_cheap(producer));
}

/* The term for what `read` would see of the producer's output; NO_TERM if strides cannot say it. */
static int compute_in_place(Draft *draft, const Instruction *producer, View read)
{
    Instruction seen = *producer;
    for (int i = 0; i < EXPRESSION_INPUTS && has(producer, i); i++)
        if (!view_compose(producer->operands[i], producer->operands[EXPRESSION_OUTPUT], read,
                          &seen.operands[i]))
            return NO_TERM;
    Graft graft = graft_begin(draft, &seen);
    return graft_value(&graft, EXPRESSION_OUTPUT);
}

/* A reader that repeats elements would compute each many times. */
static bool draft_inlined(Draft *draft, const Instruction *producer, const Instruction *reader)
{
    if (reader->kind != CALL_EXPRESSION)
        return false;
    *draft = draft_begin();
    Graft graft = graft_begin(draft, reader);
    for (int i = 0; i < EXPRESSION_INPUTS; i++) {
        View read = reader->operands[i];
        if (read.buffer != producer->operands[EXPRESSION_OUTPUT].buffer)
            continue;
        graft.terms[i] = (uint8_t)(repeats(read) ? NO_TERM : compute_in_place(draft, producer, read));
        if (graft.terms[i] == NO_TERM)
            return false;
    }
    graft_results(&graft);
    return !draft->overflowed;
}

static Instruction *next_reader(const Instruction *after, const Buffer *buffer)
{
    Instruction *reader = after->next;
    while (!instruction_reads_from(reader, buffer))
        reader = reader->next;
    return reader;
}

/* Into all of its readers, or into none. */
static void inline_expression(Program *program, Instruction *producer)
{
    const Buffer *buffer = producer->operands[EXPRESSION_OUTPUT].buffer;
    Draft draft;
    Instruction *reader = producer;
    for (int i = 0; i < buffer->readers; i++) {
        reader = next_reader(reader, buffer);
        if (!draft_inlined(&draft, producer, reader))
            return;
    }
    for (reader = producer; buffer->readers > 0;) {
        reader = next_reader(reader, buffer);
        draft_inlined(&draft, producer, reader);
        instruction_rewrite(reader, &draft.instruction);
    }
    program_remove(program, producer);
}

/* ---- Joining ---- */

/* The input or output of `earlier` that is the same view, or -1. */
static int find_view(const Instruction *earlier, View view)
{
    for (int i = 0; i < EXPRESSION_SUM; i++)
        if (views_equal(earlier->operands[i], view))
            return i;
    return -1;
}

static bool shares_elements(const Instruction *earlier, const Instruction *later)
{
    for (int i = 0; i < EXPRESSION_INPUTS && has(later, i); i++)
        if (!repeats(later->operands[i]) && find_view(earlier, later->operands[i]) >= 0)
            return true;
    return false;
}

/* Gives an expression the space of `other`, if each passes once over all of some buffer and strides can say
 * where that leaves its operands. So a reshape or a permutation between the two keeps them no longer apart.
 */
static bool take_space(Instruction *expression, const Instruction *other)
{
    for (int i = 0; i < EXPRESSION_INPUTS * EXPRESSION_SUM; i++) {
        View own = expression->operands[i / EXPRESSION_SUM];
        View theirs = other->operands[i % EXPRESSION_SUM];
        if (!own.buffer || own.buffer != theirs.buffer || own.type != theirs.type || repeats(own) ||
            repeats(theirs) || !view_is_whole(own) || !view_is_whole(theirs))
            continue;
        for (View *view = expression->operands; view < expression->operands + EXPRESSION_OPERANDS; view++)
            if (view_present(view) && !view_compose(*view, own, theirs, view))
                return false;
        return true;
    }
    return false;
}

static bool draft_joined(Draft *draft, const Instruction *earlier, const Instruction *later)
{
    *draft = draft_begin();
    Graft first = graft_begin(draft, earlier);
    Graft second = graft_begin(draft, later);
    for (int i = 0; i < EXPRESSION_INPUTS && has(later, i); i++) {
        if (!instruction_writes_to(earlier, later->operands[i].buffer))
            continue;
        int output = find_view(earlier, later->operands[i]);
        if (output < EXPRESSION_OUTPUT)
            return false; /* it reads what other points have written */
        second.terms[i] = (uint8_t)graft_value(&first, output);
    }
    for (int i = EXPRESSION_OUTPUT; i < EXPRESSION_OPERANDS; i++) {
        const Buffer *buffer = earlier->operands[i].buffer;
        if (buffer && !(is_private(buffer) && buffer->readers == 1 && instruction_reads_from(later, buffer)))
            graft_result(&first, i);
    }
    graft_results(&second);
    return !draft->overflowed;
}

static bool depends_on(const Instruction *later, const Instruction *earlier)
{
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        const Buffer *buffer = later->operands[i].buffer;
        if (instruction_reads(later, i) && instruction_writes_to(earlier, buffer))
            return true;
        if (instruction_writes(later, i) && instruction_reads_from(earlier, buffer))
            return true;
    }
    return false;
}

/* Moves the expression up into a neighbour, past any that it does not depend on. */
static void join_expression(Program *program, Instruction *later)
{
    Instruction *earlier = later->previous;
    for (int passed = 0; passed < NEIGHBOURS && earlier && earlier->part == later->part; passed++) {
        Draft draft;
        Instruction moved = *later;
        if (earlier->kind == CALL_EXPRESSION &&
            (shares_elements(earlier, later) || take_space(&moved, earlier)) &&
            draft_joined(&draft, earlier, &moved)) {
            program_remove(program, later);
            instruction_rewrite(earlier, &draft.instruction);
            return;
        }
        if (depends_on(later, earlier))
            return;
        earlier = earlier->previous;
    }
}

void pass_fuse(Program *program, const CompileOptions *options)
{
    if (!(options->fusions & FUSION_EXPRESSIONS))
        return;
    for (Instruction *instruction = program->first, *next = NULL; instruction; instruction = next) {
        next = instruction->next;
        if (can_be_inlined(instruction))
            inline_expression(program, instruction);
    }
    for (Instruction *instruction = program->first, *next = NULL; instruction; instruction = next) {
        next = instruction->next;
        if (instruction->kind == CALL_EXPRESSION)
            join_expression(program, instruction);
    }
}
