/* Batches from one of the rank's rings, on its device. */
#ifndef TRAINER_STAGE_FEED_H
#define TRAINER_STAGE_FEED_H

#include "ipc/ring.h"
#include "trainer/stage/rank.h"

typedef struct {
    const Batch *batch;
    const void *payload; /* in host memory */
    const void *inputs;  /* the batch's device tensors, in device memory */
} Input;

/* On a GPU every ring slot has a twin in device memory, which the loader fills over CUDA IPC or the feed
 * fills on the upload stream. A slot goes back to the loader only when the device is done with its twin. */
typedef struct {
    Backend *backend;
    Ring ring;
    bool pinned;
    char *twins;
    size_t twin_bytes;
    Event *uploaded;
    Event *consumed[RING_MAX_SLOTS];
    RingSlot next; /* taken from the ring, if `has_next`, and not yet handed out */
    bool has_next;
    int newest; /* the slot handed out last */
    int held;   /* slots that the device may still be reading */
    double waited_seconds;
} Feed;

/* Asks the loader for batches from `position` on. Close it even if this fails. */
Status feed_open(Feed *feed, const Rank *rank, Split split, int64_t position);
void feed_close(Feed *feed);

/* Waits a moment for a batch to be there. */
Status feed_poll(Feed *feed, bool *ready);

/* Waits for the next batch. Work queued on the compute stream from now on may read it. */
Status feed_next(Feed *feed, Input *input);

/* Says that all work on that batch has been queued. */
Status feed_done(Feed *feed);

#endif
