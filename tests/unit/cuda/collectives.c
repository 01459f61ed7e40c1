/* The NCCL path between two processes, on the emulation. */
#include "tests/unit/cuda/emulated.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/support/scratch.h"
#include "trainer/selftest/rendezvous.h"

enum { COUNT = 700001 }; /* several of the emulation's pieces */

static Rendezvous rendezvous;
static pid_t second;

/* Both ranks return from here. The second must end with _exit, and aborts if an assertion fails. */
static Backend *join_two(void)
{
    int sockets[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
    second = fork();
    int rank = second == 0;
    if (rank == 1)
        setenv("CMOCKA_TEST_ABORT", "1", true);
    close(sockets[1 - rank]);
    rendezvous = (Rendezvous){.rank = rank, .paired = true, .peer = sockets[rank]};
    Backend *backend = NULL;
    EXPECT_OK(selftest_open(emulated_table(), rank, &rendezvous, &backend));
    return backend;
}

static int leave(Backend *backend)
{
    backend->table->close(backend);
    close(rendezvous.peer);
    if (rendezvous.rank == 1)
        _exit(0);
    int outcome = 0;
    assert_int_equal(waitpid(second, &outcome, 0), second);
    return outcome;
}

/* The state is the value of NCCL_COMM_BLOCKING. */
static void collectives_keep_their_place_among_the_kernels(void **state)
{
    setenv("NCCL_COMM_BLOCKING", *state, true);
    setenv("NCCL_SOCKET_IFNAME", "eth0", true);
    Backend *backend = join_two();
    assert_string_equal(getenv("NCCL_SOCKET_IFNAME"), "=lo");
    Tensor x = device_floats(backend, COUNT);
    Tensor both = device_floats(backend, (int64_t)2 * COUNT);
    float own = (float)rendezvous.rank + 1;

    queue_fill(backend, x, own);
    queue_call(backend, (Call){.kind = CALL_ALL_GATHER, .operands = {x, both}});
    assert_true(last_float(backend, (Tensor){both.data, DTYPE_F32, x.shape}) == 1);
    assert_true(last_float(backend, both) == 2);

    queue_call(backend, (Call){CALL_ALL_REDUCE, {.collective = {.background = true}}, {x}});
    assert_true(last_float(backend, x) == own); /* the compute stream has not waited for it */
    queue_call(backend, (Call){.kind = CALL_COLLECTIVE_WAIT});
    assert_true(last_float(backend, x) == 3);

    queue_fill(backend, x, own);
    queue_call(backend, (Call){.kind = CALL_BROADCAST, .operands = {x}});
    assert_true(last_float(backend, x) == 1);
    assert_int_equal(leave(backend), 0);
    unsetenv("NCCL_COMM_BLOCKING");
}

static void a_killed_rank_blocks_no_call_and_passes_no_event(void **state)
{
    (void)state;
    Backend *backend = join_two();
    if (rendezvous.rank == 1)
        raise(SIGKILL);
    Event *event = NULL;
    bool passed = false;
    MUST(backend, event_create, &event);
    queue_call(backend, (Call){.kind = CALL_ALL_REDUCE, .operands = {device_floats(backend, 1)}});
    MUST(backend, event_record, event, STREAM_COMPUTE);
    for (int poll = 0; poll < 5; poll++) {
        MUST(backend, event_poll, event, &passed);
        assert_false(passed);
    }

    setenv("MILLRACE_EMULATION_FAULT", "network", true);
    EXPECT_FAILURE(backend_await(backend, event), STATUS_FAILED, "NCCL cannot reach the other ranks");
    backend->table->event_destroy(backend, event);
    assert_int_equal(WTERMSIG(leave(backend)), SIGKILL);
    unsetenv("MILLRACE_EMULATION_FAULT");
}

static Status post(void *context, const char *key, const void *value, size_t bytes)
{
    (void)context, (void)key, (void)value, (void)bytes;
    return STATUS_OK;
}

static Status fetch(void *context, const char *key, void **value, size_t *bytes)
{
    (void)context, (void)key;
    *value = NULL;
    *bytes = 0;
    return STATUS_OK;
}

static Status lose_patience(void *context)
{
    return ++*(int *)context < 10 ? STATUS_OK : STATUS_INTERRUPTED;
}

/* Joins as the first of two ranks, and is refused by NCCL once that has read its settings. */
static const char *refusal(const char *fault, const char *address)
{
    setenv("MILLRACE_EMULATION_FAULT", fault, true);
    Backend *backend =
        emulated_open((BackendOptions){.deterministic = true, .host = {.post = post, .fetch = fetch}});
    const BackendTable *table = backend->table;
    assert_int_equal(table->join(backend, &(Membership){0, 2, address}), STATUS_BAD_INPUT);
    table->close(backend);
    unsetenv("MILLRACE_EMULATION_FAULT");
    return table->error_message();
}

static void only_ranks_on_one_card_are_blamed_on_run_ranks(void **state)
{
    (void)state;
    assert_non_null(strstr(refusal("duplicate", "127.0.0.1"), "run.ranks"));
    const char *message = refusal("algorithm", "127.0.0.1");
    assert_null(strstr(message, "run.ranks"));
    assert_non_null(strstr(message, "Unrecognized element token; check the NCCL_ variables and nccl.conf"));
}

static void a_sites_settings_stand(void **state)
{
    (void)state;
    static const char site[] =
        "NCCL_ALGO=Tree\nNCCL_SOCKET_IFNAME=ib0\n#NCCL_RUNTIME_CONNECT=1\nNCCL_RAS_ENABLE=1\n";
    static const char *const wanted[][2] = {{"NCCL_ALGO", "Tree"},
                                            {"NCCL_SOCKET_IFNAME", "ib0"},
                                            {"NCCL_RAS_ENABLE", "1"},
                                            {"NCCL_RUNTIME_CONNECT", "0"}};
    EXPECT_OK(file_write("nccl.conf", site, strlen(site)));
    setenv("NCCL_CONF_FILE", "nccl.conf", true);
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        unsetenv(wanted[i][0]);
    refusal("algorithm", "nowhere");
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        assert_string_equal(getenv(wanted[i][0]), wanted[i][1]);
        unsetenv(wanted[i][0]);
    }
    unsetenv("NCCL_CONF_FILE");
}

