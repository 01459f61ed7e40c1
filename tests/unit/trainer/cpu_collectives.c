/* The CPU backend's collectives between forked ranks, over loopback. */
#include "tests/support/expect.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "trainer/backend.h"

enum { RANKS = 3, MAX_POSTS = RANKS * RANKS, COUNT = 1000003, DEADLINE_SECONDS = 120 };
static const double MOMENT = 0.001;

/* Memory that all ranks share. */
typedef struct {
    struct {
        char key[64];
        char value[256];
        size_t bytes;
        atomic_bool ready;
    } posts[MAX_POSTS];
    atomic_int post_count;
    atomic_int progress;
    atomic_bool interrupt; /* rank 0's waits */
    atomic_int waits[RANKS];
    float sums[RANKS][COUNT];
} Shared;

typedef struct {
    int rank;
    Backend *backend;
    float *values;
} Rank;

typedef void Script(Rank *self);

static Shared *shared;

/* cmocka's assertions belong to the parent. */
#define REQUIRE(condition) require(condition, #condition)

static void require(bool holds, const char *condition)
{
    if (holds)
        return;
    fprintf(stderr, "failed: %s (%s)\n", condition, error_message());
    _exit(1);
}

static void await_at_least(atomic_int *counter, int value)
{
    while (*counter < value)
        clock_sleep(MOMENT);
}

static Status post(void *context, const char *key, const void *value, size_t bytes)
{
    (void)context;
    int index = shared->post_count++;
    REQUIRE(index < MAX_POSTS && bytes <= sizeof shared->posts[index].value);
    snprintf(shared->posts[index].key, sizeof shared->posts[index].key, "%s", key);
    memcpy(shared->posts[index].value, value, bytes);
    shared->posts[index].bytes = bytes;
    shared->posts[index].ready = true;
    return STATUS_OK;
}

static Status fetch(void *context, const char *key, void **value, size_t *bytes)
{
    (void)context;
    for (;; clock_sleep(MOMENT))
        for (int i = 0; i < MAX_POSTS; i++)
            if (shared->posts[i].ready && strcmp(shared->posts[i].key, key) == 0) {
                *bytes = shared->posts[i].bytes;
                *value = memcpy(memory_new(*bytes, 1), shared->posts[i].value, *bytes);
                return STATUS_OK;
            }
}

static Status waiting(void *context)
{
    const Rank *self = context;
    shared->waits[self->rank]++;
    return self->rank == 0 && shared->interrupt ? FAIL(STATUS_INTERRUPTED, "told to end") : STATUS_OK;
}

static float value_of(int rank, int64_t i)
{
    return random_unit(random_at((uint64_t)rank, (uint64_t)i));
}

static void rank_main(int rank, Script *script)
{
    alarm(DEADLINE_SECONDS);
    Rank self = {.rank = rank, .values = memory_new(COUNT, sizeof(float))};
    for (int64_t i = 0; i < COUNT; i++)
        self.values[i] = value_of(rank, i);
    BackendOptions options = {.threads = 1,
                              .host = {&self, .post = post, .fetch = fetch, .waiting = waiting}};
    REQUIRE(cpu_backend()->open(&options, &self.backend) == STATUS_OK);
    REQUIRE(cpu_backend()->join(self.backend, &(Membership){rank, RANKS, "127.0.0.1"}) == STATUS_OK);
    script(&self);
    cpu_backend()->close(self.backend);
    _exit(0);
}

/* Every rank but `victim` must end well, and that one by SIGKILL. */
static void run_ranks(Script *script, int victim)
{
    memset(shared, 0, offsetof(Shared, sums));
    pid_t children[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        children[rank] = fork();
        assert_true(children[rank] >= 0);
        if (children[rank] == 0)
            rank_main(rank, script);
    }
    int statuses[RANKS];
    for (int rank = 0; rank < RANKS; rank++)
        assert_int_equal(waitpid(children[rank], &statuses[rank], 0), children[rank]);
    for (int rank = 0; rank < RANKS; rank++)
        assert_int_equal(statuses[rank], rank == victim ? SIGKILL : 0);
}

static Status run(const Rank *self, Call call)
{
    return cpu_backend()->kernels[call.kind].run(self->backend, &(Job){.call = call});
}

static Status all_reduce(const Rank *self, int64_t first, int64_t count, bool background)
{
    return run(self, (Call){CALL_ALL_REDUCE,
                            {.collective = {background}},
                            {{self->values + first, DTYPE_F32, SHAPE(count)}}});
}

/* More buckets than the queue holds, from one element up, and then the rest in one. */
static void reduce_in_buckets(Rank *self)
{
    int64_t done = 0;
    for (int64_t count = 1; count <= 300; done += count++)
        REQUIRE(all_reduce(self, done, count, true) == STATUS_OK);
    REQUIRE(all_reduce(self, done, COUNT - done, true) == STATUS_OK);
    REQUIRE(run(self, (Call){.kind = CALL_COLLECTIVE_WAIT}) == STATUS_OK);
    memcpy(shared->sums[self->rank], self->values, sizeof shared->sums[0]);
}

