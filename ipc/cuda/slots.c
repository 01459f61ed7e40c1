/* The loader's CUDA plug-in. It only ever copies, so it takes no turns on the device from the trainer. */
#include "ipc/cuda/slots.h"

#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

typedef struct {
    DeviceOffer offer;
    char *memory;
    void *pinned;
    cudaStream_t stream;
    cudaEvent_t arrived;
    pthread_mutex_t lock; /* of the stream and the event */
} Slots;

_Static_assert(sizeof(cudaIpcMemHandle_t) == sizeof((DeviceOffer){0}.handle), "an offer holds one handle");

static Status check(cudaError_t error, const char *action)
{
    if (error == cudaSuccess)
        return STATUS_OK;
    return FAIL(STATUS_FAILED, "CUDA IPC cannot %s: %s", action, cudaGetErrorString(error));
}

static void slots_close(void *opened)
{
    Slots *slots = opened;
    cudaSetDevice(slots->offer.device);
    if (slots->arrived)
        cudaEventDestroy(slots->arrived);
    if (slots->stream)
        cudaStreamDestroy(slots->stream);
    if (slots->pinned)
        cudaHostUnregister(slots->pinned);
    if (slots->memory)
        cudaIpcCloseMemHandle(slots->memory);
    pthread_mutex_destroy(&slots->lock);
    free(slots);
}

static Status attach(Slots *slots)
{
    cudaIpcMemHandle_t handle;
    memcpy(&handle, slots->offer.handle, sizeof handle);
    TRY(check(cudaSetDevice(slots->offer.device), "use the trainer's GPU"));
    TRY(check(cudaIpcOpenMemHandle((void **)&slots->memory, handle, cudaIpcMemLazyEnablePeerAccess),
              "open the trainer's memory"));
    TRY(check(cudaStreamCreateWithFlags(&slots->stream, cudaStreamNonBlocking), "create a stream"));
    /* A blocking event sleeps where a stream would spin, which leaves the core to the decoders. */
    return check(cudaEventCreateWithFlags(&slots->arrived, cudaEventBlockingSync | cudaEventDisableTiming),
                 "create an event");
}

static Status slots_open(const DeviceOffer *offer, void *ring_memory, size_t ring_bytes, void **opened)
{
    Slots *slots = memory_new(1, sizeof *slots);
    slots->offer = *offer;
    pthread_mutex_init(&slots->lock, NULL);
    Status status = attach(slots);
    if (status != STATUS_OK) {
        slots_close(slots);
        return status;
    }
    if (cudaHostRegister(ring_memory, ring_bytes, cudaHostRegisterDefault) == cudaSuccess)
        slots->pinned = ring_memory;
    *opened = slots;
    return STATUS_OK;
}

static Status copy(Slots *slots, void *to, const void *from, size_t bytes)
{
    TRY(check(cudaSetDevice(slots->offer.device), "use the trainer's GPU")); /* a setting of the thread */
    TRY(check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, slots->stream), "copy a batch"));
    TRY(check(cudaEventRecord(slots->arrived, slots->stream), "copy a batch"));
    return check(cudaEventSynchronize(slots->arrived), "copy a batch");
}

static Status slots_write(void *opened, int index, const void *payload, size_t bytes)
{
    Slots *slots = opened;
    if (bytes > slots->offer.slot_bytes)
        return FAIL(STATUS_FAILED, "a batch of %zu bytes does not fit the trainer's slots", bytes);
    pthread_mutex_lock(&slots->lock);
    Status status = copy(slots, slots->memory + (size_t)index * slots->offer.slot_bytes, payload, bytes);
    pthread_mutex_unlock(&slots->lock);
    return status;
}

__attribute__((visibility("default"))) SlotsEntry millrace_cuda_slots;

const SlotsTable *millrace_cuda_slots(void)
{
    static const SlotsTable table = {SLOTS_TABLE_VERSION, error_message, slots_open, slots_write,
                                     slots_close};
    return &table;
}
