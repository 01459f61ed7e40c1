/* How a sweep divides machines that the tests do not have. */
#include "launch/sweep/shares.h"

#include <stdlib.h>

#include "tests/support/expect.h"

static const Machine SERVER = {.cores = 64, .physical_cores = 32, .memory = 256000000000};

static void expect_devices(const Shares *shares, int job, const char *visible, const char *expected)
{
    char *devices = shares_devices(shares, job, visible);
    assert_string_equal(devices, expected);
    free(devices);
}

static void each_gpu_gets_a_run_of_one_rank(void **state)
{
    (void)state;
    static const Settings automatic;
    Shares shares = shares_divide(&automatic, SERVER, 8, 0, 100);
    assert_int_equal(shares.jobs, 8);
    assert_int_equal(shares.ranks, 1);
    assert_int_equal(shares.decoders, 7);
    assert_true(shares.cache * shares.jobs <= SERVER.memory / 4);
    expect_devices(&shares, 7, NULL, "7");
    expect_devices(&shares, 1, "4,GPU-ab,MIG-cd", "GPU-ab");

    shares = shares_divide(&automatic, SERVER, 2, 3, 100);
    expect_devices(&shares, 2, "4,6", "4");
    assert_int_equal(shares_divide(&automatic, SERVER, 8, 0, 3).jobs, 3);
}

static void a_run_of_several_ranks_gets_as_many_gpus(void **state)
{
    (void)state;
    static const Settings pairs = {.run.ranks = 2};
    Shares shares = shares_divide(&pairs, SERVER, 5, 0, 100);
    assert_int_equal(shares.jobs, 2);
    expect_devices(&shares, 1, NULL, "2,3");
}

static void cores_are_shared_only_where_there_are_enough(void **state)
{
    (void)state;
    static const Settings automatic;
    static const Settings single = {.run.threads = 1};
    Shares shares = shares_divide(&automatic, SERVER, 0, 0, 100);
    assert_int_equal(shares.jobs, 8);
    assert_int_equal(shares.threads, 4);
    assert_int_equal(shares_divide(&automatic, SERVER, 0, 0, 2).threads, 16);
    assert_int_equal(shares_divide(&single, SERVER, 0, 0, 100).jobs, 32);

    shares = shares_divide(&automatic, (Machine){4, 2, 8000000000, 0}, 0, 0, 100);
    assert_int_equal(shares.jobs, 1);
    assert_int_equal(shares.ranks + shares.threads + shares.decoders + shares.cache, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_gpu_gets_a_run_of_one_rank),
        cmocka_unit_test(a_run_of_several_ranks_gets_as_many_gpus),
        cmocka_unit_test(cores_are_shared_only_where_there_are_enough),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
