/* What a process wants of its storage, and the first fault that has befallen it.
 *
 * A process has one policy. It is set before any thread uses this part. */
#ifndef STORAGE_POLICY_H
#define STORAGE_POLICY_H

#include "base/settings.h"

typedef struct {
    double outage_seconds;
    int64_t cache_bytes;              /* as data.disk_cache */
    void (*notice)(const char *text); /* may be NULL */
    bool (*interrupted)(void);        /* asked during long waits, by any thread; may be NULL */
} StoragePolicy;

/* Also forgets the fault. */
void storage_configure(StoragePolicy policy);
const StoragePolicy *storage_policy(void);

void storage_notice(const char *format, ...) PRINTF_LIKE(1);
bool storage_is_interrupted(void);

/* Keeps `status` and the current error message as the fault, unless there is one, and yields `status`.
 *
 * A fault is a failure of the data as a whole, such as an outage. It ends every request, under way or to
 * come, so that threads do not each sit out the same outage. It also outlasts a call such as file_exists,
 * which has no way to report it. */
Status storage_fail(Status status);

/* STATUS_OK, or else the fault, whose message becomes the current one. */
Status storage_fault(void);

#endif
