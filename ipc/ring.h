/* A ring of batch slots in shared memory, with one producer (the loader) and one consumer (a rank).
 *
 * The producer fills a slot and then publishes it, so a kill leaves at worst an unpublished slot. The
 * consumer says where to read: a seek opens a new generation, and slots stamped with an older one are
 * dropped. Start, resume, rollback and a restart of either side are all this one mechanism. Neither side
 * blocks here; each sleeps on its bell (bell.h) when it has nothing to do. One thread a side at a time. */
#ifndef IPC_RING_H
#define IPC_RING_H

#include "ipc/batch.h"
#include "ipc/bell.h"
#include "ipc/device.h"
#include "ipc/segment.h"

enum { RING_MIN_SLOTS = 3, RING_MAX_SLOTS = 64 };

typedef struct RingHeader RingHeader;

/* One side's view. The counters are private and rebuilt by ring_open. */
typedef struct {
    Segment segment;
    RingHeader *header;
    int slot_count;
    size_t payload_bytes; /* of each slot */
    Bell *peer;           /* rung when the other side may have something new to do; may be NULL */
    uint64_t claimed;     /* slots that this side has reserved or taken, ever */
    uint64_t stamp;       /* generation and position of the next one */
} Ring;

typedef struct {
    int index; /* in the ring, and in the trainer's device slots */
    int64_t position;
    uint64_t stamp;
    Batch *batch;
    void *payload; /* page-aligned */
} RingSlot;

typedef enum { RING_PRODUCER, RING_CONSUMER, RING_OBSERVER } RingSide;

size_t ring_bytes(int slot_count, size_t payload_bytes);

/* For the supervisor: sizes and initialises the segment. */
Status ring_format(int descriptor, int slot_count, size_t payload_bytes);

/* The side's previous process must be dead. */
Status ring_open(int descriptor, RingSide side, Bell *peer, Ring *ring);
void ring_close(Ring *ring);

/* Slots published and not yet released. */
int ring_fill(const Ring *ring);

/* Slots released, ever. */
uint64_t ring_released(const Ring *ring);

/* ---- The producer ---- */

/* Reserves the next free slot, for the position that the consumer will want next. Several may be reserved at
 * once. False if the ring is full or the consumer has not yet said where to read. */
bool ring_reserve(Ring *ring, RingSlot *slot);

/* The position that ring_reserve would give now, for reading ahead, or -1 before the first seek. */
int64_t ring_next_position(Ring *ring);

/* False once the consumer has sought elsewhere; the slot may then be published unfilled. */
bool ring_wanted(const Ring *ring, const RingSlot *slot);

/* Every reserved slot is published, in the order of reserving. */
void ring_publish(Ring *ring, const RingSlot *slot);

/* The device slots on offer to a slot that is wanted; false if there are none. */
bool ring_device_offer(const Ring *ring, DeviceOffer *offer);

/* ---- The consumer ---- */

/* Gives up any slots that it holds, and asks for batches from `position` on. */
void ring_seek(Ring *ring, int64_t position);

/* Takes the next batch if it is there. Several may be held at once. */
bool ring_take(Ring *ring, RingSlot *slot);

/* Releases the oldest slot that is held. */
void ring_release(Ring *ring);

/* Offers device slots, or with NULL withdraws them. Call it before the first seek. */
void ring_offer_device(Ring *ring, const DeviceOffer *offer);

#endif
