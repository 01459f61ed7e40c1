/* One call on a device, between guard bytes and over poison. */
#include "trainer/selftest/rig.h"

#include <stdlib.h>

#include "base/memory.h"

enum {
    GUARD_BYTES = 2 * TENSOR_ALIGNMENT,
    /* A NaN in every floating type, so that it spreads to whatever is computed from it. */
    FIRST_POISON = 0xff,
    /* A large number in every type, so that it also wins where a NaN is passed over. */
    LATER_POISON = 0x7b,
};

static size_t reserve(Rig *rig, size_t bytes)
{
    size_t offset = rig->bytes;
    rig->bytes += round_up(bytes, TENSOR_ALIGNMENT) + GUARD_BYTES;
    return offset;
}

static void lay_out(Rig *rig, const int *home)
{
    rig->bytes = GUARD_BYTES;
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++)
        if (tensor_present(&rig->call->operands[operand]) && (!home || home[operand] == operand))
            rig->offsets[operand] = reserve(rig, tensor_bytes(&rig->call->operands[operand]));
    for (int operand = 0; home && operand < CALL_MAX_OPERANDS; operand++)
        rig->offsets[operand] = rig->offsets[home[operand]];
    rig->scratch_offset = reserve(rig, rig->job.scratch_bytes);
}

Status rig_open(Rig *rig, Backend *backend, const Call *call, const int *home, const char *method)
{
    *rig = (Rig){.backend = backend, .call = call, .job = {.call = *call, .method = method}};
    const Kernel *kernel = &backend->table->kernels[call->kind];
    if (!kernel->run)
        return FAIL(STATUS_FAILED, "the %s backend has no such kernel", backend->table->name);
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++)
        rig->job.call.operands[operand].data = NULL;
    if (kernel->prepare)
        TRY(backend_check(backend, kernel->prepare(backend, &rig->job)));

    lay_out(rig, home);
    void *device = NULL;
    TRY(backend_check(backend, backend->table->allocate(backend, rig->bytes, &device)));
    rig->device = device;
    rig->before = memory_new(3, rig->bytes);
    rig->after = rig->before + rig->bytes;
    rig->first = rig->after + rig->bytes;
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++)
        if (tensor_present(&call->operands[operand]))
            rig->job.call.operands[operand].data = rig->device + rig->offsets[operand];
    rig->job.scratch = rig->device + rig->scratch_offset;
    return STATUS_OK;
}

void rig_close(Rig *rig)
{
    if (rig->recording)
        rig->backend->table->recording_destroy(rig->backend, rig->recording);
    if (rig->device)
        rig->backend->table->release(rig->backend, rig->device);
    free(rig->before);
}

static Status send_operands(Rig *rig)
{
    memset(rig->before, rig->runs ? LATER_POISON : FIRST_POISON, rig->bytes);
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++) {
        const Tensor *tensor = &rig->call->operands[operand];
        Access access = call_access(rig->call, operand);
        if (access == ACCESS_READ || access == ACCESS_UPDATE)
            memcpy(rig->before + rig->offsets[operand], tensor->data, tensor_bytes(tensor));
    }
    return backend_copy_now(rig->backend, COPY_TO_DEVICE, rig->device, rig->before, rig->bytes);
}

static Status queue_call(Rig *rig)
{
    Backend *backend = rig->backend;
    const Kernel *kernels = backend->table->kernels;
    TRY(backend_check(backend, kernels[rig->call->kind].run(backend, &rig->job)));
    if (!call_is_collective(rig->call->kind))
        return STATUS_OK;
    Job wait = {.call.kind = CALL_COLLECTIVE_WAIT};
    if (kernels[CALL_COLLECTIVE_WAIT].prepare)
        TRY(backend_check(backend, kernels[CALL_COLLECTIVE_WAIT].prepare(backend, &wait)));
    return backend_check(backend, kernels[CALL_COLLECTIVE_WAIT].run(backend, &wait));
}

/* Names the operand that starts last at or before a changed byte. */
static Status report_stray_write(const Rig *rig)
{
    size_t at = 0;
    while (rig->before[at] == rig->after[at])
        at++;
    if (at >= rig->scratch_offset)
        return FAIL(STATUS_FAILED, "wrote beyond its %zu bytes of scratch", rig->job.scratch_bytes);
    int nearest = -1;
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++)
        if (tensor_present(&rig->call->operands[operand]) && rig->offsets[operand] <= at &&
            (nearest < 0 || rig->offsets[operand] > rig->offsets[nearest]))
            nearest = operand;
    if (nearest < 0)
        return FAIL(STATUS_FAILED, "wrote before its first operand");
    const char *name = call_operand_name(rig->call->kind, nearest);
    size_t within = at - rig->offsets[nearest];
    size_t bytes = tensor_bytes(&rig->call->operands[nearest]);
    if (within < bytes)
        return FAIL(STATUS_FAILED, "changed its input %s at byte %zu", name, within);
    return FAIL(STATUS_FAILED, "wrote %zu bytes beyond the end of %s", within - bytes + 1, name);
}

static Status check_writes(Rig *rig)
{
    Call live = call_live_part(rig->call);
    /* What may change is copied over the record of what was sent; then the two blocks must be equal. */
    memcpy(rig->before + rig->scratch_offset, rig->after + rig->scratch_offset, rig->job.scratch_bytes);
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++) {
        if (call_access(rig->call, operand) < ACCESS_WRITE)
            continue;
        size_t offset = rig->offsets[operand];
        size_t bytes = tensor_bytes(&rig->call->operands[operand]);
        memcpy(rig->before + offset, rig->after + offset, bytes);
        if (rig->runs == 0)
            memcpy(rig->first + offset, rig->after + offset, bytes);
        else if (memcmp(rig->first + offset, rig->after + offset, tensor_bytes(&live.operands[operand])) != 0)
            return FAIL(STATUS_FAILED, "%s differs from run to run, or depends on what its memory held",
                        call_operand_name(rig->call->kind, operand));
    }
    return memcmp(rig->before, rig->after, rig->bytes) == 0 ? STATUS_OK : report_stray_write(rig);
}

Status rig_run(Rig *rig)
{
    Backend *backend = rig->backend;
    TRY(send_operands(rig));
    TRY(rig->recording ? backend_check(backend, backend->table->replay(backend, rig->recording))
                       : queue_call(rig));
    TRY(backend_copy_now(backend, COPY_TO_HOST, rig->after, rig->device, rig->bytes));
    TRY(check_writes(rig));
    rig->runs++;
    return STATUS_OK;
}

Status rig_record(Rig *rig)
{
    Backend *backend = rig->backend;
    TRY(backend_check(backend, backend->table->record_begin(backend)));
    /* The recording is ended whatever happens, or the stream would be of no further use. */
    Status queued = queue_call(rig);
    Status ended = backend->table->record_end(backend, &rig->recording);
    return queued != STATUS_OK ? queued : backend_check(backend, ended);
}

void rig_collect(const Rig *rig)
{
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++) {
        const Tensor *tensor = &rig->call->operands[operand];
        if (call_access(rig->call, operand) >= ACCESS_WRITE)
            memcpy(tensor->data, rig->first + rig->offsets[operand], tensor_bytes(tensor));
    }
}