static void sums_have_the_same_bits_on_every_rank_and_run(void **state)
{
    (void)state;
    run_ranks(reduce_in_buckets, -1);
    for (int64_t i = 0; i < COUNT; i++)
        assert_true(fabsf(shared->sums[0][i] - (value_of(0, i) + value_of(1, i) + value_of(2, i))) < 1e-6F);
    float *first = memcpy(memory_new(COUNT, sizeof(float)), shared->sums[0], sizeof shared->sums[0]);
    memset(shared->sums, 0, sizeof shared->sums);
    run_ranks(reduce_in_buckets, -1);
    for (int rank = 0; rank < RANKS; rank++)
        assert_memory_equal(shared->sums[rank], first, sizeof shared->sums[0]);
    free(first);
}

static void gather_and_broadcast(Rank *self)
{
    for (int64_t bytes = 1; bytes <= 7; bytes += 3) {
        uint8_t own[7];
        uint8_t all[RANKS * sizeof own];
        memset(own, self->rank + 1, sizeof own);
        Tensor gathered = {all, DTYPE_U8, SHAPE(RANKS, bytes)};
        REQUIRE(run(self, (Call){CALL_ALL_GATHER, .operands = {{own, DTYPE_U8, SHAPE(bytes)}, gathered}}) ==
                STATUS_OK);
        for (int64_t i = 0; i < RANKS * bytes; i++)
            REQUIRE(all[i] == i / bytes + 1);
    }
    REQUIRE(run(self, (Call){CALL_BROADCAST, .operands = {{self->values, DTYPE_F32, SHAPE(COUNT)}}}) ==
            STATUS_OK);
    for (int64_t i = 0; i < COUNT; i++)
        REQUIRE(self->values[i] == value_of(0, i));
}

static void gathers_and_broadcasts_reach_every_rank(void **state)
{
    (void)state;
    run_ranks(gather_and_broadcast, -1);
}

/* The others start only once rank 0 has come back from its call, and has then waited for a while. */
static void start_late(Rank *self)
{
    if (self->rank > 0) {
        await_at_least(&shared->progress, 1);
        await_at_least(&shared->waits[0], shared->waits[0] + 3);
    }
    REQUIRE(all_reduce(self, 0, COUNT, true) == STATUS_OK);
    shared->progress++;
    REQUIRE(run(self, (Call){.kind = CALL_COLLECTIVE_WAIT}) == STATUS_OK);
}

static void background_returns_at_once_and_waits_call_the_host(void **state)
{
    (void)state;
    run_ranks(start_late, -1);
}

/* The last rank dies while messages are under way. */
static void lose_a_rank(Rank *self)
{
    REQUIRE(all_reduce(self, 0, 1, false) == STATUS_OK);
    shared->progress++;
    if (self->rank == RANKS - 1) {
        await_at_least(&shared->progress, RANKS);
        for (int i = 0; i < 100; i++)
            REQUIRE(all_reduce(self, 0, COUNT, true) == STATUS_OK);
        clock_sleep(10 * MOMENT);
        raise(SIGKILL);
    }
    while (all_reduce(self, 0, COUNT, false) == STATUS_OK)
        continue;
    REQUIRE(strstr(error_message(), "lost the connection") != NULL);
    bool passed;
    REQUIRE(cpu_backend()->event_poll(self->backend, NULL, &passed) == STATUS_FAILED);
    REQUIRE(all_reduce(self, 0, 1, true) == STATUS_FAILED);
    /* Neither survivor may depend on the other's exit to find out. */
    shared->progress++;
    await_at_least(&shared->progress, 2 * RANKS - 1);
}

static void a_dead_rank_is_an_error(void **state)
{
    (void)state;
    for (int round = 0; round < 5; round++)
        run_ranks(lose_a_rank, RANKS - 1);
}

/* Rank 0 waits for ranks that never come. */
static void give_up(Rank *self)
{
    shared->progress++;
    await_at_least(&shared->progress, RANKS);
    if (self->rank == 0) {
        shared->interrupt = true;
        REQUIRE(all_reduce(self, 0, COUNT, false) == STATUS_INTERRUPTED);
        REQUIRE(strcmp(error_message(), "told to end") == 0);
        shared->progress++;
    }
    await_at_least(&shared->progress, RANKS + 1);
}

static void the_host_can_end_a_wait(void **state)
{
    (void)state;
    run_ranks(give_up, -1);
}

static int share(void **state)
{
    (void)state;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return shared == MAP_FAILED;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_have_the_same_bits_on_every_rank_and_run),
        cmocka_unit_test(gathers_and_broadcasts_reach_every_rank),
        cmocka_unit_test(background_returns_at_once_and_waits_call_the_host),
        cmocka_unit_test(a_dead_rank_is_an_error),
        cmocka_unit_test(the_host_can_end_a_wait),
    };
    return cmocka_run_group_tests(tests, share, NULL);
}
