/* A ring of bytes, and the thread that empties it into a descriptor. */
#include "launch/outlet.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

enum { RING_BYTES = 1 << 20, STACK_BYTES = 256 << 10, PATIENCE_SECONDS = 3 };

struct Outlet {
    int descriptor;
    bool has_thread;
    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t changed;
    size_t added; /* these two count bytes, and only grow */
    size_t written;
    bool given_up;
    char ring[RING_BYTES];
};

/* Returns how many bytes are done with: those that nobody can read any more are too. */
static size_t write_some(int descriptor, const char *data, size_t bytes)
{
    ssize_t put = write(descriptor, data, bytes);
    if (put >= 0)
        return (size_t)put;
    if (errno != EAGAIN && errno != EINTR)
        return bytes;
    poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
    return 0;
}

/* Holds the lock, except while it writes. */
static void empty_ring(Outlet *outlet)
{
    while (outlet->written < outlet->added) {
        size_t start = outlet->written % RING_BYTES;
        size_t bytes = MIN(outlet->added - outlet->written, RING_BYTES - start);
        pthread_mutex_unlock(&outlet->lock);
        bytes = write_some(outlet->descriptor, outlet->ring + start, bytes);
        pthread_mutex_lock(&outlet->lock);
        outlet->written += bytes;
        outlet->given_up = false;
        pthread_cond_broadcast(&outlet->changed);
    }
}

static void *serve(void *context)
{
    Outlet *outlet = context;
    pthread_mutex_lock(&outlet->lock);
    for (;;) {
        empty_ring(outlet);
        pthread_cond_wait(&outlet->changed, &outlet->lock);
    }
    return NULL;
}

/* Every signal is left to the other threads. */
static void open_outlet(Outlet *outlet, int descriptor)
{
    outlet->descriptor = descriptor;
    pthread_mutex_init(&outlet->lock, NULL);
    pthread_cond_init(&outlet->changed, NULL);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    outlet->has_thread = pthread_create(&(pthread_t){0}, &attributes, serve, outlet) == 0;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

Outlet *outlet_of(int descriptor)
{
    static Outlet output;
    static Outlet errors;
    bool is_output = descriptor == STDOUT_FILENO || file_is_same("/proc/self/fd/1", "/proc/self/fd/2");
    Outlet *outlet = is_output ? &output : &errors;
    if (!outlet->descriptor)
        open_outlet(outlet, descriptor);
    return outlet;
}

bool outlet_write(Outlet *outlet, const char *text)
{
    size_t bytes = strlen(text);
    pthread_mutex_lock(&outlet->lock);
    bool fits = outlet->added - outlet->written + bytes <= RING_BYTES;
    for (size_t i = 0; fits && i < bytes; i++)
        outlet->ring[outlet->added++ % RING_BYTES] = text[i];
    pthread_cond_broadcast(&outlet->changed);
    /* A process that may have no more threads must still be able to say so. */
    if (!outlet->has_thread)
        empty_ring(outlet);
    pthread_mutex_unlock(&outlet->lock);
    return fits;
}

bool outlet_is_idle(Outlet *outlet)
{
    pthread_mutex_lock(&outlet->lock);
    bool idle = outlet->written == outlet->added;
    pthread_mutex_unlock(&outlet->lock);
    return idle;
}

bool outlet_drain(Outlet *outlet)
{
    pthread_mutex_lock(&outlet->lock);
    struct timespec deadline = clock_interval(clock_now() + PATIENCE_SECONDS);
    while (outlet->written < outlet->added && !outlet->given_up)
        outlet->given_up =
            pthread_cond_clockwait(&outlet->changed, &outlet->lock, CLOCK_MONOTONIC, &deadline) == ETIMEDOUT;
    bool drained = outlet->written == outlet->added;
    pthread_mutex_unlock(&outlet->lock);
    return drained;
}
