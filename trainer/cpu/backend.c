/* The CPU backend's table. Its memory is the host's and its work is done when `run` returns, so streams and
 * events have little to do. */
#include "trainer/backend.h"

#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/machine.h"
#include "base/memory.h"
#include "trainer/cpu/collectives.h"
#include "trainer/cpu/courtesy.h"
#include "trainer/cpu/extras.h"
#include "trainer/cpu/parallel.h"
#include "trainer/cpu/processor.h"

enum { HUGE_PAGE_BYTES = 2 << 20, TRANSFER_TASK_BYTES = 1 << 20 };

typedef struct {
    Backend base;
    BackendHost host;
    int threads;
    const CpuKernels *kernels;
    Library *library;
    Collectives *collectives;
} Cpu;

struct Event {
    double placed_at;
};

/* Sets this thread up for kernels, and returns the mode to restore afterwards. */
static unsigned enter(const Cpu *cpu)
{
    omp_set_num_threads(cpu->threads);
    courtesy_cover_team();
    return processor_flush_subnormals();
}

static Status cpu_count_devices(int *count)
{
    *count = 1;
    return STATUS_OK;
}

static Status cpu_open(const BackendOptions *options, Backend **backend)
{
    Processor processor;
    TRY(processor_detect(&processor));
    Library *library;
    TRY(library_open(processor.bf16, &library));
    Cpu *cpu = memory_new(1, sizeof *cpu);
    *cpu = (Cpu){.base = {.table = cpu_backend(), .fastest = processor.bf16 ? DTYPE_BF16 : DTYPE_F32},
                 .host = options->host,
                 .threads = options->threads > 0 ? options->threads : machine_describe().physical_cores,
                 .kernels = processor.kernels,
                 .library = library};
    cpu->base.plain = plain_is_asked_for();
    char version[64];
    library_version(version, sizeof version);
    snprintf(cpu->base.name, sizeof cpu->base.name, "%s", processor.model);
    snprintf(cpu->base.identity, sizeof cpu->base.identity, "%s, %s, %s", processor.model,
             processor.instruction_set, version);

    omp_set_dynamic(0);
    unsigned mode = enter(cpu);
#pragma omp parallel
    processor_flush_subnormals();
    processor_restore_mode(mode);
    *backend = &cpu->base;
    return STATUS_OK;
}

static void cpu_close(Backend *backend)
{
    Cpu *cpu = (Cpu *)backend;
    collectives_leave(cpu->collectives);
    library_close(cpu->library);
    courtesy_release_team();
    free(cpu);
}

static Status cpu_join(Backend *backend, const Membership *membership)
{
    Cpu *cpu = (Cpu *)backend;
    collectives_leave(cpu->collectives);
    return collectives_join(&cpu->host, membership, &cpu->collectives);
}

/* ---- Memory ---- */

