/* The runtime folder: a short path that only the run's owner can enter, for the run's sockets. */
#ifndef LAUNCH_RUNTIME_H
#define LAUNCH_RUNTIME_H

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

#define RUNTIME_CONTROL "control"

/* Also removes those that killed launchers of this user left. `*descriptor` marks the folder as in use. */
Status runtime_create(char folder[PATH_MAX], int *descriptor);
void runtime_remove(const char *folder, int descriptor);

/* Makes it again if it has been removed, under the name that stages and commands know. */
Status runtime_restore(const char *folder, int *descriptor);

/* Notes which settings file the run was started from, and its run folder. */
void runtime_label(int descriptor, const char *file, const char *run_folder);

/* The run folder of this user's one live run that was started from `file`. */
bool runtime_find(const char *file, char run_folder[PATH_MAX]);

/* The ZeroMQ address of the control socket. The caller frees it. */
char *runtime_endpoint(const char *folder);

#endif
