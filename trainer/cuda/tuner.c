/* Times all the candidates, and then checks them from the fastest down. */
#include "trainer/cuda/tuner.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "trainer/cuda/specimen.h"

/* Anything quicker than this is repeated within one graph, so that launching the graph counts for little. */
static const double LEAST_SECONDS = 1e-3;
enum { MOST_REPEATS = 32 };

/* The plain method is not timed again if its first run, less the loading of its code, was far too slow. */
static const double LOADING_SECONDS = 0.02;
enum { HOPELESS_FACTOR = 2 };

/* A fast candidate hangs if it takes this much longer than a multiple of the plain method's time. One poll
 * counts for little, however long it took, as the process may have been suspended. */
static const double PATIENCE_SECONDS = 60;
static const double LONGEST_POLL_SECONDS = 0.1;
enum { PATIENCE_FACTOR = 10 };

typedef struct {
    Candidates *list;
    Backend *backend;
    Specimen specimen;
    Job jobs[MAX_CANDIDATES];
    double seconds[MAX_CANDIDATES]; /* infinite for one that is out */
    double plain_seconds;           /* of its first run */
    Event *start;
    Event *end;
} Trial;

/* The most scratch that a job needs, of those that need less than `bound`; the plain one's at least. */
static size_t most_scratch(const Trial *trial, size_t bound)
{
    size_t most = trial->jobs[0].scratch_bytes;
    for (const Job *job = trial->jobs; job < trial->jobs + trial->list->count; job++)
        if (job->scratch_bytes > most && job->scratch_bytes < bound)
            most = job->scratch_bytes;
    return most;
}

/* Where memory is short, the jobs that need most are left without. Fails if there is no room even so. The
 * trial must be closed in any case. */
static Status trial_open(Candidates *list, Trial **opened)
{
    Trial *trial = *opened = memory_new(1, sizeof *trial);
    trial->list = list;
    trial->backend = &list->gpu->backend;
    for (size_t i = 0; i < list->count; i++) {
        trial->jobs[i].call = *list->call;
        trial->seconds[i] = INFINITY;
        TRY(candidate_prepare(list->gpu, &list->items[i], &trial->jobs[i]));
    }
    for (size_t bytes = most_scratch(trial, SIZE_MAX);
         specimen_create(trial->backend, list->call, bytes, &trial->specimen) != STATUS_OK;
         bytes = most_scratch(trial, bytes))
        if (bytes == trial->jobs[0].scratch_bytes)
            return STATUS_FAILED;
    for (size_t i = 0; i < list->count; i++) {
        trial->jobs[i].call = trial->specimen.actual;
        trial->jobs[i].scratch = trial->specimen.scratch;
    }
    TRY(gpu_event_create(trial->backend, &trial->start));
    return gpu_event_create(trial->backend, &trial->end);
}

static void trial_close(Trial *trial)
{
    gpu_event_destroy(trial->backend, trial->start);
    gpu_event_destroy(trial->backend, trial->end);
    specimen_free(&trial->specimen);
    free(trial);
}

/* Others, such as a fault of the memory, are the card's own. */
static bool is_kernels_fault(cudaError_t error)
{
    return error == cudaErrorIllegalAddress || error == cudaErrorMisalignedAddress ||
           error == cudaErrorIllegalInstruction || error == cudaErrorInvalidAddressSpace ||
           error == cudaErrorInvalidPc || error == cudaErrorHardwareStackError || error == cudaErrorAssert ||
           error == cudaErrorLaunchFailure;
}

/* Waits for what has been queued for candidate `index`. */
static Status await(Trial *trial, size_t index)
{
    Gpu *gpu = trial->list->gpu;
    const Candidate *candidate = &trial->list->items[index];
    double patience = index > 0 ? PATIENCE_SECONDS + PATIENCE_FACTOR * trial->plain_seconds : INFINITY;
    cudaEvent_t end = (cudaEvent_t)trial->end;
    cudaError_t error = cudaEventRecord(end, gpu_stream(trial->backend));
    if (error == cudaSuccess)
        error = gpu_query(end);
    for (double polled = clock_now(); error == cudaErrorNotReady; error = gpu_query(end)) {
        TRY(gpu_pause(gpu));
        double now = clock_now();
        patience -= fmin(now - polled, LONGEST_POLL_SECONDS);
        polled = now;
        if (patience < 0) {
            candidate_crashed(gpu, candidate, "it never finished");
            raise(SIGKILL);
        }
    }
    Status status = gpu_check(error, "finish its work");
    if (index > 0 && is_kernels_fault(error))
        candidate_crashed(gpu, candidate, error_message());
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
    TRY(gpu_event_record(trial->backend, trial->start, STREAM_COMPUTE));
    return recording ? gpu_replay(trial->backend, recording) : queue(trial, job, repeats);
}

