/* Spawning a process, and keeping what it prints. */
#include "launch/supervisor/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

enum { PIPE_BYTES = 65536, TAIL_BYTES = 4096, UNLOGGED_BYTES = 1 << 20, LAST_LINES = 12, EXIT_NO_EXEC = 127 };

/* Runs between fork and exec. The terminating signals stay blocked, as they are in the supervisor. */
static void become(pid_t parent, char *const *argv, int output, const int *descriptors, size_t count)
{
    /* A stage lifts this as soon as it can notice the supervisor's death by itself. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_NO_EXEC);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    for (size_t i = 0; i < count; i++)
        fcntl(descriptors[i], F_SETFD, 0);
    execv(argv[0], argv);
    _exit(EXIT_NO_EXEC);
}

static void close_pipe(Child *child)
{
    if (child->pipe >= 0)
        close(child->pipe);
    child->pipe = -1;
}

Status child_spawn(Child *child, char *const *argv, const int *descriptors, size_t count)
{
    if (access(argv[0], X_OK) != 0)
        return FAIL_ERRNO(errno, "cannot run %s", argv[0]);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return FAIL_ERRNO(errno, "cannot start %s", argv[0]);
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0)
        become(parent, argv, ends[1], descriptors, count);
    Status status = pid < 0 ? FAIL_ERRNO(errno, "cannot start %s", argv[0]) : STATUS_OK;
    close(ends[1]);
    close_pipe(child);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    child->pipe = ends[0];
    child->pid = pid < 0 ? 0 : pid;
    text_free(&child->tail);
    return status;
}

static void keep_end(Text *text, size_t bytes)
{
    if (text->length <= bytes)
        return;
    memmove(text->data, text->data + text->length - bytes, bytes);
    text_truncate(text, bytes);
}

/* What a full disk refuses is kept for the next try. */
static void write_log(Child *child)
{
    ssize_t written = child->log < 0 ? 0 : write(child->log, child->unlogged.data, child->unlogged.length);
    if (written > 0)
        keep_end(&child->unlogged, child->unlogged.length - (size_t)written);
    keep_end(&child->unlogged, UNLOGGED_BYTES);
}

void child_read(Child *child)
{
    char data[PIPE_BYTES];
    ssize_t bytes = child->pipe < 0 ? -1 : read(child->pipe, data, sizeof data);
    if (bytes == 0)
        close_pipe(child);
    if (bytes <= 0)
        return;
    text_add_bytes(&child->tail, data, (size_t)bytes);
    keep_end(&child->tail, TAIL_BYTES);
    text_add_bytes(&child->unlogged, data, (size_t)bytes);
    write_log(child);
}

int child_await(Child *child)
{
    while (child->pipe >= 0) {
        poll(&(struct pollfd){.fd = child->pipe, .events = POLLIN}, 1, -1);
        child_read(child);
    }
    int ending = -1;
    waitpid(child->pid, &ending, 0);
    child->pid = 0;
    return ending;
}

void child_open_log(Child *child, const char *path)
{
    if (child->log >= 0)
        close(child->log);
    child->log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    write_log(child);
}

void child_close(Child *child)
{
    child_read(child);
    close_pipe(child);
    if (child->log >= 0)
        close(child->log);
    text_free(&child->unlogged);
    text_free(&child->tail);
    *child = CHILD_NONE;
}

char *child_last_lines(Child *child)
{
    child_read(child);
    const char *output = child->tail.data ? child->tail.data : "";
    const char *start = output + strlen(output);
    for (int ends = 0; start > output; start--)
        if (start[-1] == '\n' && ++ends > LAST_LINES)
            break;
    Text lines = {0};
    while (*start) {
        size_t length = strcspn(start, "\n");
        text_add(&lines, "\n    %.*s", (int)length, start);
        start += length + (start[length] == '\n');
    }
    return text_take(&lines);
}

char child_condition(const Child *child)
{
    char text[128];
    snprintf(text, sizeof text, "/proc/%d/stat", child->pid);
    FILE *file = fopen(text, "re");
    if (!file)
        return '?';
    const char *name_end = fgets(text, sizeof text, file) ? strrchr(text, ')') : NULL;
    fclose(file);
    if (!name_end || !name_end[1])
        return '?';
    return name_end[2];
}

double child_cpu_seconds(const Child *child)
{
    clockid_t clock;
    return clock_getcpuclockid(child->pid, &clock) == 0 ? clock_read(clock) : 0;
}
