/* Runs the kernels that are written for both backends, sharing their items among the threads. */
#include "trainer/calls/portable.h"

#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/parallel.h"

/* An item may be a few instructions or thousands, so even few of them are shared out. */
enum { LEAST_TASK_ITEMS = 256, USUAL_TASKS = 64 };

typedef void Loop(const Call *call, int64_t first, int64_t end);

#define LOOP(KIND, name, ...)                                                      \
    static void name##_loop(const Call *restrict call, int64_t first, int64_t end) \
    {                                                                              \
        for (int64_t item = first; item < end; item++)                             \
            name##_item(call, item);                                               \
    }
FOR_PORTABLE_CALLS(LOOP)

typedef struct {
    const Call *call;
    Loop *loop;
    int64_t items;
    int64_t task_items;
} Work;

static void task(const void *context, int64_t index)
{
    const Work *work = context;
    work->loop(work->call, index * work->task_items, lesser((index + 1) * work->task_items, work->items));
}

static Status share_out(const Call *call, Loop *loop, int64_t items)
{
    int64_t task_items =
        lesser((items / USUAL_TASKS / LEAST_TASK_ITEMS + 1) * LEAST_TASK_ITEMS, PARALLEL_GRAIN);
    parallel_for(divide_up(items, task_items), task, &(Work){call, loop, items, task_items});
    return STATUS_OK;
}

Status run_portable(const Job *job)
{
    switch (job->call.kind) {
#define CASE(KIND, name, ...) \
    case KIND:                \
        return share_out(&job->call, name##_loop, name##_items(&job->call));
        FOR_PORTABLE_CALLS(CASE)
    default:
        return FAIL(STATUS_FAILED, "the CPU has no kernel for this call");
    }
}
