/* The two streams that kernels run on. Every kernel takes the compute stream and its handles from the Gpu, so
 * work is set aside by exchanging those for the other track's. */
#include "trainer/cuda/gpu.h"

static void change_tracks(Gpu *gpu)
{
    Track other = gpu->other;
    gpu->other = (Track){gpu->streams[STREAM_COMPUTE], gpu->planner, gpu->cublas};
    gpu->streams[STREAM_COMPUTE] = other.stream;
    gpu->planner = other.planner;
    gpu->cublas = other.cublas;
}

Status tracks_open(Gpu *gpu)
{
    TRY(gpu_check(cudaStreamCreateWithFlags(&gpu->other.stream, cudaStreamNonBlocking), "create a stream"));
    TRY(gpu_check(cudaEventCreateWithFlags(&gpu->crossing, cudaEventDisableTiming), "create an event"));
    for (int track = 0; track < 2; track++) {
        TRY(convolutions_open(gpu));
        TRY(cublas_open(gpu));
        change_tracks(gpu);
    }
    return STATUS_OK;
}

void tracks_close(Gpu *gpu)
{
    for (int track = 0; track < 2; track++) {
        cublas_close(gpu);
        convolutions_close(gpu);
        change_tracks(gpu);
    }
    if (gpu->crossing)
        cudaEventDestroy(gpu->crossing);
    if (gpu->other.stream)
        cudaStreamDestroy(gpu->other.stream);
}

/* Has the compute stream wait for all that the other has been given. */
static Status await_other(Gpu *gpu)
{
    TRY(gpu_check(cudaEventRecord(gpu->crossing, gpu->other.stream), "record an event"));
    return gpu_check(cudaStreamWaitEvent(gpu->streams[STREAM_COMPUTE], gpu->crossing, 0),
                     "order its streams");
}

Status gpu_aside_begin(Backend *backend)
{
    change_tracks(gpu_of(backend));
    Status status = await_other(gpu_of(backend));
    if (status != STATUS_OK)
        change_tracks(gpu_of(backend));
    return status;
}

void gpu_aside_end(Backend *backend)
{
    change_tracks(gpu_of(backend));
}

Status gpu_aside_join(Backend *backend)
{
    return await_other(gpu_of(backend));
}
