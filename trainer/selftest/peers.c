/* Starts peers, waits for them within a time limit, and plays their roles. */
#include "trainer/selftest/peers.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "ipc/device.h"
#include "trainer/selftest/conformance.h"
#include "trainer/selftest/rendezvous.h"

#define PATIENCE_SECONDS 40.0
#define NAP_SECONDS 0.005

enum { SLOTS = 2, SLOT_BYTES = 1 << 20, RING_BYTES = SLOTS * SLOT_BYTES };
enum { RANKS = 2, ELEMENTS = 100003 };
/* Beside its standard streams, a peer has a pipe for the message of its failure. */
enum { COMPLAINT_DESCRIPTOR = 3 };

typedef struct {
    pid_t pid;
    int complaints;
} Peer;

/* `socket` becomes the peer's standard input. */
static Status peer_start(const char *role, int socket, Peer *peer)
{
    int pipe_ends[2];
    if (pipe2(pipe_ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return FAIL_ERRNO(errno, "cannot make a pipe");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, pipe_ends[1], COMPLAINT_DESCRIPTOR);
    posix_spawn_file_actions_addclosefrom_np(&actions, COMPLAINT_DESCRIPTOR + 1);
    char *arguments[] = {"trainer", "--selftest", (char *)role, NULL};
    int failure = posix_spawn(&peer->pid, "/proc/self/exe", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(pipe_ends[1]);
    peer->complaints = pipe_ends[0];
    if (!failure)
        return STATUS_OK;
    close(peer->complaints);
    return FAIL_ERRNO(failure, "cannot start a second process");
}

static Status peer_finish(const Peer *peer, double deadline)
{
    int outcome = 0;
    pid_t ended = 0;
    while ((ended = waitpid(peer->pid, &outcome, WNOHANG)) == 0 && clock_now() < deadline)
        clock_sleep(NAP_SECONDS);
    if (ended == 0) {
        kill(peer->pid, SIGKILL);
        waitpid(peer->pid, NULL, 0);
    }
    char complaint[512] = "";
    bool complained = read(peer->complaints, complaint, sizeof complaint - 1) > 0;
    close(peer->complaints);
    if (complained)
        return FAIL(STATUS_FAILED, "%s", complaint);
    if (ended == 0)
        return FAIL(STATUS_FAILED, "the second process did not finish in %.0f s", PATIENCE_SECONDS);
    if (WIFSIGNALED(outcome))
        return FAIL(STATUS_FAILED, "the second process died: %s", strsignal(WTERMSIG(outcome)));
    return outcome == 0 ? STATUS_OK : FAIL(STATUS_FAILED, "the second process failed");
}

static Status make_sockets(int sockets[2])
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0)
        return FAIL_ERRNO(errno, "cannot make a pair of sockets");
    return STATUS_OK;
}

/* ---- CUDA IPC ---- */

static unsigned char slot_byte(size_t index)
{
    return (unsigned char)random_at(0, index);
}

static Status write_slots(const DeviceOffer *offer, unsigned char *ring)
{
    for (size_t i = 0; i < RING_BYTES; i++)
        ring[i] = slot_byte(i);
    DeviceSlots *slots = NULL;
    TRY(device_slots_open(offer, ring, RING_BYTES, &slots));
    Status status = STATUS_OK;
    for (int slot = 0; slot < SLOTS && status == STATUS_OK; slot++)
        status = device_slots_write(slots, slot, ring + slot * SLOT_BYTES, SLOT_BYTES);
    device_slots_close(slots);
    return status;
}

static Status play_loader(void)
{
    DeviceOffer offer;
    if (recv(STDIN_FILENO, &offer, sizeof offer, 0) != (ssize_t)sizeof offer)
        return FAIL(STATUS_FAILED, "no device memory was offered");
    void *ring = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (ring == MAP_FAILED)
        return FAIL_ERRNO(errno, "cannot map shared memory");
    Status status = write_slots(&offer, ring);
    munmap(ring, RING_BYTES);
    return status;
}

static Status offer_to_loader(const DeviceOffer *offer)
{
    int sockets[2];
    TRY(make_sockets(sockets));
    Peer loader;
    Status status = send(sockets[0], offer, sizeof *offer, 0) < 0 ? FAIL_ERRNO(errno, "cannot send the offer")
                                                                  : peer_start("loader", sockets[1], &loader);
    close(sockets[0]);
    close(sockets[1]);
    return status == STATUS_OK ? peer_finish(&loader, clock_now() + PATIENCE_SECONDS) : status;
}

static Status receive_slots(Backend *backend, const DeviceOffer *offer, void *device, unsigned char *host)
{
    TRY(backend_copy_now(backend, COPY_TO_DEVICE, device, host, RING_BYTES));
    TRY(offer_to_loader(offer));
    TRY(backend_copy_now(backend, COPY_TO_HOST, host, device, RING_BYTES));
    for (size_t i = 0; i < RING_BYTES; i++)
        if (host[i] != slot_byte(i))
            return FAIL(STATUS_FAILED, "byte %zu of what the second process wrote did not arrive", i);
    return STATUS_OK;
}

