/* Segments, rings and a pool, put together as the supervisor would. */
#include "tests/support/loader_rig.h"

#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"

#define NAP_SECONDS 0.0002
#define DEADLINE_SECONDS 60

Status rig_create(LoaderRig *rig, const Settings *settings)
{
    *rig = (LoaderRig){0};
    Brief *brief = &rig->brief;
    brief_init(brief);
    brief->settings = *settings;
    brief->device = DEVICE_CPU;
    brief->ranks = brief->local_ranks = (int)MAX(1, settings->run.ranks);
    brief->threads = (int)MAX(1, settings->data.threads);
    brief->cache_bytes = MAX(0, settings->data.cache);
    TRY(segment_create("index", &brief->descriptors.index));
    return segment_create("cache", &brief->descriptors.cache);
}

static Status create_ring(LoaderRig *rig, int rank, Split split)
{
    const Settings *settings = &rig->brief.settings;
    int *descriptor = &rig->brief.descriptors.rings[rank][split];
    if (*descriptor >= 0)
        return STATUS_OK;
    int64_t rows = batch_capacity(settings, rig->brief.ranks);
    TRY(segment_create("ring", descriptor));
    TRY(ring_format(*descriptor, RIG_SLOTS,
                    batch_layout(settings, &rig->source.index.dataset, split, rows).bytes));
    return ring_open(*descriptor, RING_CONSUMER, NULL, &rig->rings[rank][split]);
}

Status rig_start(LoaderRig *rig)
{
    TRY(source_open(&rig->brief, &rig->source));
    for (int rank = 0; rank < rig->brief.ranks; rank++)
        for (Split split = SPLIT_TRAIN; split < SPLIT_COUNT; split++)
            TRY(create_ring(rig, rank, split));
    TRY(source_open_cache(&rig->source));
    return pool_start(&rig->source, &rig->pool);
}

void rig_stop(LoaderRig *rig)
{
    if (!rig->pool)
        return;
    pool_stop(rig->pool);
    source_close(&rig->source);
    rig->pool = NULL;
}

void rig_destroy(LoaderRig *rig)
{
    rig_stop(rig);
    for (int rank = 0; rank < rig->brief.ranks; rank++) {
        for (Split split = SPLIT_TRAIN; split < SPLIT_COUNT; split++) {
            ring_close(&rig->rings[rank][split]);
            close(rig->brief.descriptors.rings[rank][split]);
        }
    }
    close(rig->brief.descriptors.index);
    close(rig->brief.descriptors.cache);
}

Status rig_take(LoaderRig *rig, Ring *ring, RingSlot *slot)
{
    for (double start = clock_now(); clock_now() - start < DEADLINE_SECONDS; clock_sleep(NAP_SECONDS)) {
        TRY(pool_tend(rig->pool, &rig->report));
        if (ring_take(ring, slot))
            return STATUS_OK;
    }
    return FAIL(STATUS_FAILED, "no batch came");
}
