/* Collectives, by NCCL: one communicator on one stream.
 *
 * The communicator is of the blocking kind, in which starting a collective is just a launch. The other kind
 * starts a thread for each, and the host must wait for that before it can queue anything more. What can truly
 * block, joining and leaving, is done on a thread of ours, so that the wait for it can be given up. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "trainer/cuda/kernels.h"
#include "trainer/cuda/libraries.h"
#include "trainer/cuda/nccl_settings.h"

#define RENDEZVOUS_KEY "nccl"

static const double FAREWELL_SECONDS = 5;
static const double PAUSE_SECONDS = 1e-3;

struct Collectives {
    ncclComm_t communicator;
    cudaStream_t stream;
    cudaEvent_t event; /* orders the stream against the compute stream, in either direction */
};

static Status check(ncclResult_t result, const char *action)
{
    if (result == ncclSuccess || result == ncclInProgress)
        return STATUS_OK;
    const char *detail = nvidia.ncclGetLastError(NULL);
    return FAIL(STATUS_FAILED, "NCCL cannot %s: %s%s%s", action, nvidia.ncclGetErrorString(result),
                *detail ? ": " : "", detail);
}

static ncclResult_t state_of(const Collectives *collectives)
{
    ncclResult_t state = ncclSuccess;
    ncclResult_t result = nvidia.ncclCommGetAsyncError(collectives->communicator, &state);
    return result == ncclSuccess ? state : result;
}

/* A site may insist on the other kind of communicator, whose calls have put nothing on the stream for as long
 * as they are in progress. */
static Status settle(const Gpu *gpu, ncclResult_t result, const char *action)
{
    while (result == ncclInProgress && (result = state_of(gpu->collectives)) == ncclInProgress)
        TRY(gpu_pause(gpu));
    return check(result, action);
}

Status collectives_health(const Gpu *gpu)
{
    return gpu->collectives ? check(state_of(gpu->collectives), "reach the other ranks") : STATUS_OK;
}

int collectives_version(void)
{
    int version = 0;
    if (libraries_load_nccl() == STATUS_OK)
        nvidia.ncclGetVersion(&version);
    return version;
}

/* ---- Joining and leaving ---- */

/* It is the thread's own, and is left to it if the wait is given up. */
typedef struct Errand {
    ncclResult_t (*work)(struct Errand *errand);
    int device;
    Membership membership;
    ncclUniqueId id;
    ncclComm_t communicator;
    ncclResult_t result;
} Errand;

static void *run_errand(void *argument)
{
    Errand *errand = argument;
    errand->result =
        cudaSetDevice(errand->device) == cudaSuccess ? errand->work(errand) : ncclUnhandledCudaError;
    return NULL;
}

/* Waits for as long as the process lets it or, given a deadline, until then. */
static Status send_on(const Gpu *gpu, Errand *errand, double deadline)
{
    Errand *own = memory_new(1, sizeof *own);
    *own = *errand;
    own->device = gpu->backend.ordinal;
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, run_errand, own);
    while (!failure && pthread_tryjoin_np(thread, NULL) != 0) {
        Status status = deadline == 0 ? gpu_pause(gpu) : clock_now() < deadline ? STATUS_OK : STATUS_FAILED;
        if (status != STATUS_OK) {
            pthread_detach(thread);
            return status; /* NOLINT(clang-analyzer-unix.Malloc) */
        }
        clock_sleep(PAUSE_SECONDS);
    }
    *errand = *own;
    free(own);
    return failure ? FAIL_ERRNO(failure, "cannot start a thread") : STATUS_OK;
}

static ncclResult_t initialise(Errand *errand)
{
    return nvidia.ncclCommInitRank(&errand->communicator, errand->membership.ranks, errand->id,
                                   errand->membership.rank);
}

static ncclResult_t destroy(Errand *errand)
{
    return nvidia.ncclCommDestroy(errand->communicator);
}

static ncclResult_t abandon(Errand *errand)
{
    return nvidia.ncclCommAbort(errand->communicator);
}

/* Rank 0 makes the id and posts it, and the others fetch it. */
static Status meet(const BackendHost *host, int rank, ncclUniqueId *id)
{
    if (!host->post || !host->fetch)
        return FAIL(STATUS_FAILED, "several ranks need a rendezvous");
    Status status = STATUS_OK;
    if (rank == 0) {
        TRY(check(nvidia.ncclGetUniqueId(id), "listen for the other ranks"));
        status = host->post(host->context, RENDEZVOUS_KEY, id, sizeof *id);
        return status == STATUS_OK ? status : FAIL(status, "cannot invite the other ranks");
    }
    void *value = NULL;
    size_t bytes = 0;
    status = host->fetch(host->context, RENDEZVOUS_KEY, &value, &bytes);
    if (status != STATUS_OK)
        return FAIL(status, "no invitation came from rank 0");
    if (bytes == sizeof *id)
        memcpy(id, value, bytes);
    free(value);
    return bytes == sizeof *id ? STATUS_OK : FAIL(STATUS_FAILED, "rank 0 does not use NCCL");
}

