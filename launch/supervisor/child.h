/* A child process and its output. */
#ifndef LAUNCH_SUPERVISOR_CHILD_H
#define LAUNCH_SUPERVISOR_CHILD_H

#include <sys/types.h>

#include "base/text.h"

/* The output comes through a pipe, because a stage starts before there is a folder for its log, and its last
 * lines are wanted even when the disk is full. */
typedef struct {
    pid_t pid;     /* 0: none, or reaped */
    int pipe;      /* -1 when closed */
    int log;       /* -1 until there is a file */
    Text unlogged; /* output that waits for the file */
    Text tail;     /* the end of this process's output */
} Child;

#define CHILD_NONE ((Child){.pipe = -1, .log = -1})

/* The child inherits the `count` descriptors and no others of ours. */
Status child_spawn(Child *child, char *const *argv, const int *descriptors, size_t count);

/* Takes the output that is waiting. Never blocks. */
void child_read(Child *child);

/* Takes its output to the end, and reaps it. Returns the status that waitpid gives. */
int child_await(Child *child);

void child_open_log(Child *child, const char *path);
void child_close(Child *child);

/* Its last few lines, indented, each after a newline. The caller frees it. */
char *child_last_lines(Child *child);

/* The letter that /proc has for its main thread, such as 'T' for stopped; '?' if unknown. */
char child_condition(const Child *child);
double child_cpu_seconds(const Child *child);

#endif
