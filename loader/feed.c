/* One ring's line of batches. */
#include "loader/feed.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"

/* Reading runs ahead of the reserved slots by at least this many batches and rows, unless that many bytes are
 * already waiting to be decoded. */
enum { AHEAD_BATCHES = 2, AHEAD_ROWS = 128, AHEAD_BYTES = 64 << 20 };

Status feed_open(int descriptor, Bell *consumer, Sampler sampler, FeedTuning tuning, Feed *feed)
{
    *feed = (Feed){.sampler = sampler, .tuning = tuning};
    TRY(ring_open(descriptor, RING_PRODUCER, consumer, &feed->ring));
    int64_t rows = batch_rows(sampler.settings, sampler.split, sampler.ranks);
    if (batch_layout(sampler.settings, sampler.dataset, sampler.split, rows).bytes <=
        feed->ring.payload_bytes)
        return STATUS_OK;
    ring_close(&feed->ring);
    return FAIL(STATUS_BAD_INPUT, "the batches no longer fit their ring; stop the run and launch it again");
}

static size_t parcel_bytes(const Parcel *parcel)
{
    size_t bytes = 0;
    for (size_t i = 0; i < parcel->read_count; i++)
        bytes += parcel->reads[i].bytes;
    return bytes;
}

/* Moves a cut between two rows on, if it would part a pair. */
static int64_t whole_pairs(const Sampler *sampler, const Deal *deal, int64_t cut)
{
    return cut > 0 && cut < deal->places.count && sampler_partner(sampler, deal, cut) < cut ? cut + 1 : cut;
}

static PendingBatch *pending_create(Feed *feed, int64_t position)
{
    Deal deal = sampler_deal(&feed->sampler, position);
    int64_t count = (deal.places.count + feed->tuning.parcel_rows - 1) / feed->tuning.parcel_rows;
    PendingBatch *pending = memory_new(1, sizeof *pending + (size_t)count * sizeof(Parcel));
    pending->feed = feed;
    pending->position = position;
    pending->deal = deal;
    pending->parcel_count = pending->counts[PARCEL_UNREAD] = (int)count;
    for (int64_t i = 0; i < count; i++) {
        Span even = span_part((Span){0, deal.places.count}, count, i);
        int64_t first = whole_pairs(&feed->sampler, &deal, even.first);
        int64_t end = whole_pairs(&feed->sampler, &deal, even.first + even.count);
        pending->parcels[i] = (Parcel){.pending = pending, .rows = {first, end - first}};
    }
    return pending;
}

static void pending_free(PendingBatch *pending)
{
    for (Parcel *parcel = pending->parcels; parcel < pending->parcels + pending->parcel_count; parcel++) {
        if (parcel->state == PARCEL_READ)
            pending->feed->bytes_read -= parcel_bytes(parcel);
        for (size_t i = 0; i < parcel->read_count; i++)
            reader_release(&parcel->reads[i]);
        free(parcel->reads);
    }
    free(pending);
}

/* Takes the batch at `link` out of the line. */
static void retire(PendingBatch **link)
{
    PendingBatch *pending = *link;
    *link = pending->next;
    pending->retired = true;
    if (pending->counts[PARCEL_READING] == 0)
        pending_free(pending);
}

void feed_close(Feed *feed)
{
    while (feed->first)
        retire(&feed->first);
    ring_close(&feed->ring);
}

static bool can_publish(const PendingBatch *pending)
{
    if (!pending->has_slot || pending->uploading)
        return false;
    return pending->abandoned ? pending->counts[PARCEL_FILLING] == 0
                              : pending->counts[PARCEL_FILLED] == pending->parcel_count;
}

static void publish_finished(Feed *feed)
{
    while (feed->first && can_publish(feed->first)) {
        const PendingBatch *pending = feed->first;
        for (int i = 0; i < pending->parcel_count; i++)
            pending->slot.batch->bad_samples += pending->parcels[i].bad_samples;
        ring_publish(&feed->ring, &pending->slot);
        feed->published += !pending->abandoned;
        retire(&feed->first);
    }
}

