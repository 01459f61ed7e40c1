/* What `ulimit` allows each process of a run. */
#ifndef LAUNCH_SUPERVISOR_LIMITS_H
#define LAUNCH_SUPERVISOR_LIMITS_H

#include "base/ulimit.h"
#include "ipc/brief.h"

typedef struct {
    int64_t bytes;
    Ulimit cause;
} CacheLimit;

/* Refuses a run that could not open its files, and sets what the stages need to stay within the limits. */
Status limits_prepare(const Brief *brief, int decode_threads);

/* For a loader that also maps `shared_bytes`. */
CacheLimit limits_on_cache(uint64_t shared_bytes);

/* Clauses that name the limits on memory, to follow a failure that they may explain. The caller frees it. */
char *limits_on_memory(void);

#endif
