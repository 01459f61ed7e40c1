/* The routines around the forward and backward pass: the update, and the care of buffers.
 *
 * The step's region holds the StepFigures, the gradients, the rows that queues await, a copy of the buffers
 * and the table of groups. */
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/learner/private.h"

/* Steps without an overflow after which fp16's loss scale doubles. */
enum { LOSS_SCALE_INTERVAL = 2000 };

static size_t buffer_bytes(const Variables *variables)
{
    return variables_section_bytes(variables, ROLE_BUFFER, ROLE_BUFFER_COUNT);
}

static size_t saved_buffers_offset(const Variables *variables)
{
    return sizeof(StepFigures) + variables_trained_bytes(variables) + variables->arrivals_bytes;
}

static size_t groups_offset(const Variables *variables)
{
    return saved_buffers_offset(variables) + buffer_bytes(variables);
}

static size_t chunk_count(size_t bytes)
{
    return bytes / (OPTIMIZER_CHUNK * sizeof(float));
}

#define FIGURE(program, field, count) \
    program_floats(program, REGION_STEP, offsetof(StepFigures, field), (count) * sizeof(float))

/* The counts among them are moved as if they were fp32, bit for bit. */
static View buffers(Program *program)
{
    const Variables *variables = program->variables;
    return program_floats(program, REGION_STATE, variables->sections[ROLE_BUFFER], buffer_bytes(variables));
}

static View saved_buffers(Program *program)
{
    const Variables *variables = program->variables;
    return program_floats(program, REGION_STEP, saved_buffers_offset(variables), buffer_bytes(variables));
}

static View slot(Program *program, int index)
{
    const Variables *variables = program->variables;
    size_t bytes = variables_trained_bytes(variables);
    if (index >= variables->slot_count)
        return (View){0};
    return program_floats(program, REGION_STATE, variables->sections[ROLE_OPTIMIZER] + (size_t)index * bytes,
                          bytes);
}

/* The averages of ROLE_TRAINED or of ROLE_BUFFER; absent if there are none. */
static View ema_of(Program *program, Role role)
{
    const Variables *variables = program->variables;
    size_t bytes = variables_section_bytes(variables, role, role);
    if (bytes == 0 || variables_section_bytes(variables, ROLE_EMA, ROLE_EMA) == 0)
        return (View){0};
    size_t offset =
        variables->sections[ROLE_EMA] + (role == ROLE_BUFFER ? variables_trained_bytes(variables) : 0);
    return program_floats(program, REGION_STATE, offset, bytes);
}

static OptimizerParams optimizer_params(const Learner *learner)
{
    const OptimizerSettings *settings = &learner->source.context.settings->optimizer;
    return (OptimizerParams){.kind = settings->kind,
                             .momentum = (float)settings->momentum,
                             .nesterov = settings->nesterov,
                             .betas = {settings->betas[0], settings->betas[1]},
                             .epsilon = (float)settings->eps,
                             .clip_norm = (float)settings->clip_norm,
                             .loss_scale_interval =
                                 learner->options.precision == DTYPE_F16 ? LOSS_SCALE_INTERVAL : 0,
                             .ema_decay = (float)learner->source.context.settings->model.ema};
}

/* Sends the votes, the meters and the first bucket as one, and waits for the other buckets too. */
static void finish_reduction(Program *program)
{
    size_t start = offsetof(StepFigures, votes);
    size_t end = sizeof(StepFigures) + first_bucket_bytes(program->variables);
    EMIT(program, CALL_ALL_REDUCE, .params.collective.background = true,
         .operands = {[ALL_REDUCE_X] = program_floats(program, REGION_STEP, start, end - start)});
    EMIT(program, CALL_COLLECTIVE_WAIT, .params.collective.background = false);
}

/* What moves once with each update of the weights: their moving averages, those of the buffers, and the
 * queues. */