static Status connect_ranks(Gpu *gpu, const Membership *membership, ncclUniqueId id)
{
    Collectives *collectives = gpu->collectives;
    int least = 0;
    int greatest = 0; /* so that a collective starts at once, and not when the backward pass leaves a gap */
    TRY(gpu_check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "create a stream"));
    TRY(gpu_check(cudaStreamCreateWithPriority(&collectives->stream, cudaStreamNonBlocking, greatest),
                  "create a stream"));
    TRY(gpu_check(cudaEventCreateWithFlags(&collectives->event, cudaEventDisableTiming), "create an event"));
    Errand errand = {initialise, .membership = *membership, .id = id};
    TRY(send_on(gpu, &errand, 0));
    collectives->communicator = errand.communicator;
    Status status = settle(gpu, errand.result, "connect the ranks");
    bool misused = errand.result == ncclInvalidUsage ||
                   (errand.result == ncclInProgress && state_of(collectives) == ncclInvalidUsage);
    if (status == STATUS_OK || !misused)
        return status;
    /* NCCL has one code for every misuse, and only its words tell them apart. */
    if (strstr(error_message(), "Duplicate GPU") || strstr(error_message(), "the same GPU"))
        return FAIL(STATUS_BAD_INPUT, "%s; each rank needs a GPU of its own, so check run.ranks",
                    error_message());
    return FAIL(STATUS_BAD_INPUT,
                "%s; check the NCCL_ variables and nccl.conf, and see what NCCL_DEBUG=WARN adds to the log",
                error_message());
}

Status collectives_join(Backend *backend, const Membership *membership)
{
    Gpu *gpu = gpu_of(backend);
    if (membership->ranks == 1)
        return STATUS_OK;
    ncclUniqueId id;
    TRY(nccl_configure(membership, gpu->options.deterministic));
    TRY(libraries_load_nccl());
    TRY(meet(&gpu->options.host, membership->rank, &id));
    gpu->collectives = memory_new(1, sizeof *gpu->collectives);
    Status status = connect_ranks(gpu, membership, id);
    if (status != STATUS_OK)
        collectives_close(gpu);
    return status;
}

/* Gives what is under way a little time, as other ranks may still need this one's part of it. */
static bool comes_to_rest(const Collectives *collectives)
{
    double deadline = clock_now() + FAREWELL_SECONDS;
    while (state_of(collectives) == ncclSuccess && clock_now() < deadline) {
        if (cudaStreamQuery(collectives->stream) == cudaSuccess)
            return true;
        clock_sleep(PAUSE_SECONDS);
    }
    return false;
}

void collectives_close(Gpu *gpu)
{
    Collectives *collectives = gpu->collectives;
    if (!collectives)
        return;
    if (collectives->communicator) {
        Errand errand = {comes_to_rest(collectives) ? destroy : abandon,
                         .communicator = collectives->communicator};
        send_on(gpu, &errand, clock_now() + FAREWELL_SECONDS);
    }
    if (collectives->event)
        cudaEventDestroy(collectives->event);
    if (collectives->stream)
        cudaStreamDestroy(collectives->stream);
    free(collectives);
    gpu->collectives = NULL;
}

/* ---- The operations ---- */

static Status order(const Collectives *collectives, cudaStream_t first, cudaStream_t second)
{
    TRY(gpu_check(cudaEventRecord(collectives->event, first), "record an event"));
    return gpu_check(cudaStreamWaitEvent(second, collectives->event, 0), "order its streams");
}

Status gpu_collective_wait(Backend *backend, const Job *job)
{
    (void)job;
    const Collectives *collectives = gpu_of(backend)->collectives;
    return collectives ? order(collectives, collectives->stream, gpu_stream(backend)) : STATUS_OK;
}

static ncclResult_t enqueue(const Collectives *collectives, const Call *call)
{
    const Tensor *x = &call->operands[0];
    if (call->kind == CALL_ALL_REDUCE)
        return nvidia.ncclAllReduce(x->data, x->data, (size_t)tensor_count(x), ncclFloat32, ncclSum,
                                    collectives->communicator, collectives->stream);
    if (call->kind == CALL_ALL_GATHER)
        return nvidia.ncclAllGather(x->data, call->operands[ALL_GATHER_Y].data, tensor_bytes(x), ncclUint8,
                                    collectives->communicator, collectives->stream);
    return nvidia.ncclBroadcast(x->data, x->data, tensor_bytes(x), ncclUint8, 0, collectives->communicator,
                                collectives->stream);
}

/* With one rank, only a gather has anything to do. */
static Status run_alone(Backend *backend, const Call *call)
{
    if (call->kind != CALL_ALL_GATHER)
        return STATUS_OK;
    const Tensor *x = &call->operands[ALL_GATHER_X];
    const Tensor *y = &call->operands[ALL_GATHER_Y];
    return gpu_transfer(backend,
                        &(Transfer){STREAM_COMPUTE, COPY_ON_DEVICE, y->data, x->data, tensor_bytes(x)});
}

Status gpu_collective(Backend *backend, const Job *job)
{
    const Gpu *gpu = gpu_of(backend);
    const Call *call = &job->call;
    if (!gpu->collectives)
        return run_alone(backend, call);
    TRY(order(gpu->collectives, gpu_stream(backend), gpu->collectives->stream));
    TRY(settle(gpu, enqueue(gpu->collectives, call), "start a collective"));
    return call->params.collective.background ? STATUS_OK : gpu_collective_wait(backend, job);
}
