/* Running a list of calls, and replaying it from recordings where the backend can. */
#include "trainer/program.h"

#include <stdlib.h>

#include "base/memory.h"
#include "ipc/stage.h"

Status program_append(Program *program, const Call *call)
{
    Backend *backend = program->backend;
    const Kernel *kernel = &backend->table->kernels[call->op];
    Job job = {.call = *call};
    if (program->gate)
        TRY(gate_admit(program->gate, call));
    if (kernel->prepare)
        TRY(backend_check(backend, kernel->prepare(backend, &job)));
    stage_beat();

    program_forget(program);
    program->jobs = memory_grow(program->jobs, &program->job_capacity, program->job_count + 1, sizeof job);
    program->jobs[program->job_count++] = job;
    if (job.scratch_bytes > program->scratch_bytes)
        program->scratch_bytes = job.scratch_bytes;
    return STATUS_OK;
}

static Status run_jobs(Program *program, size_t first, size_t end, void *scratch)
{
    Backend *backend = program->backend;
    for (Job *job = program->jobs + first; job < program->jobs + end; job++) {
        job->scratch = scratch;
        Status status = backend_check(backend, backend->table->kernels[job->call.op].run(backend, job));
        if (status != STATUS_OK)
            return FAIL(status, "%s: %s", op_name(job->call.op), error_message());
        stage_set_wait(WAIT_NONE);
    }
    return STATUS_OK;
}

static Status record_jobs(Program *program, size_t first, size_t end, void *scratch)
{
    Backend *backend = program->backend;
    TRY(backend_check(backend, backend->table->record_begin(backend)));
    Status recorded = run_jobs(program, first, end, scratch);
    Status ended = backend->table->record_end(backend, &program->recordings[first]);
    TRY(recorded);
    return backend_check(backend, ended);
}

/* Recording executes nothing, so after a failure the jobs can simply be run. */
static Status replay_jobs(Program *program, size_t first, size_t end, void *scratch)
{
    Backend *backend = program->backend;
    if (backend->replays && !program->recordings[first] &&
        record_jobs(program, first, end, scratch) != STATUS_OK) {
        backend->replays = false;
        stage_notice("CUDA graphs failed and are off (%s)", error_message());
    }
    if (!backend->replays)
        return run_jobs(program, first, end, scratch);
    stage_beat();
    return backend_check(backend, backend->table->replay(backend, program->recordings[first]));
}

Status program_run(Program *program, void *scratch)
{
    bool replay = program->replay && program->has_run && program->backend->replays;
    program->has_run = true;
    if (!replay)
        return run_jobs(program, 0, program->job_count, scratch);

    if (!program->recordings)
        program->recordings = memory_new(program->job_count, sizeof(Recording *));
    for (size_t first = 0, end = 0; first < program->job_count; first = end) {
        bool collective = op_is_collective(program->jobs[first].call.op);
        while (end < program->job_count && op_is_collective(program->jobs[end].call.op) == collective)
            end++;
        /* A recording of one kernel saves no launch. */
        if (collective || end - first == 1)
            TRY(run_jobs(program, first, end, scratch));
        else
            TRY(replay_jobs(program, first, end, scratch));
    }
    return STATUS_OK;
}

static Status run_fenced(Program *program, void *scratch, Fence **fences)
{
    Backend *backend = program->backend;
    for (size_t i = 0; i <= program->job_count; i++)
        TRY(backend_check(backend, backend->table->fence_create(backend, &fences[i])));
    for (size_t i = 0; i <= program->job_count; i++) {
        TRY(backend_check(backend, backend->table->fence_place(backend, fences[i], LANE_COMPUTE)));
        if (i < program->job_count)
            TRY(run_jobs(program, i, i + 1, scratch));
    }
    return backend_await(backend, fences[program->job_count]);
}

Status program_time(Program *program, void *scratch, JobTimer *timer, void *context)
{
    Backend *backend = program->backend;
    Fence **fences = memory_new(program->job_count + 1, sizeof(Fence *));
    Status status = run_fenced(program, scratch, fences);
    for (size_t i = 0; i < program->job_count && status == STATUS_OK; i++)
        timer(context, &program->jobs[i], backend->table->fence_seconds(backend, fences[i], fences[i + 1]));
    for (size_t i = 0; i <= program->job_count && fences[i]; i++)
        backend->table->fence_destroy(backend, fences[i]);
    free(fences);
    return status;
}

void program_forget(Program *program)
{
    for (size_t i = 0; program->recordings && i < program->job_count; i++) {
        if (program->recordings[i])
            program->backend->table->recording_destroy(program->backend, program->recordings[i]);
    }
    free(program->recordings);
    program->recordings = NULL;
}

void program_free(Program *program)
{
    program_forget(program);
    free(program->jobs);
    *program = (Program){0};
}
