/* Deals numbers out to threads, each with a fetcher. */
#include "loader/sweep.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "ipc/stage/beat.h"
#include "ipc/stage/life.h"

enum { VISITS_BETWEEN_MESSAGES = 64 };

typedef struct {
    Source *source;
    int64_t count;
    SweepVisit *visit;
    void *context;
    atomic_int threads;
    _Atomic int64_t next;
    atomic_bool interrupted;
} Sweep;

static void *take_turns(void *argument)
{
    Sweep *shared = argument;
    int thread = shared->threads++;
    Fetcher fetcher;
    fetcher_init(&fetcher, shared->source);
    for (int64_t i = shared->next++; i < shared->count && !shared->interrupted; i = shared->next++) {
        shared->visit(shared->context, &fetcher, thread, i);
        stage_beat();
        if (i % VISITS_BETWEEN_MESSAGES == 0 && stage_should_finish())
            shared->interrupted = true;
    }
    fetcher_free(&fetcher);
    return NULL;
}

/* The calling thread is one of them, so it does not matter if others cannot be started. */
Status sweep(Source *source, int64_t count, SweepVisit *visit, void *context)
{
    Sweep shared = {.source = source, .count = count, .visit = visit, .context = context};
    pthread_t *threads = memory_new((size_t)source->brief->threads, sizeof *threads);
    int started = 0;
    while (started < MIN(source->brief->threads, count) - 1 &&
           pthread_create(&threads[started], NULL, take_turns, &shared) == 0)
        started++;
    take_turns(&shared);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    free(threads);
    return shared.interrupted ? FAIL(STATUS_INTERRUPTED, "the look at the data was interrupted") : STATUS_OK;
}