static void follow_update(Program *program, View skip, float ema_decay)
{
    const Variables *variables = program->variables;
    View ema = ema_of(program, ROLE_BUFFER);
    if (view_present(&ema))
        EMIT(program, CALL_AVERAGE, .params.value = ema_decay,
             .operands = {[AVERAGE_X] =
                              program_floats(program, REGION_STATE, variables->sections[ROLE_BUFFER],
                                             variables_section_bytes(variables, ROLE_BUFFER, ROLE_BUFFER)),
                          [AVERAGE_SKIP] = skip,
                          [AVERAGE_Y] = ema});
    size_t bytes = variables_section_bytes(variables, ROLE_AVERAGE, ROLE_AVERAGE);
    if (bytes > 0)
        EMIT(program, CALL_AVERAGE, .params.value = variables->average_momentum,
             .operands = {[AVERAGE_X] = program_floats(program, REGION_STATE, 0, bytes),
                          [AVERAGE_SKIP] = skip,
                          [AVERAGE_Y] = program_floats(program, REGION_STATE,
                                                       variables->sections[ROLE_AVERAGE], bytes)});
    for (size_t i = 0; i < variables->count; i++) {
        const Variable *queue = variables->items[i];
        if (queue->role == ROLE_QUEUE)
            EMIT(program, CALL_ENQUEUE,
                 .operands = {[ENQUEUE_X] = program_deposit(program, queue),
                              [ENQUEUE_UPDATES] = program_variable(program, variables->updates),
                              [ENQUEUE_SKIP] = skip,
                              [ENQUEUE_QUEUE] = program_variable(program, queue)});
    }
}

static void build_update(const Learner *learner, Program *program)
{
    const Variables *variables = program->variables;
    size_t bytes = variables_trained_bytes(variables);
    OptimizerParams params = optimizer_params(learner);
    View gradients = program_floats(program, REGION_STEP, sizeof(StepFigures), bytes);
    View loss_scale = program_variable(program, variables->loss_scale);
    View control = FIGURE(program, control, CONTROL_COUNT);
    View skip = view_slice(control, 0, CONTROL_SKIP, 1);
    View squares = FIGURE(program, squares, 1);
    View head_updates =
        variables->head_updates ? program_variable(program, variables->head_updates) : (View){0};
    View groups = program_place(program, REGION_STEP, groups_offset(variables), DTYPE_U8,
                                SHAPE((int64_t)chunk_count(bytes)));

    if (learner->source.context.ranks > 1)
        finish_reduction(program);
    EMIT(program, CALL_COPY, .operands = {[COPY_X] = loss_scale, [COPY_Y] = FIGURE(program, loss_scale, 1)});
    EMIT(program, CALL_SUM_SQUARES, .operands = {[SUM_SQUARES_X] = gradients, [SUM_SQUARES_Y] = squares});
    EMIT(program, CALL_STEP_CONTROL, .params.optimizer = params,
         .operands = {[STEP_CONTROL_SQUARES] = squares,
                      [STEP_CONTROL_LOSS] = FIGURE(program, meters, 1),
                      [STEP_CONTROL_UPDATES] = program_variable(program, variables->updates),
                      [STEP_CONTROL_LOSS_SCALE] = loss_scale,
                      [STEP_CONTROL_STREAK] = program_variable(program, variables->streak),
                      [STEP_CONTROL_CONTROL] = control,
                      [STEP_CONTROL_HEAD_ONLY] = FIGURE(program, head_only, 1),
                      [STEP_CONTROL_HEAD_UPDATES] = head_updates});
    EMIT(program, CALL_OPTIMIZE, .params.optimizer = params,
         .operands = {[OPTIMIZE_GRADIENTS] = gradients,
                      [OPTIMIZE_GROUPS] = groups,
                      [OPTIMIZE_TERMS] = FIGURE(program, terms, OPTIMIZER_MAX_GROUPS * GROUP_TERMS),
                      [OPTIMIZE_CONTROL] = control,
                      [OPTIMIZE_WEIGHTS] = program_floats(program, REGION_STATE, 0, bytes),
                      [OPTIMIZE_SLOT_1] = slot(program, 0),
                      [OPTIMIZE_SLOT_2] = slot(program, 1),
                      [OPTIMIZE_EMA] = ema_of(program, ROLE_TRAINED)});
    follow_update(program, skip, params.ema_decay);
    if (buffer_bytes(variables) > 0)
        EMIT(
            program, CALL_COPY,
            .operands = {[COPY_X] = saved_buffers(program), [COPY_WHEN] = skip, [COPY_Y] = buffers(program)});
}

