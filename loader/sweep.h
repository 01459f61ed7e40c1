/* One pass over some of the data, on the loader's threads and outside the rings. */
#ifndef LOADER_SWEEP_H
#define LOADER_SWEEP_H

#include "loader/fetcher.h"

/* `thread` is below the brief's `threads`. */
typedef void SweepVisit(void *context, Fetcher *fetcher, int thread, int64_t number);

/* Visits each number below `count`, in any order. STATUS_INTERRUPTED if the stage is to end first. */
Status sweep(Source *source, int64_t count, SweepVisit *visit, void *context);

/* The `number`th of `picks` places that are spread evenly over `total`. */
static inline int64_t sweep_pick(int64_t number, int64_t picks, int64_t total)
{
    return picks >= total ? number : (2 * number + 1) * total / (2 * picks);
}

#endif
