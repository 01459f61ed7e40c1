/* The CUDA plug-in's entry: finding devices, opening one, and the table. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "trainer/cuda/libraries.h"
#include "trainer/cuda/methods.h"

enum { OLDEST_ARCHITECTURE = 75, MAX_CARDS = 64 };

/* The driver's numbers of the cards that can be used. An old one may be there just for the display. */
typedef struct {
    int ordinals[MAX_CARDS];
    int count;
} Cards;

static const double PAUSE_SECONDS = 50e-6;
static BackendTable table;

Status gpu_check(cudaError_t error, const char *action)
{
    if (error == cudaSuccess)
        return STATUS_OK;
    cudaGetLastError(); /* or a library would later take the error for its own */
    return FAIL(STATUS_FAILED, "the GPU cannot %s: %s", action, cudaGetErrorString(error));
}

void gpu_notice(Gpu *gpu, const char *subject, const char *format, ...)
{
    const BackendHost *host = &gpu->options.host;
    char *mark = string_format("<%s>", subject);
    if (host->notice && !(gpu->noticed.data && strstr(gpu->noticed.data, mark))) {
        va_list arguments;
        va_start(arguments, format);
        char *text = string_vformat(format, arguments);
        va_end(arguments);
        host->notice(host->context, text);
        text_add(&gpu->noticed, "%s", mark);
        free(text);
    }
    free(mark);
}

Status gpu_pause(const Gpu *gpu)
{
    const BackendHost *host = &gpu->options.host;
    Status status = gpu->collectives && host->waiting ? host->waiting(host->context) : STATUS_OK;
    if (status != STATUS_OK)
        return FAIL(status, "gave up waiting for the other ranks");
    clock_sleep(PAUSE_SECONDS);
    return STATUS_OK;
}

static Status check_driver(void)
{
    int version = 0; /* 13020 is 13.2 */
    cudaDriverGetVersion(&version);
    if (version == 0)
        return FAIL(STATUS_FAILED, "no NVIDIA driver is installed");
    if (version / 1000 < CUDART_VERSION / 1000)
        return FAIL(STATUS_FAILED,
                    "the NVIDIA driver supports CUDA %d.%d and this build needs %d; update the driver",
                    version / 1000, version % 1000 / 10, CUDART_VERSION / 1000);
    return STATUS_OK;
}

static int architecture_of(const struct cudaDeviceProp *properties)
{
    return properties->major * 10 + properties->minor;
}

static Status describe_device(int device, struct cudaDeviceProp *properties)
{
    TRY(gpu_check(cudaGetDeviceProperties(properties, device), "describe itself"));
    if (architecture_of(properties) < OLDEST_ARCHITECTURE)
        return FAIL(STATUS_FAILED, "%s has compute capability %d.%d, and Millrace needs 7.5 or newer",
                    properties->name, properties->major, properties->minor);
    return STATUS_OK;
}

/* The large libraries come last, so that a machine without a GPU never loads them. */
static Status find_cards(Cards *cards)
{
    TRY(check_driver());
    int shown = 0;
    cudaError_t error = cudaGetDeviceCount(&shown);
    if (error != cudaSuccess && error != cudaErrorNoDevice)
        return FAIL(STATUS_FAILED, "the NVIDIA driver does not work: %s", cudaGetErrorString(error));
    if (shown == 0)
        return FAIL(STATUS_FAILED, "the NVIDIA driver shows no GPU%s",
                    getenv("CUDA_VISIBLE_DEVICES") ? "; check CUDA_VISIBLE_DEVICES" : "");
    *cards = (Cards){0};
    for (int ordinal = 0; ordinal < shown && cards->count < MAX_CARDS; ordinal++) {
        struct cudaDeviceProp properties;
        if (describe_device(ordinal, &properties) == STATUS_OK)
            cards->ordinals[cards->count++] = ordinal;
    }
    return cards->count > 0 ? libraries_load_compute() : STATUS_FAILED; /* with the last card's reason */
}

