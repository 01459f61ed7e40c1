/* Streams, events and graphs. A stream runs only as far as something waits for it, so work that lacks a wait
 * for its input runs before that input exists. */
#include <stdalign.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "tests/emulation/emulation.h"

/* So long that the tuner repeats nothing. */
enum { DEFAULT_TICK_MICROSECONDS = 10000 };

typedef struct Work {
    struct Work *next;
    WorkFunction *function;
    int cost;
    size_t bytes;
    alignas(max_align_t) char arguments[];
} Work;

typedef struct {
    Work *first;
    Work *last;
} Queue;

/* Never freed, since events and waits may outlive it. */
struct CUstream_st {
    cudaStream_t older;
    Queue queue;
    uint64_t queued;
    uint64_t done;
    int64_t ticks; /* the cost of all that was queued */
    bool destroyed;
};

/* The point at which a stream has done `count` pieces of work. */
typedef struct {
    cudaStream_t stream;
    uint64_t count;
} Mark;

struct CUevent_st {
    Mark mark;
    int64_t ticks;
    unsigned flags;
    bool asked;
    cudaStream_t captured; /* the stream, if it was last recorded in a capture */
};

struct CUgraph_st {
    Queue queue;
};

struct CUgraphExec_st {
    Queue queue;
};

static cudaStream_t newest_stream;

static _Thread_local struct {
    cudaStream_t stream;
    Queue queue;
    bool spoiled;
    /* A stream that has been drawn in. Its work goes into the graph as late as it may, and takes no time. */
    cudaStream_t branch;
    Queue branch_queue;
} capture;

static void queue_add(Queue *queue, WorkFunction *function, const void *arguments, size_t bytes, int cost)
{
    Work *work = memory_new(1, sizeof *work + bytes);
    *work = (Work){NULL, function, cost, bytes};
    memcpy(work->arguments, arguments, bytes);
    *(queue->first ? &queue->last->next : &queue->first) = work;
    queue->last = work;
}

static void queue_pop(Queue *queue)
{
    Work *work = queue->first;
    queue->first = work->next;
    free(work);
}

static void queue_clear(Queue *queue)
{
    while (queue->first)
        queue_pop(queue);
}

/* ---- Streams ---- */

cudaError_t stream_queue(cudaStream_t stream, WorkFunction *function, const void *arguments, size_t bytes,
                         int cost)
{
    LOCKED;
    require(stream && !stream->destroyed, "work was queued on the default stream or a destroyed one");
    if (stream == capture.stream) {
        queue_add(&capture.queue, function, arguments, bytes, cost);
        return cudaSuccess;
    }
    if (stream == capture.branch) {
        queue_add(&capture.branch_queue, function, arguments, bytes, 0);
        return cudaSuccess;
    }
    queue_add(&stream->queue, function, arguments, bytes, cost);
    stream->queued++;
    stream->ticks += cost;
    return cudaSuccess;
}

static bool reached(Mark mark)
{
    return !mark.stream || mark.stream->done >= mark.count;
}

/* Also the work of a wait. */
static bool run_until(void *arguments)
{
    Mark mark = *(const Mark *)arguments;
    while (!reached(mark)) {
        Work *work = mark.stream->queue.first;
        if (!work->function(work->arguments))
            return false;
        queue_pop(&mark.stream->queue);
        mark.stream->done++;
    }
    return true;
}

static cudaError_t advance(Mark mark)
{
    LOCKED;
    if (reached(mark))
        return device_error();
    memory_expose(true);
    bool arrived = run_until(&mark);
    memory_expose(false);
    return arrived ? device_error() : cudaErrorNotReady;
}

static void await(Mark mark)
{
    while (advance(mark) == cudaErrorNotReady)
        clock_sleep(1e-4);
}

void streams_drain(void)
{
    for (cudaStream_t stream = newest_stream; stream; stream = stream->older)
        await((Mark){stream, stream->queued});
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority)
{
    *leastPriority = 0;
    *greatestPriority = -1;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned int flags)
{
    LOCKED;
    require(flags == cudaStreamNonBlocking, "a stream would wait for the default stream");
    *pStream = memory_new(1, sizeof **pStream);
    (*pStream)->older = newest_stream;
    newest_stream = *pStream;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned int flags, int priority)
{
    (void)priority;
    return cudaStreamCreateWithFlags(pStream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    LOCKED;
    stream->destroyed = true;
    return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    LOCKED;
    cudaError_t error = outside_capture();
    return error != cudaSuccess ? error : advance((Mark){stream, stream->queued});
}

/* ---- Events ---- */

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned int flags)
{
    *event = memory_new(1, sizeof **event);
    (*event)->flags = flags;
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    free(event);
    return cudaSuccess;
}

