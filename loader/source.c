/* Opens the index and the cache. */
#include "loader/source.h"

#include <xxhash.h>

#include "ipc/stage/life.h"
#include "ipc/stage/notice.h"
#include "loader/indexing.h"
#include "loader/task.h"
#include "storage/local.h"
#include "storage/policy.h"

static void notify(const char *text)
{
    stage_notice("%s", text);
}

Status source_open(const Brief *brief, Source *source)
{
    *source = (Source){.brief = brief, .settings = &brief->settings};
    source->task = loader_task(brief->settings.run.task);
    storage_configure((StoragePolicy){brief->settings.run.outage_seconds, brief->settings.data.disk_cache,
                                      notify, stage_should_finish});
    TRY(indexing_run(brief));
    TRY(index_open(brief->descriptors.index, &source->index));
    bad_samples_init(&source->bad, brief, &source->index);
    source->roster = roster_count(&source->index, source->task->classes_of);
    if (!brief->settings.data.balance)
        return STATUS_OK;
    roster_list(&source->roster, &source->index, source->task->classes_of);
    if (source->roster.counts[source->index.dataset.class_count] < source->index.sample_counts[SPLIT_TRAIN] ||
        source->roster.group_count == 0)
        return STATUS_OK;
    source_close(source);
    return FAIL(STATUS_BAD_INPUT,
                "data.balance: the samples in %s have no classes to balance; remove the key",
                brief->settings.data.train);
}

/* Of the settings that may decide the scale at which an image is decoded, and of the task's own. An edit can
 * change them between two loaders of one launch. */
static uint64_t cache_fingerprint(const Source *source)
{
    const Settings *settings = source->settings;
    const double deciding[] = {
        (double)settings->data.size[0],
        (double)settings->data.size[1],
        settings->data.crop_fraction,
        settings->augment.enabled,
        settings->augment.crop_area[0],
        settings->augment.scale[1],
        (double)batch_largest_size(settings, SPLIT_TRAIN).height,
    };
    uint64_t own = source->task->cache_fingerprint ? source->task->cache_fingerprint(settings) : 0;
    return XXH3_64bits_withSeed(deciding, sizeof deciding, own);
}

Status source_open_cache(Source *source)
{
    const Brief *brief = source->brief;
    if (!source_repeats(source) || brief->descriptors.cache < 0)
        return STATUS_OK;
    CacheShape shape = {brief->cache_bytes, source->index.file_count, cache_fingerprint(source)};
    return cache_open(brief->descriptors.cache, shape, &source->cache);
}

void source_close(Source *source)
{
    roster_free(&source->roster);
    bad_samples_free(&source->bad);
    cache_close(&source->cache);
    index_close(&source->index);
    local_close_all();
}

bool source_repeats(const Source *source)
{
    return source->brief->mode == MODE_TRAIN || source->brief->mode == MODE_BENCH;
}

Sampler source_sampler(const Source *source, Split split, int rank)
{
    return (Sampler){source->settings,     &source->index.dataset, split,          rank,
                     source->brief->ranks, &source->index,         &source->roster};
}
