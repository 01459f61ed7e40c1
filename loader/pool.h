/* The threads that keep this node's rings full.
 *
 * Readers bring files into memory well ahead, and decoders turn them into rows, in place in the ring's slots.
 * Both take a parcel of a few rows at a time (feed.h) from whichever ring will run dry first. One lock covers
 * the taking, and is never held while a file is read or a pixel is touched. */
#ifndef LOADER_POOL_H
#define LOADER_POOL_H

#include "loader/source.h"

typedef struct Pool Pool;

typedef enum {
    POOL_IDLE,    /* the rings are full */
    POOL_WORKING, /* rows have been finished since the last look */
    POOL_ON_DISK,
    POOL_SILENT, /* decoders are at work and have finished nothing */
} PoolActivity;

typedef struct {
    PoolActivity activity;
    int64_t batches; /* published by this process */
} PoolReport;

Status pool_start(Source *source, Pool **started);

/* Sets the threads to whatever the consumers have asked for since the last call. A failure is one that a
 * thread has met, and is final. */
Status pool_tend(Pool *pool, PoolReport *report);

/* Waits for the threads, and frees the pool. */
void pool_stop(Pool *pool);

#endif
