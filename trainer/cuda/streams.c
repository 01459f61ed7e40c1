/* Ordering and replaying work: a stream is a stream, an event an event, and a recording an executable graph.
 */
#include "trainer/cuda/gpu.h"

Status gpu_event_create(Backend *backend, Event **event)
{
    (void)backend;
    cudaEvent_t made = NULL;
    TRY(gpu_check(cudaEventCreateWithFlags(&made, cudaEventDefault), "create an event"));
    *event = (Event *)made;
    return STATUS_OK;
}

void gpu_event_destroy(Backend *backend, Event *event)
{
    (void)backend;
    if (event)
        cudaEventDestroy((cudaEvent_t)event);
}

Status gpu_event_record(Backend *backend, Event *event, Stream stream)
{
    return gpu_check(cudaEventRecord((cudaEvent_t)event, gpu_of(backend)->streams[stream]),
                     "record an event");
}

Status gpu_stream_wait(Backend *backend, Event *event, Stream stream)
{
    return gpu_check(cudaStreamWaitEvent(gpu_of(backend)->streams[stream], (cudaEvent_t)event, 0),
                     "order its streams");
}

cudaError_t gpu_query(cudaEvent_t event)
{
    cudaError_t error = cudaEventQuery(event);
    if (error == cudaErrorNotReady)
        cudaGetLastError(); /* or a library could take it for a failure of its own */
    return error;
}

Status gpu_event_poll(Backend *backend, Event *event, bool *passed)
{
    cudaError_t error = gpu_query((cudaEvent_t)event);
    *passed = false;
    if (error != cudaErrorNotReady)
        TRY(gpu_check(error, "finish its work"));
    /* Asked afterwards, as a collective that fails may simply end and leave partial sums. */
    TRY(collectives_health(gpu_of(backend)));
    *passed = error == cudaSuccess;
    return STATUS_OK;
}

double gpu_event_seconds(Backend *backend, Event *from, Event *to)
{
    (void)backend;
    float milliseconds = 0;
    if (cudaEventElapsedTime(&milliseconds, (cudaEvent_t)from, (cudaEvent_t)to) != cudaSuccess)
        cudaGetLastError(); /* one was never placed */
    return milliseconds / 1000.0;
}

/* The thread-local mode leaves NCCL's threads free to call CUDA meanwhile. */
Status gpu_record_begin(Backend *backend)
{
    return gpu_check(cudaStreamBeginCapture(gpu_stream(backend), cudaStreamCaptureModeThreadLocal),
                     "capture a CUDA graph");
}

Status gpu_record_end(Backend *backend, Recording **recording)
{
    cudaGraph_t graph = NULL;
    cudaGraphExec_t executable = NULL;
    TRY(gpu_check(cudaStreamEndCapture(gpu_stream(backend), &graph), "capture a CUDA graph"));
    Status status = gpu_check(cudaGraphInstantiate(&executable, graph, 0), "instantiate a CUDA graph");
    cudaGraphDestroy(graph);
    *recording = (Recording *)executable;
    return status;
}

Status gpu_replay(Backend *backend, Recording *recording)
{
    return gpu_check(cudaGraphLaunch((cudaGraphExec_t)recording, gpu_stream(backend)), "launch a CUDA graph");
}

void gpu_recording_destroy(Backend *backend, Recording *recording)
{
    (void)backend;
    if (recording)
        cudaGraphExecDestroy((cudaGraphExec_t)recording);
}
