/* Lowering gives each result a buffer of its own, and copies or adds it to where it belongs. Where nothing
 * else reads that buffer, its call can write or add there itself. */
#include "trainer/compiler/passes.h"
#include "trainer/program/draft.h"

/* Has the call add to those of its outputs that it can add to. */
static void make_accumulate(Instruction *instruction)
{
    switch (instruction->kind) {
    case CALL_CONV_BACKWARD_WEIGHTS:
        instruction->params.conv.accumulate = true;
        break;
    case CALL_SPARSE_CONV_WEIGHTS:
        instruction->params.sparse.accumulate = true;
        break;
    case CALL_MATMUL:
        instruction->params.matmul.accumulate = instruction->params.matmul.activation == ACTIVATION_NONE;
        break;
    case CALL_NORM_BACKWARD_SUMS:
        instruction->params.norm.accumulate = true;
        break;
    case CALL_LAYER_NORM_BACKWARD:
        instruction->params.layer_norm.accumulate = true;
        break;
    case CALL_EXPRESSION:
        instruction->params.expression.accumulate = true;
        break;
    default:
        break;
    }
}

/* The assignment that is all that becomes of an output, if the output can take its target's place. An
 * expression's other outputs are left to the fuser, which needs no equal layouts. */
static Instruction *sole_assignment(const Instruction *writer, int operand, Assignment *assignment)
{
    const View *output = &writer->operands[operand];
    const Buffer *buffer = output->buffer;
    bool is_sum = writer->kind == CALL_EXPRESSION && operand == EXPRESSION_SUM;
    if (writer->access[operand] != ACCESS_WRITE || (writer->kind == CALL_EXPRESSION && !is_sum) ||
        buffer->region != REGION_ARENA || buffer->kept || buffer->readers != 1 || buffer->writers != 1)
        return NULL;
    Instruction *reader = writer->next;
    while (!instruction_reads_from(reader, buffer))
        reader = reader->next;
    if (reader->part != writer->part || !instruction_is_assignment(reader, assignment))
        return NULL;
    View to = assignment->to;
    bool suits = is_sum || (to.type == output->type && view_is_aligned(to));
    bool whole = view_is_whole(*output) && view_is_whole(assignment->from);
    return suits && whole && views_alike(assignment->from, to) ? reader : NULL;
}

static void direct(Program *program, Instruction *writer)
{
    Instruction directed = *writer;
    Instruction *readers[CALL_MAX_OPERANDS] = {0};
    bool adds[CALL_MAX_OPERANDS] = {0};
    for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
        Assignment assignment;
        readers[i] = sole_assignment(writer, i, &assignment);
        if (!readers[i])
            continue;
        View *output = &directed.operands[i];
        output->buffer = assignment.to.buffer;
        output->type = assignment.to.type;
        output->at.offset = assignment.to.at.offset;
        adds[i] = assignment.adds;
        if (adds[i])
            make_accumulate(&directed);
    }

    /* One flag serves all outputs, so it must have come to mean just those that are to be added to. */
    instruction_note_access(&directed);
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        if (directed.access[i] != (adds[i] ? ACCESS_UPDATE : writer->access[i]))
            return;
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        if (readers[i])
            program_remove(program, readers[i]);
    instruction_rewrite(writer, &directed);
}

void pass_direct(Program *program, const CompileOptions *options)
{
    if (!(options->fusions & FUSION_DIRECT_WRITES))
        return;
    for (Instruction *instruction = program->first; instruction; instruction = instruction->next)
        direct(program, instruction);
}
