/* Listing candidates, and leaving out those that are off. */
#include "trainer/cuda/candidates.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memo.h"
#include "base/memory.h"

/* Of all the card's memory: by what is free, choices would differ between runs. */
enum { WORKSPACE_SHARE = 16 };

static const size_t MAX_WORKSPACE_BYTES = (size_t)2 << 30;

static Candidate candidate_of(const Method *method, Engine *engine)
{
    Candidate candidate = {.method = method, .engine = engine};
    const char *dot = engine ? "." : "";
    const char *name = engine ? engine->name : "";
    snprintf(candidate.name, sizeof candidate.name, "%s%s%s", method->name, dot, name);
    snprintf(candidate.family, sizeof candidate.family, "%s%s%.*s", method->name, dot,
             (int)strcspn(name, "."), name);
    return candidate;
}

static Candidate *append(Candidates *list, Candidate candidate)
{
    if (list->count == MAX_CANDIDATES)
        return NULL;
    list->items[list->count] = candidate;
    return &list->items[list->count++];
}

Candidates *candidates_create(Gpu *gpu, const Call *call)
{
    Candidates *list = memory_new(1, sizeof *list);
    list->gpu = gpu;
    list->call = call;
    append(list, candidate_of(methods_of(call->kind), NULL));
    return list;
}

void candidates_free(Candidates *list)
{
    for (size_t i = 0; i < MAX_METHODS; i++)
        engines_free(&list->methods[i].engines);
    free(list);
}

/* ---- What is off ---- */

static void tell_off(Gpu *gpu, const char *key, const char *reason)
{
    const char *memo = gpu->backend.memo;
    gpu_notice(gpu, key, "%s, as %s%s%s", key, reason, memo ? "; to try it again, delete " : "",
               memo ? memo : "");
}

/* What is turned off after a crash: the engine in every form and direction, if the convolution was cuDNN's
 * alone, and otherwise our method. Anything narrower could take more crashes than a run has restarts. */
static char *crash_key(const Candidate *candidate, bool of_engine)
{
    if (of_engine)
        return string_format("cudnn%s is off", strchr(candidate->family, '.'));
    return string_format("%s is off", candidate->method->name);
}

void candidate_crashed(Gpu *gpu, const Candidate *candidate, const char *reason)
{
    char *key = crash_key(candidate, text_after(candidate->family, "cudnn.") != NULL);
    memo_put(gpu->backend.memo, key, reason);
    tell_off(gpu, key, reason);
    free(key);
}

void candidate_reject(Gpu *gpu, CallKind kind, const Candidate *candidate, const char *reason)
{
    char *key = string_format(METHOD_OFF_KEY, call_name(kind), candidate->family);
    gpu_notice(gpu, key, "%s, as %s; the run goes on without it", key, reason);
    free(key);
}

static bool is_off(const Candidates *list, const Candidate *candidate)
{
    char *keys[] = {string_format(METHOD_OFF_KEY, call_name(list->call->kind), candidate->family),
                    crash_key(candidate, false), crash_key(candidate, candidate->method->form != NULL)};
    bool off = false;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        char *reason = memo_get(list->gpu->backend.memo, keys[i]);
        if (reason)
            tell_off(list->gpu, keys[i], reason);
        off |= reason != NULL;
        free(reason);
        free(keys[i]);
    }
    return off;
}

/* ---- Adding ---- */

static size_t index_of(const Candidates *list, const Method *method)
{
    return (size_t)(method - methods_of(list->call->kind));
}

/* Empty, with the reason as the latest error, if cuDNN has none. */
static Engines *engines_of(Candidates *list, const Method *method)
{
    Engines *engines = &list->methods[index_of(list, method)].engines;
    if (engines->graph.part_count == 0) {
        method_graph(method, list->call, &engines->graph);
        engines_list(list->gpu->planner, engines);
    }
    return engines;
}

/* The next engine that sums in fp32, builds and fits. `compiled` is how many more may be of that kind. */
static Engine *next_engine(Candidates *list, const Method *method, int *compiled)
{
    Engines *engines = engines_of(list, method);
    size_t *next = &list->methods[index_of(list, method)].next;
    while (*next < engines->count) {
        Engine *engine = &engines->items[(*next)++];
        if (engine->rounds_sums || (engine->compiled && (*compiled)-- <= 0) ||
            engine_build(list->gpu->planner, engine) != STATUS_OK)
            continue;
        if (engine->workspace_bytes <= MAX_WORKSPACE_BYTES &&
            engine->workspace_bytes <= list->gpu->memory_bytes / WORKSPACE_SHARE)
            return engine;
        error_set("its engines need too much memory");
    }
    return NULL;
}

