/* The resource limits, by the names that a shell gives them. */
#include "base/ulimit.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

enum { FEW_THREADS = 3, TRIAL_STACK_BYTES = 256 << 10 };

static ShortText text_things(uint64_t count)
{
    return text_count((int64_t)count);
}

static const struct {
    int resource;
    char option;
    ShortText (*amount)(uint64_t value);
} LIMITS[] = {
    [ULIMIT_OPEN_FILES] = {RLIMIT_NOFILE, 'n', text_things},
    [ULIMIT_FILE_BYTES] = {RLIMIT_FSIZE, 'f', text_size},
    [ULIMIT_ADDRESS_BYTES] = {RLIMIT_AS, 'v', text_size},
    [ULIMIT_PRIVATE_BYTES] = {RLIMIT_DATA, 'd', text_size},
    [ULIMIT_PROCESSES] = {RLIMIT_NPROC, 'u', text_things},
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

void ulimit_explain_processes(void)
{
    if (!strstr(error_message(), strerror(EAGAIN)))
        return;
    bool is_set = ulimit_of(ULIMIT_PROCESSES) != ULIMIT_NONE;
    error_set("%s\nThis user may have too many processes and threads%s%s; end some, or raise %sthe control "
              "group's pids.max",
              error_message(), is_set ? ", as " : "", is_set ? ulimit_describe(ULIMIT_PROCESSES).text : "",
              is_set ? "that limit or " : "");
}

static void *pass_gate(void *gate)
{
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
    return NULL;
}

Status ulimit_require_threads(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, TRIAL_STACK_BYTES);
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&gate);
    pthread_t threads[FEW_THREADS];
    int started = 0;
    int error = 0;
    while (started < FEW_THREADS &&
           (error = pthread_create(&threads[started], &attributes, pass_gate, &gate)) == 0)
        started++;
    pthread_mutex_unlock(&gate);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    pthread_attr_destroy(&attributes);
    if (error != EAGAIN)
        return STATUS_OK;
    error_set_errno(error, "cannot start a thread");
    ulimit_explain_processes();
    return STATUS_FAILED;
}

void ulimit_raise_open_files(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}
