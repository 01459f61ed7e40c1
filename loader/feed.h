/* The batches on their way into one ring.
 *
 * A feed keeps a line of the coming batches. Those at the front have a reserved slot; the rest are only being
 * read ahead. A batch is cut into parcels of a few rows, the unit that threads take: each is read, then
 * filled. Nothing here blocks or locks: the caller holds the pool's lock. */
#ifndef LOADER_FEED_H
#define LOADER_FEED_H

#include "ipc/ring.h"
#include "loader/reader.h"
#include "loader/sampler.h"

typedef struct PendingBatch PendingBatch;
typedef struct Feed Feed;

typedef enum {
    PARCEL_UNREAD,
    PARCEL_READING,
    PARCEL_READ,
    PARCEL_FILLING,
    PARCEL_FILLED,
    PARCEL_STATES
} ParcelState;

/* While it is being read or filled, all but its state belongs to the thread that took it. */
typedef struct {
    PendingBatch *pending;
    Span rows;
    ParcelState state;
    FileRead *reads;
    size_t read_count;
    size_t reads_pending;
    int64_t bad_samples;
} Parcel;

struct PendingBatch {
    Feed *feed;
    PendingBatch *next;
    int64_t position;
    Deal deal;
    RingSlot slot;
    bool has_slot;
    bool abandoned; /* the consumer has sought elsewhere */
    bool retired;   /* out of the line, and freed when its last read returns */
    bool uploading; /* all rows are there, and a thread is copying them to the device */
    int counts[PARCEL_STATES];
    int parcel_count;
    Parcel parcels[];
};

typedef struct {
    int64_t parcel_rows;
    int64_t ahead_rows; /* to read ahead by, if that is more than usual */
    int max_reading;    /* parcels; fewer than the readers can take, lest one slow ring hold them all */
    bool in_bursts;     /* leave a full ring alone until half of it has been used */
} FeedTuning;

struct Feed {
    Sampler sampler;
    FeedTuning tuning;
    Ring ring;
    PendingBatch *first;
    bool resting;
    int reading;
    size_t bytes_read; /* and not yet taken to be decoded */
    int64_t published;
};

Status feed_open(int descriptor, Bell *consumer, Sampler sampler, FeedTuning tuning, Feed *feed);

/* No thread may hold a parcel. */
void feed_close(Feed *feed);

/* Follows seeks, publishes what is finished, reserves free slots and plans further batches. */
void feed_update(Feed *feed);

/* The first parcel that can be taken from `state` (unread or read), or NULL. `*distance` is how many batches
 * the consumer gets before that parcel's. */
Parcel *feed_next(Feed *feed, ParcelState state, int *distance);

/* Moves a parcel on to its next state. This may free its batch. */
void parcel_advance(Parcel *parcel);

#endif
