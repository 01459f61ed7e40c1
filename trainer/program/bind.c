/* Turns instructions into the calls that a backend prepares and runs. */
#include "ipc/stage/beat.h"
#include "trainer/program/program.h"

Tensor view_tensor(View view, void *const bases[REGION_COUNT])
{
    Tensor tensor = {.type = view.type, .shape = view.shape};
    if (bases && view.buffer)
        tensor.data = (char *)bases[view.buffer->region] + view.buffer->offset +
                      (size_t)view.at.offset * dtype_bytes(view.type);
    return tensor;
}

/* Whose order of axes an expression is evaluated in: its first output's, or else its largest operand's. */
static View leading_operand(const Instruction *instruction)
{
    View lead = instruction->operands[EXPRESSION_OUTPUT];
    if (view_present(&lead))
        return lead;
    for (int i = 0; i < EXPRESSION_OPERANDS; i++)
        lead = view_larger(lead, instruction->operands[i]);
    return lead;
}

/* Whether the axis goes on where the innermost one of the space so far steps, in every operand. */
static bool continues_space(const ExpressionParams *params, const View *operands, int axis, int64_t size)
{
    for (int i = 0; params->space.rank > 0 && i < EXPRESSION_OPERANDS; i++)
        if (params->indexers[i].strides[params->space.rank - 1] != operands[i].at.strides[axis] * size)
            return false;
    return params->space.rank > 0;
}

/* The fewest axes that serve, in the order of memory. */
static void lay_out_space(const Instruction *instruction, ExpressionParams *params)
{
    View lead = leading_operand(instruction);
    Axes order = view_order(lead);
    Shape *space = &params->space;
    for (int place = 0; place < order.rank; place++) {
        int axis = order.from[place];
        int64_t size = lead.shape.dims[axis];
        if (size == 1)
            continue;
        if (!continues_space(params, instruction->operands, axis, size))
            space->dims[space->rank++] = 1;
        space->dims[space->rank - 1] *= size;
        for (int i = 0; i < EXPRESSION_OPERANDS; i++)
            params->indexers[i].strides[space->rank - 1] = instruction->operands[i].at.strides[axis];
    }
}

/* The aligned stretch of its buffer that holds a view, and where in that the view begins. */
static View flatten(View view, int64_t *offset)
{
    *offset = view.at.offset % view_elements_in(view, TENSOR_ALIGNMENT);
    view.shape = SHAPE(*offset + view_span(view));
    view.at.offset -= *offset;
    return view;
}

/* An axis of size 1 may have any stride, and gets one that a library will take. */
static HeadStrides head_strides_of(View view)
{
    enum { SAMPLE, HEAD, ROW, COLUMN };
    int64_t *strides = view.at.strides;
    strides[COLUMN] = 1;
    for (int axis = ROW; axis >= SAMPLE; axis--)
        if (view.shape.dims[axis] == 1)
            strides[axis] = strides[axis + 1] * view.shape.dims[axis + 1];
    return (HeadStrides){.sample = strides[SAMPLE], .head = strides[HEAD], .row = strides[ROW]};
}

/* The operand as the call takes it. Any strides go into the parameters. */
static View bind_operand(View view, int operand, Call *call)
{
    if (call->kind == CALL_EXPRESSION)
        return flatten(view, &call->params.expression.indexers[operand].offset);
    if (!call_is_attention(call->kind))
        return view;
    HeadStrides *strides = &call->params.attention.strides[operand];
    *strides = head_strides_of(view);
    return flatten(view, &strides->offset);
}

Call instruction_call(const Instruction *instruction, void *const bases[REGION_COUNT])
{
    Call call = {.kind = instruction->kind, .params = instruction->params};
    if (instruction->kind == CALL_EXPRESSION)
        lay_out_space(instruction, &call.params.expression);
    for (int i = 0; i < CALL_MAX_OPERANDS; i++)
        if (view_present(&instruction->operands[i]))
            call.operands[i] = view_tensor(bind_operand(instruction->operands[i], i, &call), bases);
    return call;
}

Status program_prepare(const Program *program, Executable executables[PROGRAM_PARTS])
{
    for (const Instruction *instruction = program->first; instruction; instruction = instruction->next) {
        Job job = {instruction_call(instruction, NULL), .aside = instruction->aside,
                   .joins = instruction->joins};
        TRY(executable_append_job(&executables[instruction->part], job));
        stage_beat();
    }
    return STATUS_OK;
}

void program_bind(const Program *program, Executable executables[PROGRAM_PARTS],
                  void *const bases[REGION_COUNT])
{
    size_t bound[PROGRAM_PARTS] = {0};
    for (ProgramPart part = 0; part < PROGRAM_PARTS; part++)
        executable_forget(&executables[part]);
    for (const Instruction *instruction = program->first; instruction; instruction = instruction->next) {
        ProgramPart part = instruction->part;
        executables[part].jobs[bound[part]++].call = instruction_call(instruction, bases);
    }
}
