/* The resource limits, by the names that a shell gives them. */
#include "base/ulimit.h"

#include <stdio.h>
#include <sys/resource.h>

static ShortText text_files(uint64_t count)
{
    return text_count((int64_t)count);
}

static const struct {
    int resource;
    char option;
    ShortText (*amount)(uint64_t value);
} LIMITS[] = {
    [ULIMIT_OPEN_FILES] = {RLIMIT_NOFILE, 'n', text_files},
    [ULIMIT_FILE_BYTES] = {RLIMIT_FSIZE, 'f', text_size},
    [ULIMIT_ADDRESS_BYTES] = {RLIMIT_AS, 'v', text_size},
    [ULIMIT_PRIVATE_BYTES] = {RLIMIT_DATA, 'd', text_size},
};

int64_t ulimit_of(Ulimit limit)
{
    struct rlimit found;
    bool set = getrlimit(LIMITS[limit].resource, &found) == 0 && found.rlim_cur < ULIMIT_NONE;
    return set ? (int64_t)found.rlim_cur : ULIMIT_NONE;
}

ShortText ulimit_describe(Ulimit limit)
{
    ShortText words;
    snprintf(words.text, sizeof words.text, "`ulimit -%c` is %.16s", LIMITS[limit].option,
             LIMITS[limit].amount((uint64_t)ulimit_of(limit)).text);
    return words;
}

Status ulimit_require(Ulimit limit, int64_t needed, const char *user)
{
    if (needed <= ulimit_of(limit))
        return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "%s, and %s needs %s; raise that limit", ulimit_describe(limit).text, user,
                LIMITS[limit].amount((uint64_t)needed).text);
}

void ulimit_raise_open_files(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}
