/* A folder for each test to make files in, and checks of a status and its message. */
#ifndef TESTS_SUPPORT_SCRATCH_H
#define TESTS_SUPPORT_SCRATCH_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/error.h"

/* The test runs in a new, empty current folder, which is removed afterwards. */
#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

int scratch_enter(void **state);
int scratch_leave(void **state);

/* Writes the file, and any folders above it. */
void scratch_write(const char *path, const char *text);

/* Inverts one bit of a file, in place. */
void scratch_flip(const char *path, size_t bit);

/* The names in a folder, in order and joined by spaces. Valid until the next call. */
const char *scratch_names(const char *folder);

/* Makes every write past this size fail, as on a full disk. SIZE_MAX lifts the limit. */
void scratch_limit_files(size_t bytes);

void scratch_check(Status status, Status expected, const char *words, const char *file, int line);

#define EXPECT_OK(call) scratch_check(call, STATUS_OK, "", __FILE__, __LINE__)
#define EXPECT_FAILURE(call, expected, words) scratch_check(call, expected, words, __FILE__, __LINE__)

#endif