/* `compiled` is as for next_engine. */
static Candidate *add_next(Candidates *list, const Method *method, int *compiled)
{
    for (;;) {
        Engine *engine = method->engines ? next_engine(list, method, compiled) : NULL;
        if (method->engines ? !engine : list->methods[index_of(list, method)].next++ > 0)
            return NULL;
        Candidate candidate = candidate_of(method, engine);
        if (!is_off(list, &candidate))
            return append(list, candidate);
    }
}

void candidates_add_offered(Candidates *list)
{
    bool asked_cudnn = false;
    error_set("none of its engines is allowed"); /* unless cuDNN fails, and says why */
    for (const Method *method = list->items[0].method + 1; method->name; method++) {
        if (!method_offered(list->gpu, method, list->call))
            continue;
        int compiled = method->compiled;
        int wanted = method->engines ? method->engines : 1;
        while (wanted > 0 && add_next(list, method, &compiled))
            wanted--;
        asked_cudnn |= method->engines > 0;
    }
    if (asked_cudnn && list->count == 1)
        gpu_notice(list->gpu, "cuDNN", "%s takes the plain, slow method instead of cuDNN: %s",
                   call_name(list->call->kind), error_message());
}

/* The fast method that `name` starts with, if it takes the call. */
static const Method *find_method(const Candidates *list, const char *name)
{
    size_t length = strcspn(name, ".");
    for (const Method *method = list->items[0].method + 1; method->name; method++)
        if (strlen(method->name) == length && strncmp(method->name, name, length) == 0)
            return method_takes(list->gpu, method, list->call) ? method : NULL;
    return NULL;
}

Candidate *candidates_add_next(Candidates *list, const char *method)
{
    const Method *found = find_method(list, method);
    return found ? add_next(list, found, &(int){found->form ? 0 : found->compiled}) : NULL;
}

Candidate *candidates_add_named(Candidates *list, const char *name)
{
    if (strcmp(name, METHOD_PLAIN) == 0)
        return &list->items[0];
    const Method *method = find_method(list, name);
    const char *dot = strchr(name, '.');
    if (!method || !method->engines != !dot)
        return NULL;
    Engine *engine = dot ? engines_find(engines_of(list, method), dot + 1) : NULL;
    if (dot && (!engine || engine_build(list->gpu->planner, engine) != STATUS_OK))
        return NULL;
    Candidate candidate = candidate_of(method, engine);
    return is_off(list, &candidate) ? NULL : append(list, candidate);
}

/* ---- One that has been chosen ---- */

Candidate *candidates_keep(Candidates *list, const Candidate *candidate)
{
    Candidate *kept = memory_new(1, sizeof *kept);
    Engines *engines = &list->methods[index_of(list, candidate->method)].engines;
    *kept = *candidate;
    kept->owned = *engines;
    *engines = (Engines){0};
    for (size_t i = 0; i < kept->owned.count; i++)
        if (&kept->owned.items[i] != kept->engine)
            engine_drop_plan(&kept->owned.items[i]);
    candidates_free(list);
    return kept;
}

void candidate_free(Candidate *candidate)
{
    if (candidate)
        engines_free(&candidate->owned);
    free(candidate);
}

static bool needs_finishing(const Job *job)
{
    const Candidate *candidate = job->plan;
    return call_convolves(job->call.kind) && !candidate->method->finishes;
}

Status candidate_prepare(Gpu *gpu, Candidate *candidate, Job *job)
{
    const Kernel *kernel = method_kernel(candidate->method);
    job->plan = candidate;
    job->method = candidate->family;
    job->scratch_bytes = 0;
    if (kernel->prepare)
        TRY(kernel->prepare(&gpu->backend, job));
    return needs_finishing(job) ? gpu_finish_conv_prepare(&gpu->backend, job) : STATUS_OK;
}

Status candidate_run(Backend *backend, const Job *job)
{
    const Candidate *candidate = job->plan;
    TRY(method_kernel(candidate->method)->run(backend, job));
    return needs_finishing(job) ? gpu_finish_conv(backend, job) : STATUS_OK;
}
