/* Running a list of calls, and replaying it from recordings where the backend can. */
#include "trainer/executable.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "ipc/stage/beat.h"
#include "ipc/stage/notice.h"
#include "ipc/stage/row.h"

Status executable_append(Executable *executable, const Call *call)
{
    return executable_append_job(executable, (Job){.call = *call});
}

Status executable_append_job(Executable *executable, Job job)
{
    Backend *backend = executable->backend;
    const Call *call = &job.call;
    const Kernel *kernel = &backend->table->kernels[call->kind];
    if (executable->gate)
        TRY(gate_admit(executable->gate, call));
    if (kernel->prepare)
        TRY(backend_check(backend, kernel->prepare(backend, &job)));
    stage_beat();

    executable_forget(executable);
    executable->jobs =
        memory_grow(executable->jobs, &executable->job_capacity, executable->job_count + 1, sizeof job);
    executable->jobs[executable->job_count++] = job;
    size_t main_bytes = executable->scratch_bytes - executable->aside_bytes;
    if (job.aside)
        executable->aside_bytes = MAX(executable->aside_bytes, round_up(job.scratch_bytes, TENSOR_ALIGNMENT));
    executable->scratch_bytes = executable->aside_bytes + MAX(main_bytes, job.aside ? 0 : job.scratch_bytes);
    return STATUS_OK;
}

static Status run_job(Backend *backend, const Job *job)
{
    const BackendTable *table = backend->table;
    if (job->aside)
        TRY(backend_check(backend, table->aside_begin(backend)));
    Status status = backend_check(backend, table->kernels[job->call.kind].run(backend, job));
    if (job->aside)
        table->aside_end(backend);
    return status == STATUS_OK ? status : FAIL(status, "%s: %s", call_name(job->call.kind), error_message());
}

static Status join(Backend *backend, bool *apart)
{
    bool was_apart = *apart;
    *apart = false;
    return was_apart ? backend_check(backend, backend->table->aside_join(backend)) : STATUS_OK;
}

static Status run_jobs(Executable *executable, size_t first, size_t end, void *scratch)
{
    bool apart = false;
    for (Job *job = executable->jobs + first; job < executable->jobs + end; job++) {
        job->scratch = job->aside || !scratch ? scratch : (char *)scratch + executable->aside_bytes;
        if (job->joins)
            TRY(join(executable->backend, &apart));
        TRY(run_job(executable->backend, job));
        apart |= job->aside;
        stage_set_wait(WAIT_NONE);
    }
    return join(executable->backend, &apart);
}

static Status record_jobs(Executable *executable, size_t first, size_t end, void *scratch)
{
    Backend *backend = executable->backend;
    TRY(backend_check(backend, backend->table->record_begin(backend)));
    Status recorded = run_jobs(executable, first, end, scratch);
    Status ended = backend->table->record_end(backend, &executable->recordings[first]);
    TRY(recorded);
    return backend_check(backend, ended);
}

/* Recording executes nothing, so after a failure the jobs can simply be run. */
static Status replay_jobs(Executable *executable, size_t first, size_t end, void *scratch)
{
    Backend *backend = executable->backend;
    if (backend->replays && !executable->recordings[first] &&
        record_jobs(executable, first, end, scratch) != STATUS_OK) {
        backend->replays = false;
        stage_notice("CUDA graphs failed and are off (%s)", error_message());
    }
    if (!backend->replays)
        return run_jobs(executable, first, end, scratch);
    stage_beat();
    return backend_check(backend, backend->table->replay(backend, executable->recordings[first]));
}

Status executable_run(Executable *executable, void *scratch)
{
    bool replay = executable->replay && executable->has_run && executable->backend->replays;
    executable->has_run = true;
    if (!replay)
        return run_jobs(executable, 0, executable->job_count, scratch);

    if (!executable->recordings)
        executable->recordings = memory_new(executable->job_count, sizeof(Recording *));
    for (size_t first = 0, end = 0; first < executable->job_count; first = end) {
        bool collective = call_is_collective(executable->jobs[first].call.kind);
        while (end < executable->job_count &&
               call_is_collective(executable->jobs[end].call.kind) == collective)
            end++;
        /* A recording of one kernel saves no launch. */
        if (collective || end - first == 1)
            TRY(run_jobs(executable, first, end, scratch));
        else
            TRY(replay_jobs(executable, first, end, scratch));
    }
    return STATUS_OK;
}

static Status run_timed(Executable *executable, void *scratch, Event **events)
{
    Backend *backend = executable->backend;
    for (size_t i = 0; i <= executable->job_count; i++)
        TRY(backend_check(backend, backend->table->event_create(backend, &events[i])));
    for (size_t i = 0; i <= executable->job_count; i++) {
        TRY(backend_check(backend, backend->table->event_record(backend, events[i], STREAM_COMPUTE)));
        if (i < executable->job_count)
            TRY(run_jobs(executable, i, i + 1, scratch));
    }
    return backend_await(backend, events[executable->job_count]);
}

Status executable_time(Executable *executable, void *scratch, JobTimer *timer, void *context)
{
    Backend *backend = executable->backend;
    Event **events = memory_new(executable->job_count + 1, sizeof(Event *));
    Status status = run_timed(executable, scratch, events);
    for (size_t i = 0; i < executable->job_count && status == STATUS_OK; i++)
        timer(context, &executable->jobs[i],
              backend->table->event_seconds(backend, events[i], events[i + 1]));
    for (size_t i = 0; i <= executable->job_count && events[i]; i++)
        backend->table->event_destroy(backend, events[i]);
    free(events);
    return status;
}

void executable_forget(Executable *executable)
{
    for (size_t i = 0; executable->recordings && i < executable->job_count; i++) {
        if (executable->recordings[i])
            executable->backend->table->recording_destroy(executable->backend, executable->recordings[i]);
    }
    free(executable->recordings);
    executable->recordings = NULL;
}

void executable_free(Executable *executable)
{
    executable_forget(executable);
    free(executable->jobs);
    *executable = (Executable){0};
}
