/* The run's shared memory: created empty, sized within the memory that there is, and dealt out to stages. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "launch/supervisor/supervisor.h"

enum {
    TRAIN_SLOTS = 8,
    VAL_SLOTS = 4,
    RING_SHARE = 16, /* rings that would take more than this part of the memory get the fewest slots */
    STAGE_RESERVE = 64 << 20, /* for a process's code, stacks and small allocations */
};

/* A large process takes a while from its kill to its exit. */
static const double OOM_MEMORY_SECONDS = 20;

static int64_t count_oom_kills(void)
{
    static const char KEY[] = "oom_kill ";
    FILE *file = fopen("/proc/vmstat", "re");
    int64_t count = 0;
    for (char line[128]; file && fgets(line, sizeof line, file);)
        if (text_after(line, KEY))
            count = strtoll(line + strlen(KEY), NULL, 10);
    if (file)
        fclose(file);
    return count;
}

static bool has_rings(const Supervisor *self)
{
    return self->brief->mode != MODE_CHECK;
}

Status segments_create(Supervisor *self)
{
    Descriptors *descriptors = &self->brief->descriptors;
    self->segments.oom_kills = self->segments.oom_kills_seen = count_oom_kills();
    TRY(segment_create("board", &descriptors->board));
    TRY(board_format(descriptors->board));
    TRY(board_open(descriptors->board, &self->board));
    TRY(segment_create("index", &descriptors->index));
    TRY(segment_create("cache", &descriptors->cache));
    if (supervisor_writes(self)) {
        TRY(segment_create("metrics", &descriptors->metrics));
        TRY(segment_create("snapshots", &descriptors->snapshots));
    }
    for (int rank = 0; has_rings(self) && rank < self->brief->local_ranks; rank++)
        for (Split split = 0; split < SPLIT_COUNT; split++)
            TRY(segment_create("batches", &descriptors->rings[rank][split]));
    return STATUS_OK;
}

static void close_segment(int descriptor)
{
    if (descriptor >= 0)
        close(descriptor);
}

void segments_destroy(Supervisor *self)
{
    Segments *segments = &self->segments;
    const Descriptors *descriptors = &self->brief->descriptors;
    for (int rank = 0; rank < self->brief->local_ranks; rank++)
        for (Split split = 0; split < SPLIT_COUNT; split++) {
            ring_close(&segments->rings[rank][split]);
            close_segment(descriptors->rings[rank][split]);
        }
    metric_ring_close(&segments->metrics);
    snapshots_close(&segments->snapshots);
    board_close(&self->board);
    const int others[] = {descriptors->board, descriptors->index, descriptors->cache, descriptors->metrics,
                          descriptors->snapshots};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        close_segment(others[i]);
}

Descriptors segments_for(const Supervisor *self, int row)
{
    Descriptors own = self->brief->descriptors;
    if (row != ROW_LOADER)
        own.index = own.cache = -1;
    if (row == ROW_LOADER || row > ROW_TRAINER)
        own.metrics = -1;
    if (row != ROW_CHECKPOINTER && row != ROW_TRAINER)
        own.snapshots = -1;
    for (int rank = 0; rank < self->brief->local_ranks; rank++)
        if (row != ROW_LOADER && row != ROW_TRAINER + rank)
            own.rings[rank][SPLIT_TRAIN] = own.rings[rank][SPLIT_VAL] = -1;
    return own;
}

static size_t payload_bytes(const Supervisor *self, Split split)
{
    int64_t samples = batch_rows(self->settings, split, self->brief->ranks);
    return batch_layout(self->settings, &self->brief->dataset, split, samples).bytes;
}

static int slot_count(const Supervisor *self, Split split)
{
    const Dataset *dataset = &self->brief->dataset;
    int slots = split == SPLIT_TRAIN ? TRAIN_SLOTS : VAL_SLOTS;
    size_t bytes = ring_bytes(slots, payload_bytes(self, split)) * (size_t)self->brief->local_ranks;
    bool used = (split == SPLIT_TRAIN ? dataset->train_samples : dataset->val_samples) > 0;
    return used && bytes < (size_t)self->machine.memory_available / RING_SHARE ? slots : RING_MIN_SLOTS;
}

static Status empty_segment(int descriptor)
{
    return ftruncate(descriptor, 0) == 0 ? STATUS_OK : FAIL_ERRNO(errno, "cannot empty shared memory");
}

Status segments_size_rings(Supervisor *self)
{
    self->segments.rings_stale = false;
    for (int rank = 0; has_rings(self) && rank < self->brief->local_ranks; rank++)
        for (Split split = 0; split < SPLIT_COUNT; split++) {
            int descriptor = self->brief->descriptors.rings[rank][split];
            Ring *ring = &self->segments.rings[rank][split];
            ring_close(ring);
            TRY(empty_segment(descriptor));
            TRY(ring_format(descriptor, slot_count(self, split), payload_bytes(self, split)));
            TRY(ring_open(descriptor, RING_OBSERVER, NULL, ring));
        }
    return STATUS_OK;
}