/* Drops the batches from `link` on unless they start at `position`. A batch depends on nothing but its
 * position, so what was read ahead stays good across a seek that lands on it. */
static void keep_if_at(PendingBatch **link, int64_t position)
{
    if (*link && (*link)->position != position) {
        while (*link)
            retire(link);
    }
}

static bool reserve_slot(Feed *feed, PendingBatch **link)
{
    RingSlot slot;
    if (!ring_reserve(&feed->ring, &slot))
        return false;
    keep_if_at(link, slot.position);
    if (!*link)
        *link = pending_create(feed, slot.position);
    PendingBatch *pending = *link;
    pending->slot = slot;
    pending->has_slot = true;
    const Sampler *sampler = &feed->sampler;
    *slot.batch = batch_layout_at(sampler->settings, sampler->dataset, sampler->split,
                                  pending->deal.places.count, slot.position);
    slot.batch->last = pending->deal.last;
    return true;
}

static void plan_ahead(Feed *feed, PendingBatch **link)
{
    int64_t position = ring_next_position(&feed->ring);
    keep_if_at(link, position);
    int64_t rows = MAX(AHEAD_ROWS, feed->tuning.ahead_rows);
    int64_t batches = MAX(AHEAD_BATCHES, rows / batch_capacity(feed->sampler.settings, feed->sampler.ranks));
    for (int64_t i = 0; position >= 0 && i < batches; i++, link = &(*link)->next) {
        if (!*link)
            *link = pending_create(feed, position + i);
    }
}

void feed_update(Feed *feed)
{
    for (PendingBatch *pending = feed->first; pending && pending->has_slot; pending = pending->next)
        pending->abandoned = !ring_wanted(&feed->ring, &pending->slot);
    publish_finished(feed);

    int taken = ring_fill(&feed->ring);
    PendingBatch **link = &feed->first;
    for (; *link && (*link)->has_slot; link = &(*link)->next)
        taken++;
    if (taken <= MAX(feed->ring.slot_count / 2, RING_MIN_SLOTS - 1))
        feed->resting = false;
    for (; !feed->resting && reserve_slot(feed, link); link = &(*link)->next)
        taken++;
    if (feed->tuning.in_bursts && taken >= feed->ring.slot_count)
        feed->resting = true;
    plan_ahead(feed, link);
    publish_finished(feed); /* a batch with no rows */
}

Parcel *feed_next(Feed *feed, ParcelState state, int *distance)
{
    if (state == PARCEL_UNREAD &&
        (feed->bytes_read >= AHEAD_BYTES || feed->reading >= feed->tuning.max_reading))
        return NULL;
    *distance = ring_fill(&feed->ring);
    for (PendingBatch *pending = feed->first; pending && (pending->has_slot || state == PARCEL_UNREAD);
         pending = pending->next, ++*distance) {
        if (pending->abandoned || pending->counts[state] == 0)
            continue;
        /* Reads start in order, so the unread parcels are the last. They end in any order. */
        int first_unread = pending->parcel_count - pending->counts[PARCEL_UNREAD];
        Parcel *parcel = &pending->parcels[state == PARCEL_UNREAD ? first_unread : 0];
        while (parcel->state != state)
            parcel++;
        return parcel;
    }
    return NULL;
}

void parcel_advance(Parcel *parcel)
{
    PendingBatch *pending = parcel->pending;
    Feed *feed = pending->feed;
    pending->counts[parcel->state]--;
    parcel->state++;
    pending->counts[parcel->state]++;
    if (parcel->state == PARCEL_READING) {
        feed->reading++;
    } else if (parcel->state == PARCEL_READ) {
        feed->reading--;
        feed->bytes_read += parcel_bytes(parcel);
    } else if (parcel->state == PARCEL_FILLING) {
        feed->bytes_read -= parcel_bytes(parcel);
    }
    if (pending->retired && pending->counts[PARCEL_READING] == 0)
        pending_free(pending);
}
