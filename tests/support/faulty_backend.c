/* The mistakes that kernels make, on demand. */
#include "tests/support/faulty_backend.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tests/support/reference.h"

enum { SCRATCH_BYTES = 100 };

struct Recording {
    Job job;
};

static Fault planted;
static Recording *being_recorded;

static Status prepare(Backend *backend, Job *job)
{
    (void)backend;
    job->scratch_bytes = SCRATCH_BYTES;
    return STATUS_OK;
}

static Status run_faulty_norm(const Job *job)
{
    float *y = job->call.operands[NORM_APPLY_Y].data;
    int64_t count = tensor_count(&job->call.operands[NORM_APPLY_Y]);
    unsigned char *scratch = job->scratch;
    float last = y[count - 1];
    bool in_place =
        y == job->call.operands[NORM_APPLY_X].data || y == job->call.operands[NORM_APPLY_RESIDUAL].data;
    /* In place, most faults would show as another. */
    if (in_place && planted != FAULT_NOT_IN_PLACE)
        return reference_oracle().compute(NULL, &job->call);
    if (planted == FAULT_NOT_IN_PLACE)
        memset(y, 0, (size_t)count * sizeof *y);
    TRY(reference_oracle().compute(NULL, &job->call));

    for (int64_t i = 0; i < count; i++) {
        y[i] *= planted == FAULT_INEXACT ? 1.0001F : 1;
        y[i] = planted == FAULT_LOSES_NAN && isnan(y[i]) ? 0 : y[i];
    }
    if (planted == FAULT_SKIPS_LAST)
        y[count - 1] = last;
    if (planted == FAULT_OVERRUN)
        y[count] = 0;
    if (planted == FAULT_OVERRUNS_SCRATCH)
        scratch[SCRATCH_BYTES] = 0;
    if (planted == FAULT_CHANGES_INPUT)
        *(float *)job->call.operands[NORM_APPLY_X].data = 100;
    if (planted == FAULT_TRUSTS_SCRATCH)
        y[0] = scratch[0];
    return STATUS_OK;
}

static Status run(Backend *backend, const Job *job)
{
    if (being_recorded) {
        being_recorded->job = *job;
        return STATUS_OK;
    }
    if (planted != FAULT_NONE && job->call.kind == CALL_NORM_APPLY &&
        job->call.operands[NORM_APPLY_Y].type == DTYPE_F32)
        return run_faulty_norm(job);
    return reference_oracle().compute(backend, &job->call);
}

static Status open_backend(const BackendOptions *options, Backend **backend)
{
    (void)options;
    *backend = faulty_backend(planted);
    return STATUS_OK;
}

static void close_backend(Backend *backend)
{
    (void)backend;
}

static Status allocate(Backend *backend, size_t bytes, void **memory)
{
    (void)backend;
    *memory = memory_new(bytes, 1);
    return STATUS_OK;
}

static void release(Backend *backend, void *memory)
{
    (void)backend;
    free(memory);
}

static Status transfer(Backend *backend, const Transfer *copy)
{
    (void)backend;
    memcpy(copy->to, copy->from, copy->bytes);
    return STATUS_OK;
}

/* Work is done at once, so events have nothing to do. */
static Status event_create(Backend *backend, Event **event)
{
    return allocate(backend, 1, (void **)event);
}

static void event_destroy(Backend *backend, Event *event)
{
    release(backend, event);
}

static Status event_record(Backend *backend, Event *event, Stream stream)
{
    (void)backend;
    (void)event;
    (void)stream;
    return STATUS_OK;
}

static Status event_poll(Backend *backend, Event *event, bool *passed)
{
    (void)backend;
    (void)event;
    *passed = true;
    return STATUS_OK;
}

static Status record_begin(Backend *backend)
{
    (void)backend;
    being_recorded = memory_new(1, sizeof *being_recorded);
    return STATUS_OK;
}

static Status record_end(Backend *backend, Recording **recording)
{
    (void)backend;
    *recording = being_recorded;
    being_recorded = NULL;
    return STATUS_OK;
}

static Status replay(Backend *backend, Recording *recording)
{
    return planted == FAULT_EMPTY_RECORDING ? STATUS_OK : run(backend, &recording->job);
}

static void recording_destroy(Backend *backend, Recording *recording)
{
    release(backend, recording);
}

Backend *faulty_backend(Fault fault)
{
    static BackendTable table = {
        .name = "faulty",
        .host_memory = true,
        .casts_weights = true,
        .fusions = FUSIONS_ALL,
        .error_message = error_message,
        .open = open_backend,
        .close = close_backend,
        .allocate = allocate,
        .release = release,
        .transfer = transfer,
        .event_create = event_create,
        .event_destroy = event_destroy,
        .event_record = event_record,
        .event_poll = event_poll,
        .record_begin = record_begin,
        .record_end = record_end,
        .replay = replay,
        .recording_destroy = recording_destroy,
    };
    static Backend backend = {.table = &table, .name = "the faulty backend", .identity = "faulty"};
    for (CallKind kind = 0; kind < CALL_COUNT; kind++)
        table.kernels[kind] = (Kernel){prepare, run};
    planted = fault;
    backend.replays = true;
    return &backend;
}