static Status cpu_allocate(Backend *backend, size_t bytes, void **memory)
{
    (void)backend;
    bool huge = bytes >= HUGE_PAGE_BYTES;
    if (posix_memalign(memory, huge ? HUGE_PAGE_BYTES : TENSOR_ALIGNMENT, bytes ? bytes : 1) != 0)
        return FAIL(STATUS_FAILED, "out of memory for %zu MiB of tensors; try a smaller batch", bytes >> 20);
    if (huge) /* only advice: without it there are more TLB misses */
        madvise(*memory, bytes / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    return STATUS_OK;
}

static void cpu_release(Backend *backend, void *memory)
{
    /* A collective that a failed step left in the background may still be writing there. */
    collectives_abandon(((Cpu *)backend)->collectives);
    free(memory);
}

static size_t cpu_free_bytes(Backend *backend)
{
    (void)backend;
    return (size_t)machine_describe().memory_available;
}

static Status cpu_pin(Backend *backend, void *host, size_t bytes)
{
    (void)backend, (void)host, (void)bytes;
    return STATUS_OK;
}

static void cpu_unpin(Backend *backend, void *host)
{
    (void)backend, (void)host;
}

static void transfer_task(const void *context, int64_t task)
{
    const Transfer *transfer = context;
    int64_t offset = task * TRANSFER_TASK_BYTES;
    memcpy((char *)transfer->to + offset, (const char *)transfer->from + offset,
           lesser(TRANSFER_TASK_BYTES, (int64_t)transfer->bytes - offset));
}

static Status cpu_transfer(Backend *backend, const Transfer *transfer)
{
    unsigned mode = enter((Cpu *)backend);
    if (transfer->to != transfer->from && transfer->bytes > 0)
        parallel_for(divide_up((int64_t)transfer->bytes, TRANSFER_TASK_BYTES), transfer_task, transfer);
    processor_restore_mode(mode);
    return STATUS_OK;
}

/* ---- Events ---- */

static Status cpu_event_create(Backend *backend, Event **event)
{
    (void)backend;
    *event = memory_new(1, sizeof **event);
    return STATUS_OK;
}

static void cpu_event_destroy(Backend *backend, Event *event)
{
    (void)backend;
    free(event);
}

static Status cpu_event_record(Backend *backend, Event *event, Stream stream)
{
    (void)backend, (void)stream;
    event->placed_at = clock_now();
    return STATUS_OK;
}

static Status cpu_stream_wait(Backend *backend, Event *event, Stream stream)
{
    (void)backend, (void)event, (void)stream;
    return STATUS_OK;
}

static Status cpu_event_poll(Backend *backend, Event *event, bool *passed)
{
    (void)event;
    *passed = true;
    return collectives_check(((Cpu *)backend)->collectives);
}

static double cpu_event_seconds(Backend *backend, Event *from, Event *to)
{
    (void)backend;
    return to->placed_at - from->placed_at;
}

/* ---- Kernels ---- */

/* Every instruction set has the same names. */
static const char *cpu_fast_method(CallKind kind, int index)
{
    return cpu_kernels_baseline.fast_method(kind, index);
}

static Status prepare_kernel(Backend *backend, Job *job)
{
    const Cpu *cpu = (Cpu *)backend;
    if (backend->plain && !job->method)
        job->method = METHOD_PLAIN;
    Call whole = job->call;
    job->call = extras_leave_out(&whole);
    unsigned mode = enter(cpu);
    Status status = cpu->kernels->prepare(cpu->library, job);
    job->call = whole;
    processor_restore_mode(mode);
    return status;
}

static Status run_kernel(Backend *backend, const Job *job)
{
    const Cpu *cpu = (Cpu *)backend;
    /* To a kernel, a sparse tensor is a dense one with fewer rows than were prepared for. */
    Call live = call_live_part(&job->call);
    Job core = *job;
    core.call = extras_leave_out(&live);
    unsigned mode = enter(cpu);
    extras_begin(&live);
    Status status = cpu->kernels->run(&core);
    extras_end(&live);
    processor_restore_mode(mode);
    return status;
}

static Status run_collective(Backend *backend, const Job *job)
{
    return collectives_run(((Cpu *)backend)->collectives, &job->call);
}

static BackendTable table = {
    .version = BACKEND_TABLE_VERSION,
    .name = "cpu",
    .host_memory = true,
    .casts_weights = true,
    .fusions = FUSIONS_USUAL,
    .error_message = error_message,
    .count_devices = cpu_count_devices,
    .open = cpu_open,
    .close = cpu_close,
    .fast_method = cpu_fast_method,
    .join = cpu_join,
    .allocate = cpu_allocate,
    .release = cpu_release,
    .free_bytes = cpu_free_bytes,
    .pin = cpu_pin,
    .unpin = cpu_unpin,
    .transfer = cpu_transfer,
    .event_create = cpu_event_create,
    .event_destroy = cpu_event_destroy,
    .event_record = cpu_event_record,
    .stream_wait = cpu_stream_wait,
    .event_poll = cpu_event_poll,
    .event_seconds = cpu_event_seconds,
};

static void fill_kernels(void)
{
    for (CallKind kind = 0; kind < CALL_COUNT; kind++)
        table.kernels[kind] = call_is_collective(kind)
                                  ? (Kernel){.run = run_collective}
                                  : (Kernel){.prepare = prepare_kernel, .run = run_kernel};
}

const BackendTable *cpu_backend(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_kernels);
    return &table;
}
