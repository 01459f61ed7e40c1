/* The ordered queue of collectives. All that can block happens on its thread, so that the driving thread
 * stays free to compute, or to answer the supervisor while it waits. */
#include "trainer/cpu/collectives.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "trainer/cpu/mesh.h"

enum { QUEUE_CAPACITY = 256 };
static const double WAITING_SECONDS = 0.02;

typedef enum { REQUEST_CONNECT, REQUEST_ALL_REDUCE, REQUEST_ALL_GATHER, REQUEST_BROADCAST } RequestKind;

typedef struct {
    RequestKind kind;
    int peer;
    void *data;
    size_t bytes;
    void *gathered;
} Request;

struct Collectives {
    BackendHost host;
    Mesh *mesh;
    pthread_t thread;
    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t changed;
    Request queue[QUEUE_CAPACITY];
    uint64_t submitted;
    uint64_t finished;
    bool leaving;
    char *failure; /* the first one's message */
};

/* ---- The queue's thread ---- */

static Status perform(Mesh *mesh, const Request *request)
{
    switch (request->kind) {
    case REQUEST_CONNECT:
        return mesh_connect(mesh, request->peer, request->data, request->bytes);
    case REQUEST_ALL_REDUCE:
        return mesh_all_reduce(mesh, request->data, request->bytes / sizeof(float));
    case REQUEST_ALL_GATHER:
        return mesh_all_gather(mesh, request->data, request->gathered, request->bytes);
    default:
        return mesh_broadcast(mesh, request->data, request->bytes);
    }
}

static void *serve(void *argument)
{
    Collectives *collectives = argument;
    pthread_mutex_lock(&collectives->lock);
    while (!collectives->leaving) {
        if (collectives->finished == collectives->submitted) {
            pthread_cond_wait(&collectives->changed, &collectives->lock);
            continue;
        }
        if (!collectives->failure) {
            Request request = collectives->queue[collectives->finished % QUEUE_CAPACITY];
            pthread_mutex_unlock(&collectives->lock);
            Status status = perform(collectives->mesh, &request);
            /* Ranks that wait for this one would otherwise never learn that a third has gone. */
            if (status != STATUS_OK)
                mesh_break(collectives->mesh);
            pthread_mutex_lock(&collectives->lock);
            if (status != STATUS_OK)
                collectives->failure = string_copy(error_message());
        }
        collectives->finished++;
        pthread_cond_broadcast(&collectives->changed);
    }
    pthread_mutex_unlock(&collectives->lock);
    return NULL;
}

/* ---- The driving thread ---- */

/* Waits a moment for the queue to shrink to `length`, and tells whether it has. */
static bool shrinks_to(Collectives *collectives, uint64_t length)
{
    struct timespec deadline = clock_interval(clock_wall() + WAITING_SECONDS);
    pthread_mutex_lock(&collectives->lock);
    while (collectives->submitted - collectives->finished > length &&
           pthread_cond_timedwait(&collectives->changed, &collectives->lock, &deadline) == 0)
        continue;
    bool shrunk = collectives->submitted - collectives->finished <= length;
    pthread_mutex_unlock(&collectives->lock);
    return shrunk;
}

void collectives_abandon(Collectives *collectives)
{
    while (collectives && !shrinks_to(collectives, 0))
        mesh_break(collectives->mesh);
}

static Status await_length(Collectives *collectives, uint64_t length)
{
    const BackendHost *host = &collectives->host;
    while (!shrinks_to(collectives, length)) {
        mesh_watch(collectives->mesh);
        Status status = host->waiting ? host->waiting(host->context) : STATUS_OK;
        if (status != STATUS_OK) {
            mesh_break(collectives->mesh);
            collectives_abandon(collectives);
            return status;
        }
    }
    return collectives_check(collectives);
}

static Status submit(Collectives *collectives, Request request)
{
    TRY(await_length(collectives, QUEUE_CAPACITY - 1));
    pthread_mutex_lock(&collectives->lock);
    collectives->queue[collectives->submitted++ % QUEUE_CAPACITY] = request;
    pthread_mutex_unlock(&collectives->lock);
    pthread_cond_broadcast(&collectives->changed);
    return STATUS_OK;
}

Status collectives_check(Collectives *collectives)
{
    if (!collectives)
        return STATUS_OK;
    pthread_mutex_lock(&collectives->lock);
    const char *failure = collectives->failure;
    pthread_mutex_unlock(&collectives->lock);
    return failure ? FAIL(STATUS_FAILED, "%s", failure) : STATUS_OK;
}

