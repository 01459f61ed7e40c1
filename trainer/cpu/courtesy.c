/* Each compute thread has a timer on its own processor time, which looks at it a hundred times a second. Only
 * once it has had to give way does a second timer follow it closely, for a while. */
#include "trainer/cpu/courtesy.h"

#include <errno.h>
#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "ipc/bell.h"

enum { SMALLEST_PAGE = 4096, HANDLER_STACK_BYTES = 64 << 10 };

static const double SAMPLE_SECONDS = 10e-3;
static const double FOLLOW_SECONDS = 25e-3;   /* of gaps, so time without a core does not count */
static const double REST_SECONDS = 500e-6;    /* unless another gives way to it sooner */
static const double OVERDUE_SECONDS = 650e-6; /* by then it has woken, and lacks a core */

/* Looks grow apart while a thread works, so the spinning before the next is a fraction of the work done. */
static const double SHORTEST_GAP = 25e-6;
static const double LONGEST_GAP = 400e-6;
static const double GAP_GROWTH = 1.4;
/* Where system calls are slow, as under strace, a thread must still get out of the handler between looks. */
static const double LEAST_GAP_CALLS = 4;

/* A thread's place. Seats form a ring that only grows, so handlers walk it without a lock. */
typedef struct Seat {
    struct Seat *_Atomic next;
    atomic_bool taken;
    _Atomic clockid_t clock;
    _Atomic double overdue_at; /* 0 unless it rests */
    atomic_int rests_on;       /* a core */
    Bell bell;

    /* The thread's own. */
    void *signal_stack; /* NULL if it had one already */
    bool has_timers;
    timer_t sampler;
    timer_t follower;
    double follow_seconds; /* that are left */
    double gap;
    double call_seconds;
} Seat;

static Seat first_seat = {.next = &first_seat};
static atomic_int seats_taken;
static atomic_bool wanted;
static pthread_key_t own_seat;

static void set_timer(timer_t timer, double seconds, double period)
{
    timer_settime(timer, 0, &(struct itimerspec){clock_interval(period), clock_interval(seconds)}, NULL);
}

/* ---- In the signal handler ---- */

/* A `pause` takes so long that an interruption of its loop nearly always comes right behind it. */
static bool is_spinning(const ucontext_t *interrupted)
{
#ifdef __x86_64__
    static const uint8_t PAUSE[] = {0xf3, 0x90};
    const uint8_t *next;
    memcpy(&next, &interrupted->uc_mcontext.gregs[REG_RIP], sizeof next);
    return (uintptr_t)next % SMALLEST_PAGE >= sizeof PAUSE && next[-2] == PAUSE[0] && next[-1] == PAUSE[1];
#else
    (void)interrupted;
    return false;
#endif
}

/* A thread's clock moves between two readings only if it is on a core. */
static bool is_off_core(const Seat *seat)
{
    struct timespec first;
    struct timespec second;
    return clock_gettime(seat->clock, &first) == 0 && clock_gettime(seat->clock, &second) == 0 &&
           first.tv_nsec == second.tv_nsec;
}

/* One that rests on another core will be back by itself. Counting it would have all take turns at resting. */
static Seat *find_held_up(const Seat *own, int core, double now)
{
    for (Seat *seat = own->next; seat != own; seat = seat->next) {
        bool rests_elsewhere = now < seat->overdue_at && seat->rests_on != core;
        if (seat->taken && !rests_elsewhere && is_off_core(seat))
            return seat;
    }
    return NULL;
}

/* It sleeps rather than yields, which would give its share of the core away to other jobs too. */
static void give_way(Seat *own)
{
    double now = clock_now();
    int core = sched_getcpu();
    Seat *other = find_held_up(own, core, now);
    if (!other)
        return;
    own->follow_seconds = FOLLOW_SECONDS;
    own->rests_on = core;
    own->overdue_at = now + OVERDUE_SECONDS;
    uint32_t seen = bell_read(&own->bell);
    bell_ring(&other->bell);
    bell_wait(&own->bell, seen, REST_SECONDS);
    own->overdue_at = 0;
}

static void look(Seat *own, bool spinning)
{
    if (spinning)
        give_way(own);
    own->gap = spinning ? SHORTEST_GAP : fmin(own->gap * GAP_GROWTH, LONGEST_GAP);
    if (own->follow_seconds <= 0)
        return;
    own->follow_seconds -= own->gap;
    double before = clock_now();
    set_timer(own->follower, fmax(own->gap, LEAST_GAP_CALLS * own->call_seconds), 0);
    own->call_seconds = clock_now() - before;
}

static void on_timer(int number, siginfo_t *info, void *interrupted)
{
    (void)number;
    int saved = errno;
    Seat *own = info->si_code == SI_TIMER ? info->si_value.sival_ptr : NULL;
    if (own && wanted)
        look(own, is_spinning(interrupted));
    else if (own)
        set_timer(own->sampler, 0, 0);
    errno = saved;
}

/* ---- Threads come and go ---- */

/* One thread at a time. */
static Seat *vacant_seat(void)
{
    Seat *seat = &first_seat;
    while (seat->taken && seat->next != &first_seat)
        seat = seat->next;
    if (!seat->taken)
        return seat;
    Seat *added = memory_new(1, sizeof *added);
    added->next = &first_seat;
    seat->next = added;
    return added;
}

static bool provide_signal_stack(Seat *seat)
{
    stack_t stack;
    seat->signal_stack = NULL;
    if (sigaltstack(NULL, &stack) == 0 && !(stack.ss_flags & SS_DISABLE))
        return true;
    size_t bytes = SIGSTKSZ + HANDLER_STACK_BYTES;
    seat->signal_stack = memory_new(bytes, 1);
    return sigaltstack(&(stack_t){.ss_sp = seat->signal_stack, .ss_size = bytes}, NULL) == 0;
}

static bool create_timers(Seat *seat)
{
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG, .sigev_value.sival_ptr = seat};
    event._sigev_un._tid = gettid();
    if (timer_create(CLOCK_MONOTONIC, &event, &seat->follower) != 0)
        return false;
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &seat->sampler) == 0)
        return true;
    timer_delete(seat->follower);
    return false;
}

/* A thread that is refused its timers merely spins. */
static void take_seat(void)
{
    Seat *seat = vacant_seat();
    clockid_t clock;
    pthread_getcpuclockid(pthread_self(), &clock);
    seat->clock = clock;
    seat->has_timers = provide_signal_stack(seat) && create_timers(seat);
    seat->taken = true;
    seats_taken++;
    pthread_setspecific(own_seat, seat);
}

static void leave_seat(void *own)
{
    Seat *seat = own;
    if (seat->has_timers) {
        timer_delete(seat->sampler);
        timer_delete(seat->follower);
    }
    if (seat->signal_stack)
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    free(seat->signal_stack);
    seat->taken = false;
    seats_taken--;
}

static void install(void)
{
    pthread_key_create(&own_seat, leave_seat);
    struct sigaction action = {.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    sigaction(SIGURG, &action, NULL);
}

static void cover_thread(void)
{
#pragma omp critical
    if (!pthread_getspecific(own_seat))
        take_seat();
    const Seat *seat = pthread_getspecific(own_seat);
    if (seat->has_timers && omp_get_num_threads() > 1)
        set_timer(seat->sampler, SAMPLE_SECONDS, SAMPLE_SECONDS);
}

void courtesy_cover_team(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (wanted && seats_taken >= omp_get_max_threads())
        return;
    pthread_once(&once, install);
    wanted = true;
#pragma omp parallel
    cover_thread();
}

void courtesy_release_team(void)
{
    wanted = false;
}