static Status count_devices(int *count)
{
    Cards cards;
    TRY(find_cards(&cards));
    *count = cards.count;
    return STATUS_OK;
}

static void close_gpu(Backend *backend)
{
    Gpu *gpu = gpu_of(backend);
    collectives_close(gpu); /* first, or what follows could wait for a dead rank */
    choices_close(gpu);
    compiler_close(gpu);
    gpu_release(backend, gpu->tickets);
    tracks_close(gpu);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if (gpu->streams[stream])
            cudaStreamDestroy(gpu->streams[stream]);
    text_free(&gpu->noticed);
    free(gpu);
}

static void identify(Gpu *gpu, const struct cudaDeviceProp *properties)
{
    Backend *backend = &gpu->backend;
    int driver = 0;
    int cublas[2] = {0};
    cudaDriverGetVersion(&driver);
    nvidia.cublasGetProperty(MINOR_VERSION, &cublas[0]);
    nvidia.cublasGetProperty(PATCH_LEVEL, &cublas[1]);
    snprintf(backend->name, sizeof backend->name, "%.127s", properties->name);
    snprintf(backend->identity, sizeof backend->identity,
             "%.100s, sm_%d x %d, driver %d, runtime %d, cuDNN %zu, cuBLAS %d.%d.%d", properties->name,
             gpu->architecture, gpu->multiprocessors, driver, CUDART_VERSION, nvidia.cudnnGetVersion(),
             CUBLAS_VER_MAJOR, cublas[0], cublas[1]);
    for (size_t i = 0; i < sizeof properties->uuid.bytes; i++)
        snprintf(backend->serial + 2 * i, sizeof "ff", "%02x", (unsigned char)properties->uuid.bytes[i]);
}

/* Both CUDAs' builds of cuDNN have one name, so the one that was found may be the other's. */
static Status check_cudnn(void)
{
    int driver = 0;
    int built_for = (int)(nvidia.cudnnGetCudartVersion() / 1000);
    cudaDriverGetVersion(&driver);
    if (built_for > driver / 1000)
        return FAIL(
            STATUS_BAD_INPUT,
            "the cuDNN that was found is for CUDA %d, and the driver supports %d; put the folder of one "
            "for CUDA %d first in LD_LIBRARY_PATH",
            built_for, driver / 1000, driver / 1000);
    return STATUS_OK;
}

static Status start(Gpu *gpu)
{
    Backend *backend = &gpu->backend;
    struct cudaDeviceProp properties;
    TRY(check_cudnn());
    TRY(describe_device(backend->ordinal, &properties));
    gpu->architecture = architecture_of(&properties);
    gpu->multiprocessors = properties.multiProcessorCount;
    gpu->memory_bytes = properties.totalGlobalMem;
    backend->tf32 = gpu->options.tf32 && gpu->architecture >= AMPERE;
    backend->lacks_bf16 = gpu->architecture < AMPERE;
    backend->fastest = backend->lacks_bf16 ? DTYPE_F16 : DTYPE_BF16;
    backend->schemes = SCHEME_FOLD_BATCHES | (properties.concurrentKernels ? SCHEME_SECOND_STREAM : 0);
    /* The corrections of a folded layer's gradient are too small for fp16, and in fp32 they cost too much. */
    backend->folds_from[DTYPE_BF16] = (int64_t)gpu->multiprocessors * FOLDED_PER_MULTIPROCESSOR;
    identify(gpu, &properties);
    TRY(gpu_check(cudaSetDevice(backend->ordinal), "be opened"));
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        TRY(gpu_check(cudaStreamCreateWithFlags(&gpu->streams[stream], cudaStreamNonBlocking),
                      "create a stream"));
    TRY(gpu_allocate(backend, GPU_TICKETS * sizeof(int), (void **)&gpu->tickets));
    TRY(gpu_set_bytes(backend, gpu->tickets, 0, GPU_TICKETS * sizeof(int)));
    return tracks_open(gpu);
}