Status collectives_run(Collectives *collectives, const Call *call)
{
    const Tensor *x = &call->operands[0];
    void *gathered = call->operands[ALL_GATHER_Y].data;
    if (!collectives) {
        if (call->kind == CALL_ALL_GATHER)
            memmove(gathered, x->data, tensor_bytes(x));
        return STATUS_OK;
    }
    if (call->kind == CALL_COLLECTIVE_WAIT)
        return await_length(collectives, 0);
    RequestKind kind = call->kind == CALL_ALL_REDUCE   ? REQUEST_ALL_REDUCE
                       : call->kind == CALL_ALL_GATHER ? REQUEST_ALL_GATHER
                                                       : REQUEST_BROADCAST;
    if (tensor_bytes(x) > 0)
        TRY(submit(collectives,
                   (Request){.kind = kind, .data = x->data, .bytes = tensor_bytes(x), .gathered = gathered}));
    return call->params.collective.background ? STATUS_OK : await_length(collectives, 0);
}

/* ---- Joining and leaving ---- */

typedef struct {
    char text[48];
} Key;

static Key invitation_key(int from, int to)
{
    Key key;
    snprintf(key.text, sizeof key.text, "gloo.%d.%d", from, to);
    return key;
}

static Status connect_to(Collectives *collectives, int rank, int peer)
{
    const BackendHost *host = &collectives->host;
    Request request = {.kind = REQUEST_CONNECT, .peer = peer};
    TRY(host->fetch(host->context, invitation_key(peer, rank).text, &request.data, &request.bytes));
    Status status = submit(collectives, request);
    if (status == STATUS_OK)
        status = await_length(collectives, 0);
    free(request.data);
    return status;
}

static Status meet(Collectives *collectives, const Membership *membership)
{
    const BackendHost *host = &collectives->host;
    for (int peer = 0; peer < membership->ranks; peer++) {
        if (peer == membership->rank)
            continue;
        size_t bytes;
        const void *invitation = mesh_invitation(collectives->mesh, peer, &bytes);
        TRY(host->post(host->context, invitation_key(membership->rank, peer).text, invitation, bytes));
    }
    for (int peer = 0; peer < membership->ranks; peer++)
        if (peer != membership->rank)
            TRY(connect_to(collectives, membership->rank, peer));
    return STATUS_OK;
}

/* Gloo's thread spins while ours holds a connection's lock, so it must not preempt ours when it wakes: with
 * all cores busy that would waste a time slice on every message. Batch threads never do. */
static Status create_mesh(Collectives *collectives, const Membership *membership)
{
    const struct sched_param no_priority = {0};
    bool changed =
        sched_getscheduler(0) == SCHED_OTHER && sched_setscheduler(0, SCHED_BATCH, &no_priority) == 0;
    Status status = mesh_create(membership->rank, membership->ranks, membership->address, &collectives->mesh);
    if (changed)
        sched_setscheduler(0, SCHED_OTHER, &no_priority);
    return status;
}

/* The queue's thread and Gloo's take no signals. Only they write to sockets, so none can raise SIGPIPE. */
static Status start_threads(Collectives *collectives, const Membership *membership)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    Status status = create_mesh(collectives, membership);
    int error = status == STATUS_OK ? pthread_create(&collectives->thread, NULL, serve, collectives) : 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error == 0)
        return status;
    mesh_destroy(collectives->mesh);
    return FAIL_ERRNO(error, "cannot start the thread for collectives");
}

Status collectives_join(const BackendHost *host, const Membership *membership, Collectives **collectives)
{
    *collectives = NULL;
    if (membership->ranks == 1)
        return STATUS_OK;
    if (!host->post || !host->fetch)
        return FAIL(STATUS_FAILED, "%d ranks have no way to find each other", membership->ranks);
    Collectives *joined = memory_new(1, sizeof *joined);
    joined->host = *host;
    pthread_mutex_init(&joined->lock, NULL);
    pthread_cond_init(&joined->changed, NULL);
    Status status = start_threads(joined, membership);
    if (status != STATUS_OK) {
        free(joined);
        return status;
    }
    status = meet(joined, membership);
    if (status == STATUS_OK)
        *collectives = joined;
    else
        collectives_leave(joined);
    return status;
}

void collectives_leave(Collectives *collectives)
{
    if (!collectives)
        return;
    collectives_abandon(collectives);
    pthread_mutex_lock(&collectives->lock);
    collectives->leaving = true;
    pthread_cond_broadcast(&collectives->changed);
    pthread_mutex_unlock(&collectives->lock);
    pthread_join(collectives->thread, NULL);
    mesh_destroy(collectives->mesh);
    pthread_cond_destroy(&collectives->changed);
    pthread_mutex_destroy(&collectives->lock);
    free(collectives->failure);
    free(collectives);
}
