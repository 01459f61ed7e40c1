/* The self-test before a run stops on a wrong result, turns off what else fails, and remembers each pass. */
#include "tests/support/scratch.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "tests/support/faulty_backend.h"
#include "trainer/selftest/gate.h"

static Text notices;

static void notice(void *context, const char *text)
{
    (void)context;
    text_add(&notices, "%s\n", text);
}

static Gate *open_gate(Backend *backend)
{
    char cache[PATH_MAX];
    assert_non_null(getcwd(cache, sizeof cache));
    setenv("XDG_CACHE_HOME", cache, true);
    text_free(&notices);
    return gate_open(backend, (BackendHost){.notice = notice});
}

static Status admit(Backend *backend, CallKind kind, DType type)
{
    Gate *gate = open_gate(backend);
    Status status = gate_admit(gate, &(Call){kind, .operands = {{.type = type}}});
    gate_close(gate);
    return status;
}

static void only_what_is_used_is_checked(void **state)
{
    (void)state;
    EXPECT_OK(admit(faulty_backend(FAULT_INEXACT), CALL_FILL, DTYPE_F32));
    EXPECT_OK(admit(faulty_backend(FAULT_INEXACT), CALL_NORM_APPLY, DTYPE_BF16));
    EXPECT_FAILURE(admit(faulty_backend(FAULT_INEXACT), CALL_NORM_APPLY, DTYPE_F32), STATUS_BAD_INPUT,
                   "failed its self-test: norm_apply in fp32");
    assert_null(notices.data);
}

static void a_pass_is_remembered_for_that_card_and_a_failure_is_not(void **state)
{
    (void)state;
    assert_int_equal(admit(faulty_backend(FAULT_INEXACT), CALL_NORM_APPLY, DTYPE_F32), STATUS_BAD_INPUT);
    EXPECT_OK(admit(faulty_backend(FAULT_NONE), CALL_NORM_APPLY, DTYPE_F32));
    EXPECT_OK(admit(faulty_backend(FAULT_INEXACT), CALL_NORM_APPLY, DTYPE_F32));

    Backend other = *faulty_backend(FAULT_INEXACT);
    snprintf(other.serial, sizeof other.serial, "other");
    assert_int_equal(admit(&other, CALL_NORM_APPLY, DTYPE_F32), STATUS_BAD_INPUT);
    assert_string_equal(scratch_names("."), "millrace");
}

static void graphs_and_ipc_that_fail_stay_off(void **state)
{
    (void)state;
    for (int run = 0; run < 2; run++) {
        Backend *backend = faulty_backend(run == 0 ? FAULT_EMPTY_RECORDING : FAULT_NONE);
        Gate *gate = open_gate(backend);
        EXPECT_OK(gate_admit(gate, &(Call){.kind = CALL_NORM_APPLY}));
        assert_false(backend->replays);
        assert_false(gate_admits_ipc(gate));
        assert_non_null(strstr(notices.data, "CUDA graphs failed"));
        assert_non_null(strstr(notices.data, "CUDA IPC failed"));
        assert_non_null(strstr(notices.data, backend->memo));
        gate_close(gate);
    }
}

static void an_unwritable_cache_is_only_mentioned(void **state)
{
    (void)state;
    setenv("XDG_CACHE_HOME", "/dev/null/cache", true);
    text_free(&notices);
    Backend *backend = faulty_backend(FAULT_NONE);
    Gate *gate = gate_open(backend, (BackendHost){.notice = notice});
    EXPECT_OK(gate_admit(gate, &(Call){.kind = CALL_NORM_APPLY}));
    assert_true(backend->replays);
    assert_non_null(strstr(notices.data, "Set XDG_CACHE_HOME"));
    gate_close(gate);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(only_what_is_used_is_checked),
        SCRATCH_TEST(a_pass_is_remembered_for_that_card_and_a_failure_is_not),
        SCRATCH_TEST(graphs_and_ipc_that_fail_stay_off),
        cmocka_unit_test(an_unwritable_cache_is_only_mentioned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