static SnapshotSizes described_sizes(const Supervisor *self)
{
    return (SnapshotSizes){
        .state_bytes = (size_t)control_integer(self->description, "state_bytes"),
        .tensor_count = (size_t)control_integer(self->description, "tensor_count"),
        .metadata_bytes = (size_t)control_integer(self->description, "metadata_bytes"),
    };
}

static void announce_cut(const Supervisor *self)
{
    const Segments *segments = &self->segments;
    int64_t most = MIN(segments->spare_bytes, segments->cache_limit.bytes);
    if (self->settings->data.cache <= most)
        return;
    if (most == segments->spare_bytes)
        console_notice("data.cache is cut to %s, which is the memory that is left",
                       text_size((uint64_t)most).text);
    else
        console_notice("data.cache is cut to %s, because %s", text_size((uint64_t)most).text,
                       ulimit_describe(segments->cache_limit.cause).text);
}

/* Memory that the kernel cannot give is better refused now than met as a kill in the middle of a step. */
static Status budget(Supervisor *self)
{
    const Brief *brief = self->brief;
    struct stat index = {0};
    fstat(brief->descriptors.index, &index);
    uint64_t shared = (uint64_t)index.st_size;
    for (Split split = 0; split < SPLIT_COUNT; split++)
        shared +=
            ring_bytes(slot_count(self, split), payload_bytes(self, split)) * (size_t)brief->local_ranks;
    if (supervisor_writes(self))
        shared += METRIC_RING_BYTES + snapshots_bytes(described_sizes(self));
    uint64_t plans =
        (uint64_t)control_integer(self->description, "plan_bytes") * (uint64_t)brief->local_ranks;
    uint64_t available = (uint64_t)self->machine.memory_available;
    if (shared + plans > available)
        return FAIL_SETTING(self, "data.batch",
                            "this run needs %s of memory (%s to train, %s shared) and %s is available; "
                            "lower data.batch or data.size, or raise data.accumulate",
                            text_size(shared + plans).text, text_size(plans).text, text_size(shared).text,
                            text_size(available).text);
    int64_t left = (int64_t)(available - shared - plans) - (int64_t)self->stage_count * STAGE_RESERVE;
    self->segments.spare_bytes = MAX(left, 0);
    self->segments.cache_limit = limits_on_cache(shared);
    announce_cut(self);
    return STATUS_OK;
}

static Status size_for_writers(Supervisor *self)
{
    const Descriptors *descriptors = &self->brief->descriptors;
    TRY(metric_ring_format(descriptors->metrics, METRIC_RING_BYTES));
    TRY(metric_ring_open(descriptors->metrics, NULL, &self->segments.metrics));
    TRY(snapshots_format(descriptors->snapshots, described_sizes(self)));
    return snapshots_open(descriptors->snapshots, board_bell(&self->board, ROW_CHECKPOINTER),
                          &self->segments.snapshots);
}

Status segments_size(Supervisor *self)
{
    if (has_rings(self)) {
        TRY(budget(self));
        TRY(segments_size_rings(self));
    }
    if (supervisor_writes(self))
        TRY(size_for_writers(self));
    self->sized = true;
    return STATUS_OK;
}

/* Unless the user names a size, half of the spare memory stays with the page cache and the neighbours. */
int64_t segments_cache_bytes(const Supervisor *self)
{
    int64_t spare = self->segments.spare_bytes;
    int64_t wanted = self->settings->data.cache == CACHE_AUTO ? spare / 2 : self->settings->data.cache;
    return supervisor_steps(self) ? MIN(MIN(wanted, spare), self->segments.cache_limit.bytes) : 0;
}

Status segments_prepare_loader(Supervisor *self)
{
    if (!self->indexed)
        TRY(empty_segment(self->brief->descriptors.index));
    if (self->segments.cache_stale)
        TRY(empty_segment(self->brief->descriptors.cache));
    self->segments.cache_stale = false;
    return STATUS_OK;
}

void segments_tend(Supervisor *self)
{
    Segments *segments = &self->segments;
    if (self->now - segments->oom_kills_seen_at < OOM_MEMORY_SECONDS)
        return;
    segments->oom_kills = segments->oom_kills_seen;
    segments->oom_kills_seen = count_oom_kills();
    segments->oom_kills_seen_at = self->now;
}

bool segments_relieve(Supervisor *self)
{
    Segments *segments = &self->segments;
    int64_t before = segments->oom_kills;
    segments->oom_kills = segments->oom_kills_seen = count_oom_kills();
    if (segments->oom_kills == before)
        return false;
    struct stat cache = {0};
    fstat(self->brief->descriptors.cache, &cache);
    if (cache.st_size > 0) {
        /* An automatic cache takes half of what is spare. */
        segments->spare_bytes = self->settings->data.cache == CACHE_AUTO ? cache.st_size : cache.st_size / 2;
        segments->cache_stale = true;
        stages_kill(self, &self->stages[ROW_LOADER]);
        console_notice("memory ran out; the cache is emptied and cut to %s",
                       text_size((uint64_t)segments_cache_bytes(self)).text);
    }
    return true;
}
