/* The run's shared memory: created empty, sized within the memory that there is, and dealt out to stages. */
#include "launch/supervisor/segments.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "ipc/control.h"
#include "launch/console.h"

enum {
    TRAIN_SLOTS = 8,
    VAL_SLOTS = 4,
    RING_SHARE = 16, /* rings that would take more than this part of the memory get the fewest slots */
    STAGE_RESERVE = 64 << 20, /* for a process's code, stacks and small allocations */
};

static bool has_rings(const Segments *self)
{
    return self->launch->brief.mode != MODE_CHECK;
}

Status segments_create(Segments *self)
{
    Descriptors *descriptors = &self->launch->brief.descriptors;
    TRY(segment_create("board", &descriptors->board));
    TRY(board_format(descriptors->board));
    TRY(board_open(descriptors->board, &self->board));
    TRY(segment_create("index", &descriptors->index));
    TRY(segment_create("cache", &descriptors->cache));
    if (launch_writes(self->launch)) {
        TRY(segment_create("metrics", &descriptors->metrics));
        TRY(segment_create("snapshots", &descriptors->snapshots));
    }
    for (int rank = 0; has_rings(self) && rank < self->launch->brief.local_ranks; rank++)
        for (Split split = 0; split < SPLIT_COUNT; split++)
            TRY(segment_create("batches", &descriptors->rings[rank][split]));
    return STATUS_OK;
}

static void close_segment(int descriptor)
{
    if (descriptor >= 0)
        close(descriptor);
}

void segments_destroy(Segments *self)
{
    const Descriptors *descriptors = &self->launch->brief.descriptors;
    for (int rank = 0; rank < self->launch->brief.local_ranks; rank++)
        for (Split split = 0; split < SPLIT_COUNT; split++) {
            ring_close(&self->rings[rank][split]);
            close_segment(descriptors->rings[rank][split]);
        }
    metric_ring_close(&self->metrics);
    snapshots_close(&self->snapshots);
    board_close(&self->board);
    const int others[] = {descriptors->board, descriptors->index, descriptors->cache, descriptors->metrics,
                          descriptors->snapshots};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        close_segment(others[i]);
}

Descriptors segments_for(const Segments *self, int row)
{
    Descriptors own = self->launch->brief.descriptors;
    if (row != ROW_LOADER)
        own.index = own.cache = -1;
    if (row == ROW_LOADER || row > ROW_TRAINER)
        own.metrics = -1;
    if (row != ROW_CHECKPOINTER && row != ROW_TRAINER)
        own.snapshots = -1;
    for (int rank = 0; rank < self->launch->brief.local_ranks; rank++)
        if (row != ROW_LOADER && row != ROW_TRAINER + rank)
            own.rings[rank][SPLIT_TRAIN] = own.rings[rank][SPLIT_VAL] = -1;
    return own;
}

static size_t payload_bytes(const Segments *self, Split split)
{
    int64_t samples = batch_rows(self->settings, split, self->launch->brief.ranks);
    return batch_layout(self->settings, &self->launch->brief.dataset, split, samples).bytes;
}

static int slot_count(const Segments *self, Split split)
{
    const Dataset *dataset = &self->launch->brief.dataset;
    int slots = split == SPLIT_TRAIN ? TRAIN_SLOTS : VAL_SLOTS;
    size_t bytes = ring_bytes(slots, payload_bytes(self, split)) * (size_t)self->launch->brief.local_ranks;
    bool used = (split == SPLIT_TRAIN ? dataset->train_samples : dataset->val_samples) > 0;
    return used && bytes < (size_t)self->machine->memory_available / RING_SHARE ? slots : RING_MIN_SLOTS;
}

static Status empty_segment(int descriptor)
{
    return ftruncate(descriptor, 0) == 0 ? STATUS_OK : FAIL_ERRNO(errno, "cannot empty shared memory");
}

Status segments_size_rings(Segments *self)
{
    self->rings_stale = false;
    for (int rank = 0; has_rings(self) && rank < self->launch->brief.local_ranks; rank++)
        for (Split split = 0; split < SPLIT_COUNT; split++) {
            int descriptor = self->launch->brief.descriptors.rings[rank][split];
            Ring *ring = &self->rings[rank][split];
            ring_close(ring);
            TRY(empty_segment(descriptor));
            TRY(ring_format(descriptor, slot_count(self, split), payload_bytes(self, split)));
            TRY(ring_open(descriptor, RING_OBSERVER, NULL, ring));
        }
    return STATUS_OK;
}

