/* Queues training steps and collects their reports. Only learner_retire waits, and nothing here allocates
 * once the flights exist. */
#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "trainer/learner/private.h"

static size_t mark_count(const Learner *learner)
{
    return (size_t)learner->options.context.settings->data.accumulate * MARK_COUNT;
}

Status flights_create(Learner *learner)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t bytes = round_up(FLIGHTS * sizeof(Ledger), page);
    learner->ledgers = aligned_alloc(page, bytes);
    if (!learner->ledgers)
        return FAIL(STATUS_FAILED, "out of memory");
    memset(learner->ledgers, 0, bytes);
    learner->pinned = DEVICE(learner, pin, learner->ledgers, bytes) == STATUS_OK;
    for (size_t i = 0; i < FLIGHTS; i++) {
        Flight *flight = &learner->flights[i];
        flight->ledger = &learner->ledgers[i];
        flight->marks = memory_new(mark_count(learner), sizeof(Fence *));
        TRY(DEVICE(learner, fence_create, &flight->done));
        for (size_t mark = 0; mark < mark_count(learner); mark++)
            TRY(DEVICE(learner, fence_create, &flight->marks[mark]));
    }
    return STATUS_OK;
}

void flights_destroy(Learner *learner)
{
    Backend *backend = learner->backend;
    for (Flight *flight = learner->flights; flight < learner->flights + FLIGHTS && flight->marks; flight++) {
        for (size_t mark = 0; mark < mark_count(learner) && flight->marks[mark]; mark++)
            backend->table->fence_destroy(backend, flight->marks[mark]);
        if (flight->done)
            backend->table->fence_destroy(backend, flight->done);
        free(flight->marks);
    }
    if (learner->pinned)
        backend->table->unpin(backend, learner->ledgers);
    free(learner->ledgers);
}

Status learner_accumulate(Learner *learner, int index, const Batch *batch, const void *inputs)
{
    Fence **marks = learner->flights[learner->queued % FLIGHTS].marks + (size_t)index * MARK_COUNT;
    Plan *plan = NULL;
    TRY(plan_find(learner, ENTRY_TRAIN, index, batch, &plan));
    TRY(DEVICE(learner, fence_place, marks[MARK_START], LANE_COMPUTE));
    if (index == 0)
        TRY(plan_run(learner, &learner->plans[ROUTINE_SAVE_BUFFERS], PASS_FORWARD));
    TRY(plan_load(learner, plan, COPY_ON_DEVICE, inputs));
    TRY(plan_run(learner, plan, PASS_FORWARD));
    TRY(DEVICE(learner, fence_place, marks[MARK_FORWARD], LANE_COMPUTE));
    TRY(plan_run(learner, plan, PASS_BACKWARD));
    return DEVICE(learner, fence_place, marks[MARK_BACKWARD], LANE_COMPUTE);
}

Status learner_update(Learner *learner, const StepOrder *order)
{
    assert(learner->queued - learner->retired < LEARNER_MAX_QUEUED_STEPS);
    Flight *flight = &learner->flights[learner->queued++ % FLIGHTS];
    Ledger *host = flight->ledger;
    Ledger *device = learner->blocks[REGION_LEDGER];
    for (size_t group = 0; group < OPTIMIZER_MAX_GROUPS; group++)
        host->rates[group] = (float)order->rates[group];
    memcpy(host->votes, order->votes, sizeof order->votes);

    size_t order_bytes = offsetof(Ledger, meters) - offsetof(Ledger, rates);
    Transfer send_order = {LANE_COMPUTE, COPY_TO_DEVICE, device->rates, host->rates, order_bytes};
    Transfer fetch_report = {LANE_COMPUTE, COPY_TO_HOST, host, device, sizeof *host};
    TRY(DEVICE(learner, transfer, &send_order));
    TRY(plan_run(learner, &learner->plans[ROUTINE_UPDATE], PASS_FORWARD));
    TRY(DEVICE(learner, transfer, &fetch_report));
    return DEVICE(learner, fence_place, flight->done, LANE_COMPUTE);
}

Status learner_retire(Learner *learner, StepReport *report)
{
    assert(learner->retired < learner->queued);
    Backend *backend = learner->backend;
    const Flight *flight = &learner->flights[learner->retired % FLIGHTS];
    TRY(backend_await(backend, flight->done));
    learner->retired++;

    const Ledger *ledger = flight->ledger;
    *report = (StepReport){.gradient_norm = ledger->control[CONTROL_GRADIENT_NORM],
                           .loss_scale = ledger->loss_scale[0],
                           .skipped = ledger->control[CONTROL_SKIP] != 0};
    memcpy(report->votes, ledger->votes, sizeof report->votes);
    for (size_t i = 0; i < TASK_MAX_METERS; i++)
        report->meters[i] = ledger->meters[i][0];
    for (Fence **marks = flight->marks; marks < flight->marks + mark_count(learner); marks += MARK_COUNT) {
        report->forward_seconds +=
            backend->table->fence_seconds(backend, marks[MARK_START], marks[MARK_FORWARD]);
        report->backward_seconds +=
            backend->table->fence_seconds(backend, marks[MARK_FORWARD], marks[MARK_BACKWARD]);
    }
    return STATUS_OK;
}

Status learner_time_calls(Learner *learner, JobTimer *timer, void *context)
{
    void *scratch = learner->blocks[BLOCK_SCRATCH];
    TRY(program_time(&learner->latest->programs[PASS_FORWARD], scratch, timer, context));
    TRY(program_time(&learner->latest->programs[PASS_BACKWARD], scratch, timer, context));
    return program_time(&learner->plans[ROUTINE_UPDATE].programs[PASS_FORWARD], scratch, timer, context);
}
