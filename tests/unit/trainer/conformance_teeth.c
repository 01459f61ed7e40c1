/* The conformance suite passes a right backend, and names each fault that is planted in it. */
#include "tests/support/expect.h"

#include "base/memory.h"
#include "tests/support/faulty_backend.h"
#include "tests/support/reference.h"

static Conformance suite_with(Fault fault)
{
    return (Conformance){.backend = faulty_backend(fault), .oracle = reference_oracle(), .replay = true};
}

static void every_operation_has_cases_and_a_reference(void **state)
{
    (void)state;
    Conformance suite = suite_with(FAULT_NONE);
    for (CallKind kind = 0; kind < CALL_COUNT; kind++)
        EXPECT_OK(conformance_check(&suite, kind, DTYPE_BF16));
    assert_string_equal(suite.replay_fault, "");
}

static void faults_are_named(void **state)
{
    (void)state;
    static const struct {
        Fault fault;
        const char *complaint;
    } faults[] = {
        {FAULT_INEXACT, "give or take"},
        {FAULT_SKIPS_LAST, "y differs from run to run"},
        {FAULT_OVERRUN, "wrote 1 bytes beyond the end of y"},
        {FAULT_OVERRUNS_SCRATCH, "bytes of scratch"},
        {FAULT_CHANGES_INPUT, "changed its input x"},
        {FAULT_TRUSTS_SCRATCH, "y differs from run to run"},
        {FAULT_NOT_IN_PLACE, "y fp32 3x3x5x19 in place of"},
        {FAULT_LOSES_NAN, "nan"},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        Conformance suite = suite_with(faults[i].fault);
        EXPECT_FAILURE(conformance_check(&suite, CALL_NORM_APPLY, DTYPE_F32), STATUS_FAILED,
                       faults[i].complaint);
    }
}

static void a_faulty_recording_only_turns_replay_off(void **state)
{
    (void)state;
    Conformance suite = suite_with(FAULT_EMPTY_RECORDING);
    EXPECT_OK(conformance_check(&suite, CALL_NORM_APPLY, DTYPE_F32));
    assert_false(suite.replay);
    assert_non_null(strstr(suite.replay_fault, "norm_apply: y differs"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_operation_has_cases_and_a_reference),
        cmocka_unit_test(faults_are_named),
        cmocka_unit_test(a_faulty_recording_only_turns_replay_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
