/* Taking batches from a ring, and giving their slots back. */
#include "trainer/stage/feed.h"

#include "base/clock.h"
#include "base/memory.h"
#include "ipc/stage/notice.h"
#include "ipc/stage/row.h"

static Status open_twins(Feed *feed, const Rank *rank)
{
    Backend *backend = feed->backend;
    const BackendTable *table = backend->table;
    feed->twin_bytes = round_up(feed->ring.payload_bytes, TENSOR_ALIGNMENT);
    size_t bytes = feed->twin_bytes * (size_t)feed->ring.slot_count;

    void *twins = NULL;
    DeviceOffer offer = {rank->backend->ordinal, cuda_backend_toolkit(), .slot_bytes = feed->twin_bytes};
    if (rank->cuda_ipc) {
        if (backend_check(backend, table->allocate_shared(backend, bytes, &twins, offer.handle)) == STATUS_OK)
            ring_offer_device(&feed->ring, &offer);
        else
            stage_notice("batches are uploaded from shared memory, as CUDA IPC failed: %s", error_message());
    }
    if (!twins)
        TRY(backend_check(backend, table->allocate(backend, bytes, &twins)));
    feed->twins = twins;
    feed->pinned = table->pin(backend, feed->ring.segment.memory, feed->ring.segment.bytes) == STATUS_OK;

    TRY(backend_check(backend, table->event_create(backend, &feed->uploaded)));
    for (int i = 0; i < feed->ring.slot_count; i++)
        TRY(backend_check(backend, table->event_create(backend, &feed->consumed[i])));
    return STATUS_OK;
}

Status feed_open(Feed *feed, const Rank *rank, Split split, int64_t position)
{
    *feed = (Feed){.backend = rank->backend};
    TRY(ring_open(rank->brief->descriptors.rings[rank->local][split], RING_CONSUMER,
                  board_bell(stage_board(), ROW_LOADER), &feed->ring));
    if (!rank->backend->table->host_memory)
        TRY(open_twins(feed, rank));
    ring_seek(&feed->ring, position);
    return STATUS_OK;
}

void feed_close(Feed *feed)
{
    Backend *backend = feed->backend;
    if (feed->uploaded)
        backend->table->event_destroy(backend, feed->uploaded);
    for (int i = 0; i < RING_MAX_SLOTS && feed->consumed[i]; i++)
        backend->table->event_destroy(backend, feed->consumed[i]);
    if (feed->pinned)
        backend->table->unpin(backend, feed->ring.segment.memory);
    /* The twins are left to the end of the process: freeing them while the loader has them open is undefined.
     * Asking for nothing more stops it writing to them. */
    if (feed->ring.header)
        ring_seek(&feed->ring, -1);
    ring_close(&feed->ring);
    *feed = (Feed){0};
}

/* Gives back the slots that the device is done with, and waits for it if the loader has only one left. */
static Status release_consumed(Feed *feed)
{
    int slots = feed->ring.slot_count;
    for (; feed->held > 0; feed->held--) {
        Event *oldest = feed->consumed[(feed->newest - feed->held + 1 + slots) % slots];
        bool passed = true;
        if (feed->held >= slots - 1)
            TRY(backend_await(feed->backend, oldest));
        else
            TRY(backend_check(feed->backend,
                              feed->backend->table->event_poll(feed->backend, oldest, &passed)));
        if (!passed)
            break;
        ring_release(&feed->ring);
    }
    return STATUS_OK;
}

Status feed_poll(Feed *feed, bool *ready)
{
    TRY(release_consumed(feed));
    uint32_t bell = stage_bell();
    feed->has_next = feed->has_next || ring_take(&feed->ring, &feed->next);
    if (!feed->has_next) {
        if (stage_gone(ROW_LOADER))
            return FAIL(STATUS_INTERRUPTED, "the supervisor and the loader have died");
        double start = clock_now();
        stage_sleep(bell, WAIT_LOADER);
        feed->waited_seconds += clock_now() - start;
        feed->has_next = ring_take(&feed->ring, &feed->next);
    }
    *ready = feed->has_next;
    return STATUS_OK;
}

static Status upload(Feed *feed, void *twin, const RingSlot *slot)
{
    Backend *backend = feed->backend;
    Transfer transfer = {STREAM_UPLOAD, COPY_TO_DEVICE, twin, slot->payload, slot->batch->device_bytes};
    TRY(backend_check(backend, backend->table->transfer(backend, &transfer)));
    TRY(backend_check(backend, backend->table->event_record(backend, feed->uploaded, STREAM_UPLOAD)));
    return backend_check(backend, backend->table->stream_wait(backend, feed->uploaded, STREAM_COMPUTE));
}

Status feed_next(Feed *feed, Input *input)
{
    for (bool ready = false; !ready;)
        TRY(feed_poll(feed, &ready));
    const RingSlot *slot = &feed->next;
    feed->has_next = false;
    feed->newest = slot->index;
    *input = (Input){slot->batch, slot->payload, slot->payload};
    if (!feed->twins)
        return STATUS_OK;

    char *twin = feed->twins + (size_t)slot->index * feed->twin_bytes;
    input->inputs = twin;
    return slot->batch->on_device || slot->batch->device_bytes == 0 ? STATUS_OK : upload(feed, twin, slot);
}

Status feed_done(Feed *feed)
{
    Backend *backend = feed->backend;
    if (!feed->twins) {
        ring_release(&feed->ring);
        return STATUS_OK;
    }
    feed->held++;
    return backend_check(backend,
                         backend->table->event_record(backend, feed->consumed[feed->newest], STREAM_COMPUTE));
}
