/* Queues training steps and collects their reports. Only learner_retire waits, and nothing here allocates
 * once the slots exist. */
#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "trainer/learner/private.h"

static size_t mark_count(const Learner *learner)
{
    return (size_t)learner->source.context.settings->data.accumulate * MARK_COUNT;
}

Status step_slots_create(Learner *learner)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t bytes = round_up(STEP_SLOTS * sizeof(StepFigures), page);
    learner->figures = aligned_alloc(page, bytes);
    if (!learner->figures)
        return FAIL(STATUS_FAILED, "out of memory");
    memset(learner->figures, 0, bytes);
    learner->pinned = DEVICE(learner, pin, learner->figures, bytes) == STATUS_OK;
    for (size_t i = 0; i < STEP_SLOTS; i++) {
        StepSlot *slot = &learner->step_slots[i];
        slot->figures = &learner->figures[i];
        slot->marks = memory_new(mark_count(learner), sizeof(Event *));
        TRY(DEVICE(learner, event_create, &slot->done));
        for (size_t mark = 0; mark < mark_count(learner); mark++)
            TRY(DEVICE(learner, event_create, &slot->marks[mark]));
    }
    return STATUS_OK;
}

void step_slots_destroy(Learner *learner)
{
    Backend *backend = learner->backend;
    for (StepSlot *slot = learner->step_slots; slot < learner->step_slots + STEP_SLOTS && slot->marks;
         slot++) {
        for (size_t mark = 0; mark < mark_count(learner) && slot->marks[mark]; mark++)
            backend->table->event_destroy(backend, slot->marks[mark]);
        if (slot->done)
            backend->table->event_destroy(backend, slot->done);
        free(slot->marks);
    }
    if (learner->pinned)
        backend->table->unpin(backend, learner->figures);
    free(learner->figures);
}

void learner_train_head_only(Learner *learner, bool head_only)
{
    learner->head_only = head_only;
}

Status learner_accumulate(Learner *learner, int index, const Batch *batch, const void *inputs)
{
    Event **marks = learner->step_slots[learner->queued % STEP_SLOTS].marks + (size_t)index * MARK_COUNT;
    if (learner->untried && index == 0)
        TRY(schemes_try(learner, batch, inputs));
    Plan *plan = NULL;
    TRY(plan_find(learner, ENTRY_TRAIN, index, batch, &plan));
    TRY(DEVICE(learner, event_record, marks[MARK_START], STREAM_COMPUTE));
    if (index == 0)
        TRY(plan_run(learner, &learner->plans[ROUTINE_SAVE_BUFFERS], PROGRAM_FORWARD));
    TRY(plan_load(learner, plan, COPY_ON_DEVICE, inputs));
    TRY(plan_run(learner, plan, PROGRAM_FORWARD));
    TRY(DEVICE(learner, event_record, marks[MARK_FORWARD], STREAM_COMPUTE));
    TRY(plan_run(learner, plan, PROGRAM_BACKWARD));
    return DEVICE(learner, event_record, marks[MARK_BACKWARD], STREAM_COMPUTE);
}

/* A group that waits has gradients of 0, and with neither rate nor decay its slots stay at 0 too. */
static void fill_terms(const Learner *learner, double rate_factor, StepFigures *figures)
{
    for (int i = 0; i < learner->variables.group_count; i++) {
        const Group *group = &learner->variables.groups[i];
        bool rests = group->waits && learner->head_only;
        figures->terms[i][GROUP_RATE] = rests ? 0 : (float)(rate_factor * group->rate);
        figures->terms[i][GROUP_DECAY] = rests ? 0 : (float)group->decay;
        figures->terms[i][GROUP_LATE] = group->waits;
    }
    figures->head_only[0] = learner->head_only;
}

Status learner_update(Learner *learner, const StepOrder *order)
{
    assert(learner->queued - learner->retired < LEARNER_MAX_QUEUED_STEPS);
    StepSlot *slot = &learner->step_slots[learner->queued++ % STEP_SLOTS];
    StepFigures *host = slot->figures;
    StepFigures *device = learner->blocks[REGION_STEP];
    fill_terms(learner, order->rate_factor, host);
    memcpy(host->votes, order->votes, sizeof order->votes);

    size_t order_bytes = offsetof(StepFigures, meters) - offsetof(StepFigures, terms);
    Transfer send_order = {STREAM_COMPUTE, COPY_TO_DEVICE, device->terms, host->terms, order_bytes};
    Transfer fetch_report = {STREAM_COMPUTE, COPY_TO_HOST, host, device, sizeof *host};
    TRY(DEVICE(learner, transfer, &send_order));
    TRY(plan_run(learner, &learner->plans[ROUTINE_UPDATE], PROGRAM_FORWARD));
    TRY(DEVICE(learner, transfer, &fetch_report));
    return DEVICE(learner, event_record, slot->done, STREAM_COMPUTE);
}

Status learner_retire(Learner *learner, StepReport *report)
{
    assert(learner->retired < learner->queued);
    Backend *backend = learner->backend;
    const StepSlot *slot = &learner->step_slots[learner->retired % STEP_SLOTS];
    TRY(backend_await(backend, slot->done));
    learner->retired++;

    const StepFigures *figures = slot->figures;
    *report = (StepReport){.gradient_norm = figures->control[CONTROL_GRADIENT_NORM],
                           .loss_scale = figures->loss_scale[0],
                           .skipped = figures->control[CONTROL_SKIP] != 0};
    memcpy(report->votes, figures->votes, sizeof report->votes);
    for (size_t i = 0; i < TASK_MAX_METERS; i++)
        report->meters[i] = figures->meters[i][0];
    for (Event **marks = slot->marks; marks < slot->marks + mark_count(learner); marks += MARK_COUNT) {
        report->forward_seconds +=
            backend->table->event_seconds(backend, marks[MARK_START], marks[MARK_FORWARD]);
        report->backward_seconds +=
            backend->table->event_seconds(backend, marks[MARK_FORWARD], marks[MARK_BACKWARD]);
    }
    return STATUS_OK;
}

Status learner_time_calls(Learner *learner, JobTimer *timer, void *context)
{
    void *scratch = learner->blocks[BLOCK_SCRATCH];
    TRY(executable_time(&learner->latest->executables[PROGRAM_FORWARD], scratch, timer, context));
    TRY(executable_time(&learner->latest->executables[PROGRAM_BACKWARD], scratch, timer, context));
    return executable_time(&learner->plans[ROUTINE_UPDATE].executables[PROGRAM_FORWARD], scratch, timer,
                           context);
}
