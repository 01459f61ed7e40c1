/* The batch ring. */
#include "ipc/ring.h"

#include <assert.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "base/memory.h"

/* A stamp is a generation above (position + 1), so that one atomic word changes both. A stamp whose low part
 * is 0 asks for nothing. */
enum { POSITION_BITS = 44 };

/* The segment is this header, then for each slot whole pages for its Batch and for its payload. */
struct RingHeader {
    int32_t slot_count;
    uint64_t payload_bytes;

    /* Written by the consumer. */
    alignas(CACHE_LINE) _Atomic uint64_t wanted; /* the stamp of its latest seek */
    _Atomic uint64_t released;
    bool has_offer;
    DeviceOffer offer;

    /* Written by the producer. A stamp is stored only on publishing, so that the newest one is still there
     * for a restarted producer, however many slots the old one had reserved. */
    alignas(CACHE_LINE) _Atomic uint64_t published;
    uint64_t stamps[RING_MAX_SLOTS];
};

enum { BATCH_PAGES_BYTES = 3 * SEGMENT_PAGE };
static_assert(sizeof(RingHeader) <= SEGMENT_PAGE && sizeof(Batch) <= BATCH_PAGES_BYTES,
              "each fits its pages");

static const char purpose[] = "a batch ring";

static uint64_t stamp_generation(uint64_t stamp)
{
    return stamp >> POSITION_BITS;
}

static int64_t stamp_position(uint64_t stamp)
{
    return (int64_t)(stamp & ((UINT64_C(1) << POSITION_BITS) - 1)) - 1;
}

static size_t slot_bytes(size_t payload_bytes)
{
    return BATCH_PAGES_BYTES + round_up(payload_bytes, SEGMENT_PAGE);
}

static int slot_index(const Ring *ring, uint64_t count)
{
    return (int)(count % (uint64_t)ring->slot_count);
}

/* Takes the next slot in the ring's order for this side. */
static RingSlot claim_slot(Ring *ring, uint64_t stamp)
{
    int index = slot_index(ring, ring->claimed++);
    char *start = (char *)ring->header + SEGMENT_PAGE + (size_t)index * slot_bytes(ring->payload_bytes);
    return (RingSlot){index, stamp_position(stamp), stamp, (Batch *)start, start + BATCH_PAGES_BYTES};
}

size_t ring_bytes(int slot_count, size_t payload_bytes)
{
    return SEGMENT_PAGE + (size_t)slot_count * slot_bytes(payload_bytes);
}

Status ring_format(int descriptor, int slot_count, size_t payload_bytes)
{
    assert(slot_count >= RING_MIN_SLOTS && slot_count <= RING_MAX_SLOTS);
    RingHeader header = {.slot_count = slot_count, .payload_bytes = payload_bytes};
    return segment_format(descriptor, ring_bytes(slot_count, payload_bytes), purpose, &header, sizeof header);
}

Status ring_open(int descriptor, RingSide side, Bell *peer, Ring *ring)
{
    *ring = (Ring){.peer = peer};
    TRY(segment_map_formatted(descriptor, purpose, &ring->segment));
    ring->header = ring->segment.memory;
    ring->slot_count = ring->header->slot_count;
    ring->payload_bytes = ring->header->payload_bytes;
    if (side == RING_PRODUCER) {
        ring->claimed = atomic_load(&ring->header->published);
        if (ring->claimed > 0)
            ring->stamp = ring->header->stamps[slot_index(ring, ring->claimed - 1)] + 1;
    } else if (side == RING_CONSUMER) {
        /* What the previous consumer asked for, and the device slots that it offered, died with it. */
        ring_seek(ring, -1);
        ring_offer_device(ring, NULL);
    }
    return STATUS_OK;
}

void ring_close(Ring *ring)
{
    segment_unmap(&ring->segment);
    *ring = (Ring){0};
}

