/* The run's lock file, which also marks a folder as a run folder and names the live run's runtime folder.
 *
 * It carries two locks. The supervisor alone holds the first, which therefore says whether the run is live.
 * The stages that write inherit the second, so that a new launch waits for the orphans of a killed one. */
#ifndef LAUNCH_LOCK_H
#define LAUNCH_LOCK_H

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

#define RUN_LOCK "run.lock"

typedef struct {
    int supervisor; /* descriptors; -1 when not held */
    int writers;
} RunLock;

#define RUN_LOCK_NONE ((RunLock){-1, -1})

/* Whether the folder has a lock file, held or not. */
bool lock_marks(const char *folder);

/* Takes the supervisor's lock. A live run is STATUS_BAD_INPUT. */
Status lock_take(const char *folder, const char *runtime_dir, RunLock *lock);

/* Tries for the writers' lock, after lock_take. False while an orphan holds it. */
bool lock_take_writers(RunLock *lock);
void lock_release(RunLock *lock);

/* Whether the file has been removed, so that the lock keeps nobody out. */
bool lock_is_removed(const RunLock *lock);

/* Whether a supervisor holds the lock. `runtime_dir` may be NULL. */
bool lock_is_held(const char *folder, char runtime_dir[PATH_MAX]);

#endif