/* An event that is recorded in a capture is only an edge of the graph, which none that tells time means to
 * be. */
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    LOCKED;
    bool captured = stream == capture.stream || stream == capture.branch;
    if (captured && !(event->flags & cudaEventDisableTiming))
        return outside_capture();
    *event = (struct CUevent_st){
        {stream, stream->queued}, stream->ticks, event->flags, false, captured ? stream : NULL};
    return cudaSuccess;
}

static cudaError_t add_edge(cudaStream_t from, cudaStream_t to)
{
    require(from == capture.stream ? !capture.branch || to == capture.branch : to == capture.stream,
            "only one branch of a capture is emulated");
    if (from == capture.stream)
        capture.branch = to;
    for (Queue *branch = &capture.branch_queue; to == capture.stream && branch->first; queue_pop(branch))
        queue_add(&capture.queue, branch->first->function, branch->first->arguments, branch->first->bytes, 0);
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int flags)
{
    LOCKED;
    if (event->captured)
        return add_edge(event->captured, stream);
    if (stream == capture.stream)
        return outside_capture();
    if (fault("wait"))
        return cudaSuccess;
    return flags ? cudaErrorInvalidValue
                 : stream_queue(stream, run_until, &event->mark, sizeof event->mark, 0);
}

/* The first answer is no, for callers that do not listen. */
cudaError_t cudaEventQuery(cudaEvent_t event)
{
    LOCKED;
    if (outside_capture() != cudaSuccess)
        return cudaErrorStreamCaptureUnsupported;
    bool asked = event->asked;
    event->asked = true;
    return asked || reached(event->mark) ? advance(event->mark) : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    cudaError_t error = outside_capture();
    if (error == cudaSuccess)
        await(event->mark);
    return error;
}

/* As on a card that others use too, a timing may be up to so many times too long. */
enum { JITTER = 16 };

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    LOCKED;
    if (!start->mark.stream || !end->mark.stream || ((start->flags | end->flags) & cudaEventDisableTiming))
        return cudaErrorInvalidResourceHandle;
    require(reached(start->mark) && reached(end->mark), "an event was timed before it had passed");
    *ms =
        (float)((end->ticks - start->ticks) * setting("MILLRACE_EMULATION_TICK", DEFAULT_TICK_MICROSECONDS)) /
        1000;
    if (fault("jitter"))
        *ms *= 1 + (float)(random_at((uint64_t)getpid(), (uint64_t)end->ticks) % JITTER);
    return cudaSuccess;
}

/* ---- Graphs ---- */

bool capturing(void)
{
    return capture.stream != NULL;
}

cudaError_t outside_capture(void)
{
    capture.spoiled = capture.stream != NULL;
    return capture.stream ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    require(stream && !capture.stream && mode == cudaStreamCaptureModeThreadLocal,
            "a capture was begun wrongly");
    capture.stream = stream;
    capture.spoiled = fault("graph");
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph)
{
    require(stream == capture.stream, "a capture was ended that had not begun");
    require(!capture.branch_queue.first, "a capture was ended before its branch was joined");
    capture.stream = capture.branch = NULL;
    if (capture.spoiled) {
        queue_clear(&capture.queue);
        return cudaErrorStreamCaptureInvalidated;
    }
    *pGraph = memory_new(1, sizeof **pGraph);
    (*pGraph)->queue = capture.queue;
    capture.queue = (Queue){0};
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph, unsigned long long flags)
{
    (void)flags;
    *pGraphExec = memory_new(1, sizeof **pGraphExec);
    for (const Work *work = graph->queue.first; work; work = work->next)
        queue_add(&(*pGraphExec)->queue, work->function, work->arguments, work->bytes, work->cost);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream)
{
    for (const Work *work = graphExec->queue.first; work; work = work->next)
        stream_queue(stream, work->function, work->arguments, work->bytes, work->cost);
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    queue_clear(&graph->queue);
    free(graph);
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec)
{
    queue_clear(&graphExec->queue);
    free(graphExec);
    return cudaSuccess;
}