static SnapshotSizes described_sizes(const json_t *description)
{
    return (SnapshotSizes){
        .state_bytes = (size_t)control_integer(description, "state_bytes"),
        .tensor_count = (size_t)control_integer(description, "tensor_count"),
        .metadata_bytes = (size_t)control_integer(description, "metadata_bytes"),
    };
}

static void announce_cut(const Segments *self)
{
    int64_t most = MIN(self->spare_bytes, self->cache_limit.bytes);
    if (self->settings->data.cache <= most)
        return;
    if (most == self->spare_bytes)
        console_notice("data.cache is cut to %s, which is the memory that is left",
                       text_size((uint64_t)most).text);
    else
        console_notice("data.cache is cut to %s, because %s", text_size((uint64_t)most).text,
                       ulimit_describe(self->cache_limit.cause).text);
}

/* Memory that the kernel cannot give is better refused now than met as a kill in the middle of a step. */
static Status budget(Segments *self, const json_t *description)
{
    const Brief *brief = &self->launch->brief;
    struct stat index = {0};
    fstat(brief->descriptors.index, &index);
    uint64_t shared = (uint64_t)index.st_size;
    for (Split split = 0; split < SPLIT_COUNT; split++)
        shared +=
            ring_bytes(slot_count(self, split), payload_bytes(self, split)) * (size_t)brief->local_ranks;
    if (launch_writes(self->launch))
        shared += METRIC_RING_BYTES + snapshots_bytes(described_sizes(description));
    uint64_t plans = (uint64_t)control_integer(description, "plan_bytes") * (uint64_t)brief->local_ranks;
    uint64_t available = (uint64_t)self->machine->memory_available;
    if (shared + plans > available)
        return FAIL_SETTING(self->launch, "data.batch",
                            "this run needs %s of memory (%s to train, %s shared) and %s is available; "
                            "lower data.batch or data.size, or raise data.accumulate",
                            text_size(shared + plans).text, text_size(plans).text, text_size(shared).text,
                            text_size(available).text);
    int64_t left =
        (int64_t)(available - shared - plans) - (int64_t)(ROW_TRAINER + brief->local_ranks) * STAGE_RESERVE;
    self->spare_bytes = MAX(left, 0);
    self->cache_limit = limits_on_cache(shared);
    announce_cut(self);
    return STATUS_OK;
}

static Status size_for_writers(Segments *self, const json_t *description)
{
    const Descriptors *descriptors = &self->launch->brief.descriptors;
    TRY(metric_ring_format(descriptors->metrics, METRIC_RING_BYTES));
    TRY(metric_ring_open(descriptors->metrics, NULL, &self->metrics));
    TRY(snapshots_format(descriptors->snapshots, described_sizes(description)));
    return snapshots_open(descriptors->snapshots, board_bell(&self->board, ROW_CHECKPOINTER),
                          &self->snapshots);
}

Status segments_size(Segments *self, const json_t *description)
{
    if (has_rings(self)) {
        TRY(budget(self, description));
        TRY(segments_size_rings(self));
    }
    if (launch_writes(self->launch))
        TRY(size_for_writers(self, description));
    return STATUS_OK;
}

/* Unless the user names a size, half of the spare memory stays with the page cache and the neighbours. */
int64_t segments_cache_bytes(const Segments *self)
{
    int64_t spare = self->spare_bytes;
    int64_t wanted = self->settings->data.cache == CACHE_AUTO ? spare / 2 : self->settings->data.cache;
    return launch_takes_steps(self->launch) ? MIN(MIN(wanted, spare), self->cache_limit.bytes) : 0;
}

Status segments_prepare_loader(Segments *self, bool indexed)
{
    if (!indexed)
        TRY(empty_segment(self->launch->brief.descriptors.index));
    if (self->cache_stale)
        TRY(empty_segment(self->launch->brief.descriptors.cache));
    self->cache_stale = false;
    return STATUS_OK;
}

bool segments_halve_cache(Segments *self)
{
    struct stat cache = {0};
    fstat(self->launch->brief.descriptors.cache, &cache);
    if (cache.st_size == 0)
        return false;
    /* An automatic cache takes half of what is spare. */
    self->spare_bytes = self->settings->data.cache == CACHE_AUTO ? cache.st_size : cache.st_size / 2;
    self->cache_stale = true;
    return true;
}
