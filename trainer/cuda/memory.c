/* Device memory, and moving bytes to and from it. */
#include <string.h>

#include "base/memory.h"
#include "trainer/cuda/gpu.h"

/* The driver shares whole blocks of this size, so a smaller export would lay its neighbours open too. */
enum { SHARED_BLOCK_BYTES = 2 << 20 };

_Static_assert(sizeof(cudaIpcMemHandle_t) == BACKEND_SHARE_BYTES, "a share is one CUDA IPC handle");

Status gpu_allocate(Backend *backend, size_t bytes, void **memory)
{
    cudaError_t error = cudaMalloc(memory, bytes ? bytes : 1);
    Status status = gpu_check(error, "allocate memory");
    if (error == cudaErrorMemoryAllocation)
        return FAIL(status, "out of device memory: %zu MiB are needed and %zu MiB are free",
                    round_up(bytes, 1 << 20) >> 20, gpu_free_bytes(backend) >> 20);
    return status;
}

Status gpu_allocate_shared(Backend *backend, size_t bytes, void **memory,
                           unsigned char handle[BACKEND_SHARE_BYTES])
{
    TRY(gpu_allocate(backend, round_up(bytes ? bytes : 1, SHARED_BLOCK_BYTES), memory));
    cudaIpcMemHandle_t exported;
    Status status = gpu_check(cudaIpcGetMemHandle(&exported, *memory), "share memory by CUDA IPC");
    if (status != STATUS_OK) {
        gpu_release(backend, *memory);
        *memory = NULL;
        return status;
    }
    memcpy(handle, &exported, sizeof exported);
    return STATUS_OK;
}

void gpu_release(Backend *backend, void *memory)
{
    (void)backend;
    cudaFree(memory);
}

size_t gpu_free_bytes(Backend *backend)
{
    (void)backend;
    size_t available = 0;
    size_t total = 0;
    cudaMemGetInfo(&available, &total);
    return available;
}

Status gpu_pin(Backend *backend, void *host, size_t bytes)
{
    (void)backend;
    return gpu_check(cudaHostRegister(host, bytes, cudaHostRegisterDefault), "pin host memory");
}

void gpu_unpin(Backend *backend, void *host)
{
    (void)backend;
    if (cudaHostUnregister(host) != cudaSuccess)
        cudaGetLastError();
}

Status gpu_transfer(Backend *backend, const Transfer *transfer)
{
    static const enum cudaMemcpyKind kinds[] = {
        [COPY_TO_DEVICE] = cudaMemcpyHostToDevice,
        [COPY_TO_HOST] = cudaMemcpyDeviceToHost,
        [COPY_ON_DEVICE] = cudaMemcpyDeviceToDevice,
    };
    if (transfer->bytes == 0)
        return STATUS_OK;
    return gpu_check(cudaMemcpyAsync(transfer->to, transfer->from, transfer->bytes,
                                     kinds[transfer->direction], gpu_of(backend)->streams[transfer->stream]),
                     "copy memory");
}

Status gpu_set_bytes(Backend *backend, void *memory, int value, size_t bytes)
{
    if (bytes == 0)
        return STATUS_OK;
    return gpu_check(cudaMemsetAsync(memory, value, bytes, gpu_stream(backend)), "fill memory");
}