static Status open_gpu(const BackendOptions *options, Backend **backend)
{
    Cards cards;
    TRY(find_cards(&cards));
    if (options->device < 0 || options->device >= cards.count)
        return FAIL(STATUS_BAD_INPUT, "GPU %d is asked for, and this machine has %d; lower run.ranks",
                    options->device, cards.count);
    Gpu *gpu = memory_new(1, sizeof *gpu);
    gpu->backend = (Backend){.table = &table, .ordinal = cards.ordinals[options->device], .replays = true};
    gpu->backend.plain = plain_is_asked_for();
    gpu->options = *options;
    Status status = start(gpu);
    if (status != STATUS_OK) {
        close_gpu(&gpu->backend);
        return status;
    }
    *backend = &gpu->backend;
    return STATUS_OK;
}

static BackendTable table = {
    .version = BACKEND_TABLE_VERSION,
    .name = "cuda",
    .fusions = FUSIONS_ALL,
    .error_message = error_message,
    .count_devices = count_devices,
    .open = open_gpu,
    .close = close_gpu,
    .fast_method = gpu_fast_method,
    .collectives_version = collectives_version,
    .join = collectives_join,
    .allocate = gpu_allocate,
    .release = gpu_release,
    .free_bytes = gpu_free_bytes,
    .pin = gpu_pin,
    .unpin = gpu_unpin,
    .allocate_shared = gpu_allocate_shared,
    .transfer = gpu_transfer,
    .event_create = gpu_event_create,
    .event_destroy = gpu_event_destroy,
    .event_record = gpu_event_record,
    .stream_wait = gpu_stream_wait,
    .event_poll = gpu_event_poll,
    .event_seconds = gpu_event_seconds,
    .record_begin = gpu_record_begin,
    .record_end = gpu_record_end,
    .replay = gpu_replay,
    .recording_destroy = gpu_recording_destroy,
    .aside_begin = gpu_aside_begin,
    .aside_end = gpu_aside_end,
    .aside_join = gpu_aside_join,
    .kernels =
        {
            [CALL_FILL] = {NULL, gpu_fill},
            [CALL_COPY] = {NULL, gpu_copy},
            [CALL_COPY_FINITE] = {NULL, gpu_copy_finite},
            [CALL_NORMALIZE_INPUT] = {NULL, gpu_normalize_input},
            [CALL_NORM_COEFFICIENTS] = {NULL, gpu_norm_coefficients},
            [CALL_NORM_APPLY] = {NULL, gpu_norm_apply},
            [CALL_NORM_BACKWARD_APPLY] = {NULL, gpu_norm_backward_apply},
            [CALL_SOFTMAX_LOSS] = {NULL, gpu_softmax_loss},
            [CALL_TWO_WAY_LOSS] = {gpu_two_way_loss_prepare, gpu_two_way_loss},
            [CALL_SUM_SQUARES] = {gpu_sum_squares_prepare, gpu_sum_squares},
            [CALL_STEP_CONTROL] = {NULL, gpu_step_control},
            [CALL_OPTIMIZE] = {NULL, gpu_optimize},
            [CALL_GATHER] = {NULL, gpu_gather},
            [CALL_SEGMENT_MAX_BACKWARD] = {NULL, gpu_segment_max_backward},
            [CALL_ALL_REDUCE] = {NULL, gpu_collective},
            [CALL_ALL_GATHER] = {NULL, gpu_collective},
            [CALL_BROADCAST] = {NULL, gpu_collective},
            [CALL_COLLECTIVE_WAIT] = {NULL, gpu_collective_wait},
        },
};

/* A call without a row above runs one of its methods, or else its portable kernel. */
static void complete_kernels(void)
{
    for (CallKind kind = 0; kind < CALL_COUNT; kind++)
        if (!table.kernels[kind].run)
            table.kernels[kind] =
                methods_of(kind) ? (Kernel){gpu_choose, gpu_run_chosen} : (Kernel){NULL, gpu_portable};
}

__attribute__((visibility("default"))) BackendEntry millrace_cuda_backend;

const BackendTable *millrace_cuda_backend(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, complete_kernels);
    return &table;
}
