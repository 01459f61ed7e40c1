/* The short self-test stops on a wrong result, turns off what fails, and remembers only a verdict. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/support/faulty_backend.h"
#include "trainer/selftest/selftest.h"

static Status examine(Fault fault, DType precision, DeviceVerdict *verdict)
{
    return selftest_device(faulty_backend(fault), 0, precision, verdict);
}

static void remove_records(const char *cache)
{
    char *folder = string_format("%s/millrace", cache);
    FolderListing listing;
    assert_int_equal(folder_list(folder, &listing), STATUS_OK);
    assert_int_equal(listing.count, 1);
    char *record = string_format("%s/%s", folder, listing.names[0]);
    assert_int_equal(unlink(record) | rmdir(folder) | rmdir(cache), 0);
    free(record);
    free(folder);
    folder_listing_free(&listing);
}

static void a_verdict_is_remembered_and_a_failure_is_not(void **state)
{
    (void)state;
    char cache[] = "/tmp/millrace-cache-XXXXXX";
    assert_non_null(mkdtemp(cache));
    setenv("XDG_CACHE_HOME", cache, true);
    DeviceVerdict verdict;
    assert_int_equal(examine(FAULT_INEXACT, DTYPE_F32, &verdict), STATUS_BAD_INPUT);
    assert_non_null(strstr(error_message(), "failed its self-test: add in fp32"));

    assert_int_equal(examine(FAULT_EMPTY_RECORDING, DTYPE_F32, &verdict), STATUS_OK);
    assert_false(verdict.replay);
    assert_false(verdict.ipc);
    assert_non_null(strstr(verdict.notice, "CUDA graphs failed"));
    assert_non_null(strstr(verdict.notice, "CUDA IPC failed"));
    assert_non_null(strstr(verdict.notice, cache));

    DeviceVerdict recalled;
    assert_int_equal(examine(FAULT_INEXACT, DTYPE_F32, &recalled), STATUS_OK);
    assert_string_equal(recalled.notice, verdict.notice);
    assert_int_equal(examine(FAULT_INEXACT, DTYPE_BF16, &recalled), STATUS_BAD_INPUT);
    remove_records(cache);
}

static void an_unwritable_cache_is_no_error(void **state)
{
    (void)state;
    setenv("XDG_CACHE_HOME", "/dev/null/cache", true);
    DeviceVerdict verdict;
    assert_int_equal(examine(FAULT_NONE, DTYPE_F32, &verdict), STATUS_OK);
    assert_true(verdict.replay);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_verdict_is_remembered_and_a_failure_is_not),
        cmocka_unit_test(an_unwritable_cache_is_no_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