int ring_fill(const Ring *ring)
{
    uint64_t released = atomic_load(&ring->header->released);
    uint64_t fill = atomic_load(&ring->header->published) - released;
    /* An observer may be overtaken between the two loads. */
    return fill < (uint64_t)ring->slot_count ? (int)fill : ring->slot_count;
}

uint64_t ring_released(const Ring *ring)
{
    return atomic_load(&ring->header->released);
}

int64_t ring_next_position(Ring *ring)
{
    uint64_t wanted = atomic_load_explicit(&ring->header->wanted, memory_order_acquire);
    if (stamp_generation(wanted) != stamp_generation(ring->stamp))
        ring->stamp = wanted;
    return stamp_position(ring->stamp);
}

bool ring_reserve(Ring *ring, RingSlot *slot)
{
    /* Acquire: the consumer has finished reading every slot that it has released. */
    uint64_t released = atomic_load_explicit(&ring->header->released, memory_order_acquire);
    if (ring->claimed - released >= (uint64_t)ring->slot_count || ring_next_position(ring) < 0)
        return false;
    *slot = claim_slot(ring, ring->stamp++);
    return true;
}

bool ring_wanted(const Ring *ring, const RingSlot *slot)
{
    uint64_t wanted = atomic_load_explicit(&ring->header->wanted, memory_order_acquire);
    return stamp_generation(wanted) == stamp_generation(slot->stamp);
}

void ring_publish(Ring *ring, const RingSlot *slot)
{
    uint64_t published = atomic_load_explicit(&ring->header->published, memory_order_relaxed);
    assert(slot->index == slot_index(ring, published));
    ring->header->stamps[slot->index] = slot->stamp;
    atomic_store_explicit(&ring->header->published, published + 1, memory_order_release);
    bell_ring(ring->peer);
}

bool ring_device_offer(const Ring *ring, DeviceOffer *offer)
{
    /* An offer changes only while nothing is wanted, so a copy that no seek has overtaken is whole. */
    uint64_t wanted = atomic_load(&ring->header->wanted);
    if (stamp_position(wanted) < 0 || !ring->header->has_offer)
        return false;
    *offer = ring->header->offer;
    return atomic_fetch_add(&ring->header->wanted, 0) == wanted;
}

static void release_claimed(Ring *ring)
{
    atomic_store_explicit(&ring->header->released, ring->claimed, memory_order_release);
    bell_ring(ring->peer);
}

void ring_seek(Ring *ring, int64_t position)
{
    /* Read first: whatever is published after the store below may already be the answer to it. */
    ring->claimed = atomic_load(&ring->header->published);
    uint64_t generation = stamp_generation(atomic_load(&ring->header->wanted)) + 1;
    ring->stamp = generation << POSITION_BITS | (uint64_t)(position + 1);
    atomic_store(&ring->header->wanted, ring->stamp);
    release_claimed(ring);
}

bool ring_take(Ring *ring, RingSlot *slot)
{
    /* Acquire: the producer has finished writing every slot that it has published. */
    while (ring->claimed < atomic_load_explicit(&ring->header->published, memory_order_acquire)) {
        if (ring->header->stamps[slot_index(ring, ring->claimed)] == ring->stamp) {
            *slot = claim_slot(ring, ring->stamp++);
            return true;
        }
        /* Stale slots all come before the first of this generation, so none is held yet. */
        ring->claimed++;
        release_claimed(ring);
    }
    return false;
}

void ring_release(Ring *ring)
{
    uint64_t released = atomic_load_explicit(&ring->header->released, memory_order_relaxed);
    assert(released < ring->claimed);
    atomic_store_explicit(&ring->header->released, released + 1, memory_order_release);
    bell_ring(ring->peer);
}

void ring_offer_device(Ring *ring, const DeviceOffer *offer)
{
    assert(stamp_position(ring->stamp) < 0);
    if (offer)
        ring->header->offer = *offer;
    ring->header->has_offer = offer != NULL;
}
