/* Broadcasts and gathers, as programs of one call. */
#include "trainer/stage/exchange.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "trainer/executable.h"

static Tensor byte_tensor(void *memory, Shape shape)
{
    return (Tensor){memory, DTYPE_U8, shape};
}

static Status run_collective(Rank *rank, const Call *call)
{
    Executable executable = {.backend = rank->backend};
    Status status = executable_append(&executable, call);
    if (status == STATUS_OK)
        status = executable_run(&executable, NULL);
    executable_free(&executable);
    TRY(status);
    return backend_drain(rank->backend, STREAM_COMPUTE);
}

Status exchange_broadcast(Rank *rank, void *memory, size_t bytes)
{
    if (rank->context.ranks == 1)
        return STATUS_OK;
    Call call = {.kind = CALL_BROADCAST, .operands = {byte_tensor(memory, SHAPE((int64_t)bytes))}};
    return run_collective(rank, &call);
}

static Status reserve(Rank *rank, size_t bytes)
{
    Backend *backend = rank->backend;
    if (bytes <= rank->exchange_bytes)
        return STATUS_OK;
    if (rank->exchange)
        backend->table->release(backend, rank->exchange);
    rank->exchange = NULL;
    rank->exchange_bytes = 0;
    TRY(backend_check(backend, backend->table->allocate(backend, bytes, &rank->exchange)));
    rank->exchange_bytes = bytes;
    return STATUS_OK;
}

Status exchange_gather(Rank *rank, const void *mine, size_t bytes, void *all)
{
    int ranks = rank->context.ranks;
    if (bytes == 0)
        return STATUS_OK;
    if (ranks == 1) {
        memcpy(all, mine, bytes);
        return STATUS_OK;
    }
    size_t own_room = round_up(bytes, TENSOR_ALIGNMENT);
    TRY(reserve(rank, own_room + (size_t)ranks * bytes));
    char *gathered = (char *)rank->exchange + own_room;
    Call call = {
        .kind = CALL_ALL_GATHER,
        .operands = {[ALL_GATHER_X] = byte_tensor(rank->exchange, SHAPE((int64_t)bytes)),
                     [ALL_GATHER_Y] = byte_tensor(gathered, SHAPE(ranks, (int64_t)bytes))},
    };
    TRY(backend_copy_now(rank->backend, COPY_TO_DEVICE, rank->exchange, mine, bytes));
    TRY(run_collective(rank, &call));
    return backend_copy_now(rank->backend, COPY_TO_HOST, all, gathered, (size_t)ranks * bytes);
}

Status exchange_follow(Rank *rank, void *memory, size_t bytes)
{
    void *all = memory_new((size_t)rank->context.ranks, bytes);
    Status status = exchange_gather(rank, memory, bytes, all);
    memcpy(memory, all, bytes);
    free(all);
    return status;
}
