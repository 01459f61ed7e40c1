/* The state of the CUDA backend, and the parts of its table that are not kernels. */
#ifndef TRAINER_CUDA_GPU_H
#define TRAINER_CUDA_GPU_H

#include <cuda_runtime_api.h>

#include "base/text.h"
#include "trainer/backend.h"

typedef struct Choice Choice;
typedef struct Compiled Compiled;
typedef struct Cublas Cublas;
typedef struct Collectives Collectives;

/* A stream for kernels. The libraries need a handle for each. */
typedef struct {
    cudaStream_t stream;
    struct Planner *planner;
    Cublas *cublas;
} Track;

typedef struct {
    Backend backend;
    BackendOptions options;
    int architecture; /* 90 for sm_90 */
    int multiprocessors;
    size_t memory_bytes;
    cudaStream_t streams[STREAM_COUNT];
    struct Planner *planner;
    Cublas *cublas;
    Track other; /* changes places with the compute stream and its handles while work is set aside */
    cudaEvent_t crossing;
    Choice *choices;
    Collectives *collectives; /* NULL while this rank is alone */
    Compiled *compiled;
    int *tickets; /* GPU_TICKETS zeros on the device, which a kernel may count with and must put back */
    Text noticed; /* the subjects that the user has been told of */
} Gpu;

/* Ampere is the first with bf16 and TF32. */
enum { AMPERE = 80, HOPPER = 90, GPU_TICKETS = 4096 };

static inline Gpu *gpu_of(Backend *backend)
{
    return (Gpu *)backend;
}

static inline cudaStream_t gpu_stream(Backend *backend)
{
    return gpu_of(backend)->streams[STREAM_COMPUTE];
}

/* A failure reads "the GPU cannot ACTION: REASON". */
Status gpu_check(cudaError_t error, const char *action);

/* Only the first notice on a subject is given. */
void gpu_notice(Gpu *gpu, const char *subject, const char *format, ...) PRINTF_LIKE(3);

/* One turn of a wait for the device or the other ranks. Fails if the wait should be given up. */
Status gpu_pause(const Gpu *gpu);

/* memory.c */
Status gpu_allocate(Backend *backend, size_t bytes, void **memory);
Status gpu_allocate_shared(Backend *backend, size_t bytes, void **memory,
                           unsigned char handle[BACKEND_SHARE_BYTES]);
void gpu_release(Backend *backend, void *memory);
size_t gpu_free_bytes(Backend *backend);
Status gpu_pin(Backend *backend, void *host, size_t bytes);
void gpu_unpin(Backend *backend, void *host);
Status gpu_transfer(Backend *backend, const Transfer *transfer);
/* On the compute stream. */
Status gpu_set_bytes(Backend *backend, void *memory, int value, size_t bytes);

/* streams.c */
cudaError_t gpu_query(cudaEvent_t event);
Status gpu_event_create(Backend *backend, Event **event);
void gpu_event_destroy(Backend *backend, Event *event);
Status gpu_event_record(Backend *backend, Event *event, Stream stream);
Status gpu_stream_wait(Backend *backend, Event *event, Stream stream);
Status gpu_event_poll(Backend *backend, Event *event, bool *passed);
double gpu_event_seconds(Backend *backend, Event *from, Event *to);
Status gpu_record_begin(Backend *backend);
Status gpu_record_end(Backend *backend, Recording **recording);
Status gpu_replay(Backend *backend, Recording *recording);
void gpu_recording_destroy(Backend *backend, Recording *recording);

/* tracks.c */
Status tracks_open(Gpu *gpu);
void tracks_close(Gpu *gpu);
Status gpu_aside_begin(Backend *backend);
void gpu_aside_end(Backend *backend);
Status gpu_aside_join(Backend *backend);

/* choices.c, compiler.c, conv.c, matmul.c and collectives.c. Each may be closed without having been opened.
 */
void choices_close(Gpu *gpu);
void compiler_close(Gpu *gpu);
Status convolutions_open(Gpu *gpu);
void convolutions_close(Gpu *gpu);
Status cublas_open(Gpu *gpu);
void cublas_close(Gpu *gpu);
int collectives_version(void);
Status collectives_join(Backend *backend, const Membership *membership);
Status collectives_health(const Gpu *gpu);
void collectives_close(Gpu *gpu);

#endif
