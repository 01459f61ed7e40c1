/* What a fuzz target defines, and what it may use.
 *
 * A target fails by a sanitizer's report, a leak, a hang or REQUIRE. No allocation may exceed 32 MB: malloc
 * then returns NULL, so a size that is trusted from a header shows as an abort. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* The target's: prepares what all inputs share, and calls fuzz_seed with a few that are valid. */
void fuzz_begin(void);

/* The target's: parses one input. */
void fuzz_one(const uint8_t *data, size_t bytes);

void fuzz_seed(const void *data, size_t bytes);
void fuzz_seed_text(const char *text);
void fuzz_seed_file(const char *path);

/* The path of `name` in a private folder, whose parents are made. Valid until the next call of either. */
const char *fuzz_path(const char *name);

/* The same, having made that file hold these bytes. */
const char *fuzz_file(const char *name, const void *data, size_t bytes);

/* A NUL-terminated copy, which the caller frees. */
char *fuzz_string(const uint8_t *data, size_t bytes);

_Noreturn void fuzz_fail(const char *condition);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition))

#endif
