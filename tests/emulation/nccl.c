/* NCCL between processes, through a memfd of rank 0's. As between real ranks on one machine, a dead peer
 * raises no error: its collective just never ends. Under NCCL_COMM_BLOCKING=0, every call is "in progress"
 * until it has been polled. */
#include <limits.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "tests/emulation/emulation.h"

enum { MAX_RANKS = 8, PIECE_BYTES = 1 << 20, PATIENCE = 20 };

typedef enum { ALL_REDUCE, ALL_GATHER, BROADCAST } Kind;

/* Whether a rank has joined, and how many pieces it has posted. */
typedef enum { JOINED, POSTED, COUNTERS } Counter;

/* One rank's part of the memfd. Piece n goes into tray n % 2: whoever posts it has seen everyone post n - 1,
 * and so be done with n - 2. */
typedef struct {
    uint64_t counters[COUNTERS];
    struct Tray {
        Kind kind;
        size_t total;
        float data[PIECE_BYTES / sizeof(float)];
    } trays[2];
} Desk;

typedef struct {
    pid_t owner;
    int file;
} Invitation;

typedef struct {
    ncclComm_t comm;
    Kind kind;
    const char *from;
    char *to;
    size_t bytes;
    size_t done;
} Collective;

struct ncclComm {
    Desk *desks; /* NULL once it has ended */
    int rank;
    int ranks;
    bool blocking;
    uint64_t pieces; /* that are complete here */
    Collective pending;
    cudaStream_t pending_stream;
    int polls;
    long gathers; /* after $MILLRACE_EMULATION_GATHERS of them, the network falls silent */
};

/* Kept to the end, as queued work may still name one that has ended. */
static struct ncclComm communicators[64];
static size_t communicator_count;

static bool all_reach(ncclComm_t comm, Counter counter, uint64_t value)
{
    for (int rank = 0; rank < comm->ranks; rank++)
        if (__atomic_load_n(&comm->desks[rank].counters[counter], __ATOMIC_ACQUIRE) < value)
            return false;
    return true;
}

static void combine(const Collective *collective, size_t bytes)
{
    ncclComm_t comm = collective->comm;
    char *to = collective->to + collective->done;
    for (int rank = 0; rank < comm->ranks; rank++) {
        const struct Tray *tray = &comm->desks[rank].trays[comm->pieces % 2];
        require(tray->kind == collective->kind && tray->total == collective->bytes,
                "the ranks' collectives differ");
        if (collective->kind == ALL_GATHER || rank == 0)
            memcpy(to + (size_t)rank * collective->bytes, tray->data, bytes);
        else if (collective->kind == ALL_REDUCE)
            for (size_t i = 0; i < bytes / sizeof(float); i++)
                ((float *)to)[i] += tray->data[i];
    }
}

/* An aborted collective just ends, whatever it has written. */
static bool exchange(void *arguments)
{
    Collective *collective = arguments;
    ncclComm_t comm = collective->comm;
    if (comm->desks && comm->gathers > setting("MILLRACE_EMULATION_GATHERS", LONG_MAX)) {
        clock_sleep(1e-3);
        return false;
    }
    while (comm->desks && collective->done < collective->bytes) {
        size_t left = collective->bytes - collective->done;
        size_t bytes = left < PIECE_BYTES ? left : PIECE_BYTES;
        Desk *desk = &comm->desks[comm->rank];
        if (desk->counters[POSTED] == comm->pieces) {
            struct Tray *tray = &desk->trays[comm->pieces % 2];
            tray->kind = collective->kind;
            tray->total = collective->bytes;
            memcpy(tray->data, collective->from + collective->done, bytes);
            __atomic_store_n(&desk->counters[POSTED], comm->pieces + 1, __ATOMIC_RELEASE);
        }
        for (int tries = 0; !all_reach(comm, POSTED, comm->pieces + 1); tries++) {
            if (tries == PATIENCE)
                return false;
            clock_sleep(1e-4);
        }
        combine(collective, bytes);
        comm->pieces++;
        collective->done += bytes;
    }
    return true;
}

