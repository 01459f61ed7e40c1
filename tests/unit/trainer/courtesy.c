/* Compute threads on one core, at a barrier that spins as oneDNN's does. */
#include "tests/support/expect.h"

#include <omp.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "trainer/cpu/courtesy.h"

/* How many barriers end in a sleep depends on the other jobs on the core. Without giving way, none does. */
enum { BARRIERS = 200, FEW_SLEEPS = 5 };

static void spin_once(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    skip();
#endif
}

/* Threads that are made from now on inherit the core. */
static int keep_to_one_core(void **state)
{
    (void)state;
    cpu_set_t core;
    CPU_ZERO(&core);
    CPU_SET(sched_getcpu(), &core);
    return sched_setaffinity(0, sizeof core, &core);
}

static long sleeps_so_far(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* How often the team's threads went to sleep during the work. One that is preempted does not count. */
static long sleeps_during(void (*work)(atomic_int *shared))
{
    atomic_int shared = 0;
    atomic_long sleeps = 0;
#pragma omp parallel
    {
        long before = sleeps_so_far();
        work(&shared);
        sleeps += sleeps_so_far() - before;
    }
    return sleeps;
}

static void pass_barriers(atomic_int *arrivals)
{
    int threads = omp_get_num_threads();
    for (int barrier = 1; barrier <= BARRIERS; barrier++)
        for (++*arrivals; *arrivals < barrier * threads;)
            spin_once();
}

static void compute(atomic_int *counter)
{
    for (int i = 0; i < 10 * 1000 * 1000; i++)
        ++*counter;
}

static void cover(int threads)
{
    omp_set_num_threads(threads);
    courtesy_cover_team();
}

static void a_thread_that_waits_gives_way(void **state)
{
    (void)state;
    spin_once();
    for (int threads = 2; threads <= 4; threads++) {
        cover(threads);
        assert_true(sleeps_during(pass_barriers) >= FEW_SLEEPS * threads);
    }
}

static void a_thread_that_works_does_not(void **state)
{
    (void)state;
    cover(2);
    assert_true(sleeps_during(compute) < FEW_SLEEPS);
}

static void count_if_covered(atomic_int *covered)
{
    stack_t stack;
    sigaltstack(NULL, &stack);
    *covered += !(stack.ss_flags & SS_DISABLE);
}

static void threads_that_libgomp_replaces_are_covered_again(void **state)
{
    (void)state;
    cover(4);
    omp_set_num_threads(2);
    sleeps_during(count_if_covered);
    /* The two that were left out end in their own time. */
    atomic_int covered = 0;
    for (int tries = 0; tries < 1000 && covered < 4; tries++) {
        clock_sleep(0.01);
        cover(4);
        covered = 0;
#pragma omp parallel
        count_if_covered(&covered);
    }
    assert_int_equal(covered, 4);
}

static void a_released_team_is_left_alone(void **state)
{
    (void)state;
    spin_once();
    cover(2);
    courtesy_release_team();
    assert_true(sleeps_during(pass_barriers) < FEW_SLEEPS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_that_waits_gives_way),
        cmocka_unit_test(a_thread_that_works_does_not),
        cmocka_unit_test(threads_that_libgomp_replaces_are_covered_again),
        cmocka_unit_test(a_released_team_is_left_alone),
    };
    return cmocka_run_group_tests(tests, keep_to_one_core, NULL);
}