Status peers_check_ipc(Backend *backend)
{
    const BackendTable *table = backend->table;
    if (!table->allocate_shared)
        return FAIL(STATUS_FAILED, "the %s backend cannot share its memory", table->name);
    DeviceOffer offer = {backend->ordinal, cuda_backend_toolkit(), .slot_bytes = SLOT_BYTES};
    void *memory = NULL;
    TRY(backend_check(backend, table->allocate_shared(backend, RING_BYTES, &memory, offer.handle)));
    unsigned char *host = memory_new(SLOTS, SLOT_BYTES);
    Status status = receive_slots(backend, &offer, memory, host);
    free(host);
    table->release(backend, memory);
    return status;
}

/* ---- Collectives ---- */

/* Whole numbers, so that sums are exact. */
static float contribution(int rank, int64_t index)
{
    return (float)(random_at((uint64_t)rank, (uint64_t)index) % 4096);
}

static float collected(CallKind kind, int64_t index)
{
    if (kind == CALL_ALL_REDUCE)
        return contribution(0, index) + contribution(1, index);
    return contribution((int)(index / ELEMENTS), index % ELEMENTS);
}

/* `values` has room for an input and a gathered output. */
static Status check_collective(Backend *backend, int rank, Call call, float *values)
{
    for (int64_t i = 0; i < ELEMENTS; i++)
        values[i] = contribution(rank, i);
    call.operands[0] = (Tensor){values, DTYPE_F32, SHAPE(ELEMENTS)};
    if (call.kind == CALL_ALL_GATHER)
        call.operands[ALL_GATHER_Y] = (Tensor){values + ELEMENTS, DTYPE_F32, SHAPE(RANKS, ELEMENTS)};
    TRY(conformance_compute(backend, &call));

    const Tensor *result = &call.operands[call.kind == CALL_ALL_GATHER ? ALL_GATHER_Y : 0];
    for (int64_t i = 0; i < tensor_count(result); i++)
        if (((const float *)result->data)[i] != collected(call.kind, i))
            return FAIL(STATUS_FAILED, "%s gave rank %d a wrong element %lld", call_name(call.kind), rank,
                        (long long)i);
    return STATUS_OK;
}

static Status play_rank(bool gpu, int rank)
{
    static const CallKind collectives[] = {CALL_ALL_REDUCE, CALL_ALL_GATHER, CALL_BROADCAST};
    const BackendTable *table = cpu_backend();
    int devices = 1;
    if (gpu)
        TRY(cuda_backend_load(&table, &devices));
    Rendezvous rendezvous = {.rank = rank, .paired = true, .peer = STDIN_FILENO};
    Backend *backend = NULL;
    TRY(selftest_open(table, rank % devices, &rendezvous, &backend));

    float *values = memory_new((1 + RANKS) * ELEMENTS, sizeof *values);
    Status status = STATUS_OK;
    /* Each in the foreground, and then in the background. */
    for (size_t turn = 0; turn < 2 * COUNT_OF(collectives) && status == STATUS_OK; turn++) {
        Call call = {.kind = collectives[turn / 2], .params.collective.background = turn % 2};
        status = check_collective(backend, rank, call, values);
    }
    free(values);
    /* A rank that closed its connections early could fail the other's last collective. */
    char done = 0;
    if (status == STATUS_OK && send(STDIN_FILENO, &done, 1, MSG_NOSIGNAL) == 1)
        recv(STDIN_FILENO, &done, 1, 0);
    if (status == STATUS_OK)
        table->close(backend);
    return status;
}

/* On the CPU, and on GPUs. */
static const char *const rank_roles[2][RANKS] = {{"cpu-rank-0", "cpu-rank-1"}, {"gpu-rank-0", "gpu-rank-1"}};

Status peers_check_collectives(bool gpu)
{
    int sockets[RANKS];
    TRY(make_sockets(sockets));
    Peer ranks[RANKS];
    int started = 0;
    while (started < RANKS &&
           peer_start(rank_roles[gpu][started], sockets[started], &ranks[started]) == STATUS_OK)
        started++;
    close(sockets[0]);
    close(sockets[1]);

    Status status = started == RANKS ? STATUS_OK : STATUS_FAILED;
    double deadline = clock_now() + PATIENCE_SECONDS;
    for (int rank = 0; rank < started; rank++)
        if (peer_finish(&ranks[rank], deadline) != STATUS_OK)
            status = STATUS_FAILED;
    return status;
}

static Status play(const char *role)
{
    if (strcmp(role, "loader") == 0)
        return play_loader();
    for (size_t gpu = 0; gpu < COUNT_OF(rank_roles); gpu++)
        for (int rank = 0; rank < RANKS; rank++)
            if (strcmp(role, rank_roles[gpu][rank]) == 0)
                return play_rank(gpu, rank);
    return FAIL(STATUS_BAD_INPUT, "--selftest takes no argument \"%s\"", role);
}

int peers_play(const char *role)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    Status status = play(role);
    if (status != STATUS_OK && dprintf(COMPLAINT_DESCRIPTOR, "%s", error_message()) < 0)
        fprintf(stderr, "%s\n", error_message());
    return error_exit_code(status);
}
