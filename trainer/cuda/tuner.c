/* Times all the candidates, and then checks them from the fastest down. */
#include "trainer/cuda/tuner.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/cuda/specimen.h"

/* Anything quicker than this is repeated within one graph, so that launching the graph counts for little. */
static const double LEAST_SECONDS = 1e-3;
enum { MOST_REPEATS = 32 };

/* The plain method is not timed again if its first run, less the loading of its code, was far too slow. */
static const double LOADING_SECONDS = 0.02;
enum { HOPELESS_FACTOR = 2 };

typedef struct {
    Candidates *list;
    Backend *backend;
    Specimen specimen;
    Job jobs[MAX_CANDIDATES];
    double seconds[MAX_CANDIDATES]; /* infinite for one that is out */
    Fence *start;
    Fence *end;
} Trial;

/* Fails if there is no room. The trial must be closed in any case. */
static Status trial_open(Candidates *list, Trial **opened)
{
    Trial *trial = *opened = memory_new(1, sizeof *trial);
    trial->list = list;
    trial->backend = &list->gpu->backend;
    size_t scratch_bytes = 0;
    for (size_t i = 0; i < list->count; i++) {
        trial->jobs[i].call = *list->call;
        trial->seconds[i] = INFINITY;
        TRY(candidate_prepare(list->gpu, &list->items[i], &trial->jobs[i]));
        if (trial->jobs[i].scratch_bytes > scratch_bytes)
            scratch_bytes = trial->jobs[i].scratch_bytes;
    }
    TRY(specimen_create(trial->backend, list->call, scratch_bytes, &trial->specimen));
    for (size_t i = 0; i < list->count; i++) {
        trial->jobs[i].call = trial->specimen.actual;
        trial->jobs[i].scratch = trial->specimen.scratch;
    }
    TRY(gpu_fence_create(trial->backend, &trial->start));
    return gpu_fence_create(trial->backend, &trial->end);
}

static void trial_close(Trial *trial)
{
    gpu_fence_destroy(trial->backend, trial->start);
    gpu_fence_destroy(trial->backend, trial->end);
    specimen_free(&trial->specimen);
    free(trial);
}

/* Waits for what has been queued for candidate `index`, which is to blame if the device fails. */
static Status await(Trial *trial, size_t index)
{
    Gpu *gpu = trial->list->gpu;
    cudaError_t error = cudaEventRecord((cudaEvent_t)trial->end, gpu_stream(trial->backend));
    while (error == cudaSuccess && (error = cudaEventQuery((cudaEvent_t)trial->end)) == cudaErrorNotReady) {
        TRY(gpu_pause(gpu));
        error = cudaSuccess;
    }
    Status status = gpu_check(error, "finish its work");
    if (status != STATUS_OK && index > 0)
        candidate_crashed(gpu, &trial->list->items[index], error_message());
    return status;
}

static Status queue(Trial *trial, const Job *job, int repeats)
{
    for (int i = 0; i < repeats; i++)
        TRY(candidate_run(trial->backend, job));
    return STATUS_OK;
}

static Status record(Trial *trial, const Job *job, int repeats, Recording **recording)
{
    TRY(gpu_record_begin(trial->backend));
    Status queued = queue(trial, job, repeats);
    Status ended = gpu_record_end(trial->backend, recording);
    return queued != STATUS_OK ? queued : ended;
}

/* The first launch of a graph also uploads it, which shows when its kernels are short. */
static Status launch(Trial *trial, const Job *job, int repeats, Recording *recording)
{
    if (recording && repeats > 1)
        TRY(gpu_replay(trial->backend, recording));
    TRY(gpu_fence_place(trial->backend, trial->start, LANE_COMPUTE));
    return recording ? gpu_replay(trial->backend, recording) : queue(trial, job, repeats);
}

/* Runs candidate `index`, from a graph if that is asked for and works on this card. It is no failure if it
 * refuses to: `seconds`, for each repeat, is then infinite. */
