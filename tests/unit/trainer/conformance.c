/* The CPU backend against the references: every operation by each of its methods. An argument such as "conv*"
 * picks some operations. */
#include "tests/support/expect.h"

#include "tests/support/operations.h"
#include "tests/support/reference.h"
#include "trainer/selftest/rendezvous.h"

static void operation_conforms(void **state)
{
    CallKind kind = *(const CallKind *)*state;
    Rendezvous alone = {0};
    Conformance suite = {.oracle = reference_oracle(), .method = METHOD_PLAIN, .replay = true};
    EXPECT_OK(selftest_open(cpu_backend(), 0, call_is_collective(kind) ? &alone : NULL, &suite.backend));
    for (int next = 0; suite.method; suite.method = cpu_backend()->fast_method(kind, next++))
        for (DType precision = DTYPE_F32; precision <= DTYPE_F16; precision++)
            EXPECT_OK(conformance_check(&suite, kind, precision));
    assert_string_equal(suite.replay_fault, "");
    cpu_backend()->close(suite.backend);
}

int main(int argc, char **argv)
{
    return test_each_operation(operation_conforms, argc > 1 ? argv[1] : NULL);
}
