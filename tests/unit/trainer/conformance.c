/* The CPU backend against the references, one test an operation. An argument such as "conv*" picks some. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/support/reference.h"
#include "trainer/selftest/rendezvous.h"

static void operation_conforms(void **state)
{
    OpKind op = *(const OpKind *)*state;
    Rendezvous alone = {0};
    Conformance suite = {.oracle = reference_oracle(), .replay = true};
    Status status = selftest_open(cpu_backend(), 0, op_is_collective(op) ? &alone : NULL, &suite.backend);
    if (status == STATUS_OK) {
        for (DType precision = DTYPE_F32; precision <= DTYPE_F16 && status == STATUS_OK; precision++)
            status = conformance_check(&suite, op, precision);
        cpu_backend()->close(suite.backend);
    }
    if (status != STATUS_OK)
        fail_msg("%s", error_message());
    assert_string_equal(suite.replay_fault, "");
}

int main(int argc, char **argv)
{
    OpKind ops[OP_COUNT];
    struct CMUnitTest tests[OP_COUNT];
    for (OpKind op = 0; op < OP_COUNT; op++) {
        ops[op] = op;
        tests[op] = (struct CMUnitTest){op_name(op), operation_conforms, .initial_state = &ops[op]};
    }
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
