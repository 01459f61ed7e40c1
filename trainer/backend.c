/* What the trainer does with any backend: checking its answers, and waiting for it. */
#include "trainer/backend.h"

#include <signal.h>

#include "base/clock.h"
#include "ipc/stage/row.h"

/* A wait polls, rather than blocking in the driver, so that a failed collective ends it. */
#define SPIN_SECONDS 0.002
#define NAP_SECONDS 0.0001

Status backend_check(const Backend *backend, Status status)
{
    if (status != STATUS_OK && backend->table->error_message)
        error_set("%s", backend->table->error_message());
    return status;
}

Status backend_precision(const Backend *backend, Precision precision, DType *type)
{
    static const DType types[] = {[PRECISION_FP32] = DTYPE_F32,
                                  [PRECISION_BF16] = DTYPE_BF16,
                                  [PRECISION_FP16] = DTYPE_F16,
                                  [PRECISION_TF32] = DTYPE_F32};
    *type = precision == PRECISION_AUTO ? backend->fastest : types[precision];
    if (*type == DTYPE_BF16 && backend->lacks_bf16)
        return FAIL(STATUS_BAD_INPUT, "%s has no bf16; set run.precision to \"fp16\" or \"auto\"",
                    backend->name);
    return STATUS_OK;
}

/* A collective with a dead rank never ends, and blocks even the freeing of memory. An orphan that has waited
 * this long does what the supervisor would have done, so that the checkpointer can save and leave. */
#define ORPHAN_SECONDS 5.0

Status backend_await(Backend *backend, Event *event)
{
    double start = clock_now();
    for (;;) {
        bool passed = false;
        TRY(backend_check(backend, backend->table->event_poll(backend, event, &passed)));
        stage_set_wait(passed ? WAIT_NONE : WAIT_DEVICE);
        if (passed)
            return STATUS_OK;
        if (stage_orphaned() && clock_now() - start > ORPHAN_SECONDS)
            raise(SIGKILL);
        if (clock_now() - start > SPIN_SECONDS)
            clock_sleep(NAP_SECONDS);
    }
}

Status backend_drain(Backend *backend, Stream stream)
{
    Event *event = NULL;
    TRY(backend_check(backend, backend->table->event_create(backend, &event)));
    Status status = backend_check(backend, backend->table->event_record(backend, event, stream));
    if (status == STATUS_OK)
        status = backend_await(backend, event);
    backend->table->event_destroy(backend, event);
    return status;
}

Status backend_copy_now(Backend *backend, CopyDirection direction, void *to, const void *from, size_t bytes)
{
    Transfer transfer = {STREAM_COMPUTE, direction, to, from, bytes};
    TRY(backend_check(backend, backend->table->transfer(backend, &transfer)));
    return backend_drain(backend, STREAM_COMPUTE);
}