/* The forward pass updates the buffers before anyone knows whether the step will be skipped. */
static void build_save_buffers(const Learner *learner, Program *program)
{
    if (buffer_bytes(&learner->variables) > 0)
        EMIT(program, CALL_COPY,
             .operands = {[COPY_X] = buffers(program), [COPY_Y] = saved_buffers(program)});
}

static void build_restore_buffers(const Learner *learner, Program *program)
{
    if (buffer_bytes(&learner->variables) > 0)
        EMIT(program, CALL_COPY,
             .operands = {[COPY_X] = saved_buffers(program), [COPY_Y] = buffers(program)});
}

static void build_share_buffers(const Learner *learner, Program *program)
{
    if (buffer_bytes(program->variables) == 0 || learner->source.context.ranks == 1)
        return;
    EMIT(program, CALL_BROADCAST, .operands = {[BROADCAST_X] = buffers(program)});
    View ema = ema_of(program, ROLE_BUFFER);
    if (view_present(&ema))
        EMIT(program, CALL_BROADCAST, .operands = {[BROADCAST_X] = ema});
}

Status routines_plan(Learner *learner)
{
    static void (*const builders[ROUTINE_COUNT])(const Learner *, Program *) = {
        [ROUTINE_SAVE_BUFFERS] = build_save_buffers,
        [ROUTINE_RESTORE_BUFFERS] = build_restore_buffers,
        [ROUTINE_UPDATE] = build_update,
        [ROUTINE_SHARE_BUFFERS] = build_share_buffers,
    };
    /* Without training, every rank has read the same state. */
    if (learner->inference_only)
        return STATUS_OK;
    const Variables *variables = &learner->variables;
    learner->needed[REGION_STEP] =
        groups_offset(variables) +
        round_up(chunk_count(variables_trained_bytes(variables)), TENSOR_ALIGNMENT);
    for (Routine routine = 0; routine < ROUTINE_COUNT; routine++) {
        Program *program = program_create(variables);
        builders[routine](learner, program);
        TRY(plan_adopt(learner, &learner->plans[routine], program));
    }
    return STATUS_OK;
}

static Status write_groups(Learner *learner)
{
    const Variables *variables = &learner->variables;
    size_t chunks = chunk_count(variables_trained_bytes(variables));
    uint8_t *groups = memory_new(chunks, sizeof *groups);
    for (size_t i = 0; i < variables->count; i++) {
        const Variable *variable = variables->items[i];
        size_t bytes = round_up((size_t)shape_count(variable->tensor.shape) * sizeof(float), sizeof(Cell));
        if (variable->role == ROLE_TRAINED)
            memset(groups + chunk_count(variable->tensor.offset), variable->group, chunk_count(bytes));
    }
    char *table = (char *)learner->blocks[REGION_STEP] + groups_offset(variables);
    Status status = backend_copy_now(learner->backend, COPY_TO_DEVICE, table, groups, chunks);
    free(groups);
    return status;
}

/* The gaps between gradients are never written again, and so add nothing to their norm. */
Status step_region_reset(Learner *learner)
{
    Shape shape = SHAPE((int64_t)(groups_offset(&learner->variables) / sizeof(float)));
    Call fill = {.kind = CALL_FILL,
                 .operands = {[FILL_Y] = {learner->blocks[REGION_STEP], DTYPE_F32, shape}}};
    Executable executable = {.backend = learner->backend};
    Status status = executable_append(&executable, &fill);
    if (status == STATUS_OK)
        status = executable_run(&executable, learner->blocks[BLOCK_SCRATCH]);
    if (status == STATUS_OK)
        status = write_groups(learner);
    executable_free(&executable);
    return status;
}
