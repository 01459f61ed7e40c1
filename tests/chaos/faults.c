/* A library for LD_PRELOAD that slows, fails, records or dies in a program's system calls.
 *
 * The file that $FAULTS names is read at every call, so a test may change it during a run. Each line is
 *
 *     PROGRAM CALL SUBJECT ACTION NUMBER
 *
 * and the first three are patterns. The subject is the file's path, or for `send` the control message. */
#undef _FORTIFY_SOURCE /* which would define open and pread inline */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zmq.h>

#include "base/clock.h"
#include "base/memory.h"

#define DESCRIPTORS "/proc/self/fd/"

enum { RULES_BYTES = 4096, HOLD_MILLISECONDS = 5 };
enum { AGAIN = -1 }; /* the rules are to be read anew */
enum { WORD_PROGRAM, WORD_CALL, WORD_SUBJECT, WORD_ACTION, WORD_NUMBER, WORDS };

typedef struct {
    const char *name;
    const char *subject;
} Call;

static int open_unwatched(const char *path, int flags, mode_t mode)
{
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

/* ---- Actions: each returns 0, the error that the call is to fail with, or AGAIN ---- */

static int delay(Call call, int milliseconds)
{
    (void)call;
    for (double end = clock_now() + milliseconds / 1e3; clock_now() < end;)
        clock_sleep(end - clock_now());
    return 0;
}

static int spin(Call call, int milliseconds)
{
    (void)call;
    for (double end = clock_now() + milliseconds / 1e3; clock_now() < end;)
        continue;
    return 0;
}

/* Blocks for as long as the rule stands. */
static int hold(Call call, int unused)
{
    (void)unused;
    delay(call, HOLD_MILLISECONDS);
    return AGAIN;
}

static int fail(Call call, int error)
{
    (void)call;
    return error;
}

/* Kills the process when it has come here that many times. */
static int die(Call call, int times)
{
    static atomic_int count;
    if (++count >= times) {
        dprintf(STDERR_FILENO, "dying in %s %.200s\n", call.name, call.subject);
        raise(SIGKILL);
    }
    return 0;
}

/* Adds a line to the file $FAULTS.trace. */
static int trace(Call call, int unused)
{
    (void)unused;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.trace", getenv("FAULTS"));
    int descriptor = open_unwatched(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    dprintf(descriptor, "%s %s\n", call.name, call.subject);
    close(descriptor);
    return 0;
}

/* ---- Rules ---- */

static int apply_rule(char *line, Call call)
{
    static const struct {
        const char *name;
        int (*perform)(Call call, int number);
    } actions[] = {{"delay", delay}, {"spin", spin}, {"hold", hold},
                   {"fail", fail},   {"die", die},   {"trace", trace}};

    const char *words[WORDS];
    for (int i = 0; i < WORDS; i++) {
        if (!(words[i] = strsep(&line, " ")))
            return 0;
    }
    if (fnmatch(words[WORD_PROGRAM], program_invocation_short_name, 0) != 0 ||
        fnmatch(words[WORD_CALL], call.name, FNM_EXTMATCH) != 0 ||
        fnmatch(words[WORD_SUBJECT], call.subject, 0) != 0)
        return 0;
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (strcmp(words[WORD_ACTION], actions[i].name) == 0)
            return actions[i].perform(call, (int)strtol(words[WORD_NUMBER], NULL, 10));
    }
    abort();
}

static int apply_rules(Call call)
{
    const char *path = getenv("FAULTS");
    int descriptor = path ? open_unwatched(path, O_RDONLY | O_CLOEXEC, 0) : -1;
    if (descriptor < 0)
        return 0;
    char rules[RULES_BYTES] = {0};
    char *rest = read(descriptor, rules, sizeof rules - 1) > 0 ? rules : NULL;
    close(descriptor);
    int error = 0;
    while (rest && error == 0)
        error = apply_rule(strsep(&rest, "\n"), call);
    return error;
}

/* False, with errno set, if the call is to fail. */
static bool allow(const char *name, const char *subject)
{
    int errno_before = errno;
    int error = AGAIN;
    while (error == AGAIN)
        error = apply_rules((Call){name, subject});
    errno = error ? error : errno_before;
    return error == 0;
}

/* `rest` follows the name of what the descriptor leads to. */
static bool allow_within(const char *name, int descriptor, const char *rest)
{
    char entry[64];
    char path[PATH_MAX];
    snprintf(entry, sizeof entry, DESCRIPTORS "%d", descriptor);
    ssize_t length = readlink(entry, path, sizeof path - 1);
    if (length < 0)
        return true;
    snprintf(path + length, sizeof path - (size_t)length, "%s", rest);
    return allow(name, path);
}

static bool allow_descriptor(const char *name, int descriptor)
{
    return allow_within(name, descriptor, "");
}

/* A file in a held folder (base/held.h) goes by its real name. */
static bool allow_path(const char *name, const char *path)
{
    if (strncmp(path, DESCRIPTORS, strlen(DESCRIPTORS)) != 0)
        return allow(name, path);
    char *rest = NULL;
    int descriptor = (int)strtol(path + strlen(DESCRIPTORS), &rest, 10);
    return allow_within(name, descriptor, strncmp(rest, "/.", 2) == 0 ? rest + 2 : rest);
}

/* ---- The calls ---- */

/* Not a call, but the moment before `main`. */
__attribute__((constructor)) static void load(void)
{
    allow("load", "");
}

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved */

int open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return allow_path(flags & O_CREAT ? "create" : "open", path) ? open_unwatched(path, flags, mode) : -1;
}

ssize_t pread(int descriptor, void *data, size_t bytes, off_t offset)
{
    return allow_descriptor("read", descriptor) ? REAL(pread)(descriptor, data, bytes, offset) : -1;
}

ssize_t pwrite(int descriptor, const void *data, size_t bytes, off_t offset)
{
    return allow_descriptor("write", descriptor) ? REAL(pwrite)(descriptor, data, bytes, offset) : -1;
}

int fsync(int descriptor)
{
    return allow_descriptor("sync", descriptor) ? REAL(fsync)(descriptor) : -1;
}

int fdatasync(int descriptor)
{
    return allow_descriptor("sync", descriptor) ? REAL(fdatasync)(descriptor) : -1;
}

int ftruncate(int descriptor, off_t bytes)
{
    return allow_descriptor("truncate", descriptor) ? REAL(ftruncate)(descriptor, bytes) : -1;
}

int rename(const char *from, const char *to)
{
    return allow_path("rename", to) ? REAL(rename)(from, to) : -1;
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    return allow_path("link", to) ? REAL(linkat)(from_folder, from, to_folder, to, flags) : -1;
}

int unlink(const char *path)
{
    return allow_path("unlink", path) ? REAL(unlink)(path) : -1;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

int zmq_send(void *s_, const void *buf_, size_t len_, int flags_)
{
    char message[RULES_BYTES] = {0};
    memcpy(message, buf_, len_ < sizeof message ? len_ : sizeof message - 1);
    return allow("send", message) ? REAL(zmq_send)(s_, buf_, len_, flags_) : -1;
}
