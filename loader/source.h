/* What all of the loader's threads share: the data, and what has been learned about it. */
#ifndef LOADER_SOURCE_H
#define LOADER_SOURCE_H

#include "ipc/cache.h"
#include "loader/bad_samples.h"
#include "loader/sampler.h"

typedef struct LoaderTask LoaderTask;

typedef struct {
    const Brief *brief;
    const Settings *settings;
    const LoaderTask *task;
    Index index;
    Roster roster;
    Cache cache; /* keyed by file */
    BadSamples bad;
    _Atomic bool has_lost_files;
} Source;

/* Builds the index if no earlier loader has. The cache is off until source_open_cache. */
Status source_open(const Brief *brief, Source *source);
Status source_open_cache(Source *source);
void source_close(Source *source);

/* Whether the mode goes through the data again and again, as training does. */
bool source_repeats(const Source *source);

/* `rank` matters only to sampler_deal. */
Sampler source_sampler(const Source *source, Split split, int rank);

#endif
