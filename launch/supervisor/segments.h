/* The run's shared memory, and its budget. */
#ifndef LAUNCH_SUPERVISOR_SEGMENTS_H
#define LAUNCH_SUPERVISOR_SEGMENTS_H

#include "base/machine.h"
#include "ipc/metrics.h"
#include "ipc/ring.h"
#include "ipc/snapshot.h"
#include "launch/supervisor/launch.h"
#include "launch/supervisor/limits.h"

typedef struct {
    Launch *launch; /* its brief gets the descriptors */
    const Settings *settings;
    const Machine *machine;

    int64_t spare_bytes; /* what the budget leaves for the cache */
    CacheLimit cache_limit;
    bool cache_stale; /* to be emptied before the next loader starts */
    bool rings_stale; /* to be sized anew, when the loader and the ranks are down */
    Board board;
    Ring rings[BOARD_MAX_RANKS][SPLIT_COUNT];
    MetricRing metrics;
    Snapshots snapshots;
} Segments;

Status segments_create(Segments *self);
void segments_destroy(Segments *self);

/* Sizes the segments for the data set and for a rank's `description`. */
Status segments_size(Segments *self, const json_t *description);
Status segments_size_rings(Segments *self);

/* Discards what the next loader must not find, which includes an index that was never completed. */
Status segments_prepare_loader(Segments *self, bool indexed);
int64_t segments_cache_bytes(const Segments *self);
Descriptors segments_for(const Segments *self, int row);

/* Gives up half of the cache, from the next loader on. False if there is none. */
bool segments_halve_cache(Segments *self);

#endif