/* Runs candidate `index`, from a graph if that is asked for and works on this card. It is no failure if it
 * refuses to: `seconds`, for each repeat, is then infinite. */
static Status run(Trial *trial, size_t index, bool as_graph, int repeats, double *seconds)
{
    const Job *job = &trial->jobs[index];
    *seconds = INFINITY;
    if (job->scratch_bytes > trial->specimen.scratch_bytes) {
        error_set("there is no room for its scratch");
        return STATUS_OK;
    }
    Recording *recording = NULL;
    Status launched =
        as_graph && trial->backend->replays ? record(trial, job, repeats, &recording) : STATUS_OK;
    if (launched == STATUS_OK)
        launched = launch(trial, job, repeats, recording);
    if (launched != STATUS_OK)
        cudaGetLastError();
    Status status = await(trial, index);
    gpu_recording_destroy(trial->backend, recording);
    *seconds = launched == STATUS_OK ? gpu_event_seconds(trial->backend, trial->start, trial->end) / repeats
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

/* By candidate `index`. */
static Status compute_expected(Trial *trial, size_t index, double *seconds)
{
    trial->specimen.exact = index > 0;
    trial->jobs[index].call = trial->specimen.expected;
    TRY(specimen_fill(&trial->specimen));
    TRY(run(trial, index, false, 1, seconds));
    trial->jobs[index].call = trial->specimen.actual;
    return isinf(*seconds) ? STATUS_FAILED : STATUS_OK; /* with the candidate's reason */
}

/* One that gives other results than are expected is out. */
static Status compare_candidate(Trial *trial, size_t index)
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
    candidate_reject(trial->list->gpu, trial->list->call->kind, &trial->list->items[index], error_message());
    return STATUS_OK;
}

/* Against the plain method, and then against itself. */
static Status check_candidate(Trial *trial, size_t index)
{
    double seconds = 0;
    if (trial->specimen.exact)
        TRY(compute_expected(trial, 0, &seconds));
    TRY(compare_candidate(trial, index));
    if (isinf(trial->seconds[index]) || !trial->list->gpu->options.deterministic)
        return STATUS_OK;
    TRY(compute_expected(trial, index, &seconds));
    return compare_candidate(trial, index);
}

static Status race(Trial *trial, bool competes, size_t *best)
{
    TRY(compute_expected(trial, 0, &trial->plain_seconds));
    for (size_t i = 1; i < trial->list->count; i++)
        TRY(time_candidate(trial, i));
    if (competes && isinf(trial->seconds[fastest(trial)]))
        gpu_notice(trial->list->gpu, "refused", "%s takes the plain, slow method, as no other runs: %s",
                   call_name(trial->list->call->kind), error_message());
    if (competes && trial->plain_seconds - LOADING_SECONDS < HOPELESS_FACTOR * trial->seconds[fastest(trial)])
        TRY(time_candidate(trial, 0));
    while ((*best = fastest(trial)) > 0) {
        TRY(check_candidate(trial, *best));
        if (!isinf(trial->seconds[*best]))
            break;
    }
    return STATUS_OK;
}

static bool any_fast_has_room(const Trial *trial)
{
    bool any = false;
    for (size_t i = 1; i < trial->list->count; i++)
        any |= trial->jobs[i].scratch_bytes <= trial->specimen.scratch_bytes;
    return any;
}

static bool was_fair(const Trial *trial)
{
    bool contested = false;
    for (size_t i = 1; i < trial->list->count; i++)
        contested |= !isinf(trial->seconds[i]);
    return contested && trial->specimen.scratch_bytes == most_scratch(trial, SIZE_MAX);
}

Status tuner_pick(Candidates *list, bool competes, Verdict *verdict)
{
    *verdict = (Verdict){.best = list->count == 1 ? &list->items[0] : NULL};
    if (verdict->best)
        return STATUS_OK;
    Trial *trial = NULL;
    Status status = STATUS_OK;
    if (trial_open(list, &trial) == STATUS_OK && any_fast_has_room(trial)) {
        size_t index = 0;
        status = race(trial, competes, &index);
        *verdict = (Verdict){&list->items[index], was_fair(trial)};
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