static ncclResult_t begin(Collective collective, cudaStream_t stream)
{
    ncclComm_t comm = collective.comm;
    size_t copies = collective.kind == ALL_GATHER ? (size_t)comm->ranks : 1;
    require(comm->desks && !comm->pending.comm && all_reach(comm, JOINED, 1),
            "a collective was begun on a communicator that is not ready");
    require(on_device(collective.from, collective.bytes) &&
                on_device(collective.to, collective.bytes * copies),
            "a collective's buffer is not within device memory");
    comm->gathers += collective.kind == ALL_GATHER;
    if (comm->blocking) {
        stream_queue(stream, exchange, &collective, sizeof collective, 1);
        return ncclSuccess;
    }
    comm->pending = collective;
    comm->pending_stream = stream;
    comm->polls = 0;
    return ncclInProgress;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    require(datatype == ncclFloat32 && op == ncclSum, "only sums in fp32 are emulated");
    return begin((Collective){comm, ALL_REDUCE, sendbuff, recvbuff, count * sizeof(float), 0}, stream);
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream)
{
    require(datatype == ncclUint8, "only bytes are gathered");
    return begin((Collective){comm, ALL_GATHER, sendbuff, recvbuff, sendcount, 0}, stream);
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           int root, ncclComm_t comm, cudaStream_t stream)
{
    require(datatype == ncclUint8 && root == 0, "only bytes from rank 0 are broadcast");
    return begin((Collective){comm, BROADCAST, sendbuff, recvbuff, count, 0}, stream);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    if (comm->pending.comm && comm->polls++ > 0) {
        stream_queue(comm->pending_stream, exchange, &comm->pending, sizeof comm->pending, 1);
        comm->pending.comm = NULL;
    }
    bool ready = !comm->pending.comm && all_reach(comm, JOINED, 1);
    *asyncError = ready && !fault("firewall") ? ncclSuccess : ncclInProgress;
    if (fault("network"))
        *asyncError = ncclRemoteError;
    return ncclSuccess;
}

/* As NCCL reads it: the file sets only what the environment has not. */
static void read_site_file(void)
{
    const char *path = getenv("NCCL_CONF_FILE");
    FILE *file = path ? fopen(path, "r") : NULL;
    char name[64];
    char value[64];
    while (file && fscanf(file, " %63[^=]=%63s", name, value) == 2)
        setenv(name, value, false);
    if (file)
        fclose(file);
}

static void require_confinement(void)
{
    read_site_file();
    require(getenv("NCCL_SOCKET_IFNAME") && getenv("NCCL_RAS_ENABLE"), "NCCL would listen wherever it likes");
    require(getenv("NCCL_RUNTIME_CONNECT"), "the first collective could block for good");
}

ncclResult_t ncclGetVersion(int *version)
{
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    require_confinement();
    Invitation invitation = {getpid(), memfd_create("nccl", MFD_CLOEXEC)};
    if (ftruncate(invitation.file, MAX_RANKS * sizeof(Desk)) != 0)
        return ncclSystemError;
    *uniqueId = (ncclUniqueId){0};
    memcpy(uniqueId, &invitation, sizeof invitation);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank)
{
    require_confinement();
    if (fault("duplicate") || fault("algorithm"))
        return ncclInvalidUsage;
    require(nranks <= MAX_RANKS && communicator_count < COUNT_OF(communicators),
            "too many ranks or communicators");
    Invitation invitation;
    memcpy(&invitation, &commId, sizeof invitation);
    int file = open_file_of(invitation.owner, invitation.file);
    if (file < 0)
        return ncclRemoteError;
    Desk *desks = mmap(NULL, MAX_RANKS * sizeof(Desk), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (desks == MAP_FAILED)
        return ncclSystemError;
    *comm = &communicators[communicator_count++];
    **comm = (struct ncclComm){
        .desks = desks, .rank = rank, .ranks = nranks, .blocking = setting("NCCL_COMM_BLOCKING", 1)};
    __atomic_store_n(&desks[rank].counters[JOINED], 1, __ATOMIC_RELEASE);
    while ((*comm)->blocking && (!all_reach(*comm, JOINED, 1) || fault("firewall")))
        clock_sleep(1e-3);
    return (*comm)->blocking ? ncclSuccess : ncclInProgress;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    munmap(comm->desks, MAX_RANKS * sizeof(Desk));
    comm->desks = NULL;
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    require(comm->desks[comm->rank].counters[POSTED] == comm->pieces,
            "a communicator was destroyed in mid-collective");
    return ncclCommAbort(comm);
}

const char *ncclGetErrorString(ncclResult_t result)
{
    if (result == ncclInvalidUsage)
        return "invalid usage";
    return result == ncclRemoteError ? "a remote process has exited" : "a system call has failed";
}

const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    if (fault("duplicate"))
        return "Duplicate GPU detected";
    return fault("algorithm") ? "Unrecognized element token" : "";
}
