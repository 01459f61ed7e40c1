/* The main function of a program that has one test for each operation. */
#ifndef TESTS_SUPPORT_OPERATIONS_H
#define TESTS_SUPPORT_OPERATIONS_H

#include "tests/support/expect.h"

#include "trainer/calls/calls.h"

/* The test's state points to its CallKind. A `pattern` such as "conv*" picks some by name, and NULL all. */
static inline int test_each_operation(CMUnitTestFunction test, const char *pattern)
{
    CallKind ops[CALL_COUNT];
    struct CMUnitTest tests[CALL_COUNT];
    for (CallKind kind = 0; kind < CALL_COUNT; kind++) {
        ops[kind] = kind;
        tests[kind] = (struct CMUnitTest){call_name(kind), test, .initial_state = &ops[kind]};
    }
    cmocka_set_test_filter(pattern);
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#endif