static void joining_can_fail_or_be_given_up(void **state)
{
    (void)state;
    int waits = 0;
    Backend *backend = emulated_open((BackendOptions){
        .host = {.context = &waits, .post = post, .fetch = fetch, .waiting = lose_patience}});
    assert_int_equal(backend->table->join(backend, &(Membership){0, 2, "127.0.0.1"}), STATUS_INTERRUPTED);
    assert_int_equal(waits, 10);

    assert_int_equal(backend->table->join(backend, &(Membership){1, 2, "127.0.0.1"}), STATUS_FAILED);
    assert_string_equal(backend->table->error_message(), "rank 0 does not use NCCL");

    unsetenv("NCCL_SOCKET_IFNAME");
    assert_int_equal(backend->table->join(backend, &(Membership){0, 2, "nowhere"}), STATUS_FAILED);
    assert_non_null(strstr(backend->table->error_message(), "no network interface has the address"));
    backend->table->close(backend);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(collectives_keep_their_place_among_the_kernels, "1"),
        cmocka_unit_test_prestate(collectives_keep_their_place_among_the_kernels, "0"),
        cmocka_unit_test(a_killed_rank_blocks_no_call_and_passes_no_event),
        cmocka_unit_test(only_ranks_on_one_card_are_blamed_on_run_ranks),
        SCRATCH_TEST(a_sites_settings_stand),
        cmocka_unit_test(joining_can_fail_or_be_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