static Status run(Trial *trial, size_t index, bool as_graph, int repeats, double *seconds)
{
    const Job *job = &trial->jobs[index];
    Recording *recording = NULL;
    Status launched =
        as_graph && trial->backend->replays ? record(trial, job, repeats, &recording) : STATUS_OK;
    if (launched == STATUS_OK)
        launched = launch(trial, job, repeats, recording);
    if (launched != STATUS_OK)
        cudaGetLastError();
    Status status = await(trial, index);
    gpu_recording_destroy(trial->backend, recording);
    *seconds = launched == STATUS_OK ? gpu_fence_seconds(trial->backend, trial->start, trial->end) / repeats
                                     : INFINITY;
    return status;
}

/* As a step will run it: launched one by one, short kernels would be ranked by what launching them costs. */
static Status time_candidate(Trial *trial, size_t index)
{
    double *seconds = &trial->seconds[index];
    TRY(run(trial, index, false, 1, seconds)); /* loads its code, which a capture does not allow */
    if (!isinf(*seconds))
        TRY(run(trial, index, true, 1, seconds));
    if (*seconds >= LEAST_SECONDS)
        return STATUS_OK;
    return run(trial, index, true, (int)fmin(ceil(LEAST_SECONDS / *seconds), MOST_REPEATS), seconds);
}

static size_t fastest(const Trial *trial)
{
    size_t best = 0;
    for (size_t i = 1; i < trial->list->count; i++)
        if (trial->seconds[i] < trial->seconds[best])
            best = i;
    return best;
}

static Status compute_expected(Trial *trial, double *seconds)
{
    trial->jobs[0].call = trial->specimen.expected;
    TRY(specimen_fill(&trial->specimen));
    TRY(run(trial, 0, false, 1, seconds));
    trial->jobs[0].call = trial->specimen.actual;
    return isinf(*seconds) ? STATUS_FAILED : STATUS_OK; /* with the plain method's reason */
}

/* One that is wrong is out. */
static Status check_candidate(Trial *trial, size_t index)
{
    double seconds = 0;
    TRY(specimen_reset(&trial->specimen));
    TRY(run(trial, index, true, 1, &seconds));
    Status compared = specimen_compare(&trial->specimen);
    TRY(await(trial, index));
    TRY(compared);
    if (!isinf(seconds) && specimen_judge(&trial->specimen) == STATUS_OK)
        return STATUS_OK;
    trial->seconds[index] = INFINITY;
    candidate_reject(trial->list->gpu, trial->list->call->op, &trial->list->items[index], error_message());
    return STATUS_OK;
}

static Status race(Trial *trial, bool competes, size_t *best)
{
    double plain_seconds = 0;
    TRY(compute_expected(trial, &plain_seconds));
    for (size_t i = 1; i < trial->list->count; i++)
        TRY(time_candidate(trial, i));
    if (competes && isinf(trial->seconds[fastest(trial)]))
        gpu_notice(trial->list->gpu, "refused", "%s takes the plain, slow method, as no other runs: %s",
                   op_name(trial->list->call->op), error_message());
    if (competes && plain_seconds - LOADING_SECONDS < HOPELESS_FACTOR * trial->seconds[fastest(trial)])
        TRY(time_candidate(trial, 0));
    while ((*best = fastest(trial)) > 0) {
        TRY(check_candidate(trial, *best));
        if (!isinf(trial->seconds[*best]))
            break;
    }
    return STATUS_OK;
}

Status tuner_pick(Candidates *list, bool competes, Candidate **best)
{
    *best = list->count == 1 ? &list->items[0] : NULL;
    if (*best)
        return STATUS_OK;
    Trial *trial = NULL;
    Status status = STATUS_OK;
    if (trial_open(list, &trial) == STATUS_OK) {
        size_t index = 0;
        status = race(trial, competes, &index);
        *best = &list->items[index];
    }
    trial_close(trial);
    return status;
}

Status tuner_try(Candidates *list, Candidate *candidate, bool *runs)
{
    Trial *trial = NULL;
    double seconds = INFINITY;
    Status status = trial_open(list, &trial);
    if (status == STATUS_OK)
        status = run(trial, (size_t)(candidate - list->items), false, 1, &seconds);
    *runs = !isinf(seconds);
    trial_close(trial);
    return status;
}
