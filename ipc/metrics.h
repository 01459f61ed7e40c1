/* The metric ring: rows from rank 0 to the logger.
 *
 * A row is everything logged at one step. It is published whole, and stays in the ring until the logger
 * acknowledges it as durable, so killing either side loses nothing. Positions count bytes and only grow. */
#ifndef IPC_METRICS_H
#define IPC_METRICS_H

#include <stdint.h>

#include "ipc/bell.h"
#include "ipc/segment.h"

enum { METRIC_RING_BYTES = 8 << 20, METRIC_TAG_BYTES = 256, HISTOGRAM_BUCKETS = 64 };

/* The logger's PUB socket, given Brief.runtime_dir. It sends the lines of metrics.jsonl once they are
 * durable. */
#define METRIC_ENDPOINT_FORMAT "ipc://%s/metrics"

/* When the ring is short of room, the later kinds are given up first. */
typedef enum {
    METRIC_SCALAR,    /* a double */
    METRIC_DETAIL,    /* a double that is for TensorBoard alone, such as one class's score */
    METRIC_PICTURE,   /* a MetricPicture */
    METRIC_HISTOGRAM, /* a MetricHistogram */
} MetricKind;

typedef struct {
    int32_t height;
    int32_t width;
    uint8_t pixels[]; /* RGB */
} MetricPicture;

/* Equal buckets from `least` to `most`. */
typedef struct {
    double least;
    double most;
    double sum;
    double sum_squares;
    double counts[HISTOGRAM_BUCKETS];
} MetricHistogram;

typedef struct {
    MetricKind kind;
    const char *tag;
    const void *data; /* aligned to 8 bytes */
    size_t bytes;
} Metric;

/* A row in private memory. Zero it to begin. */
typedef struct {
    int64_t step;
    int64_t epoch; /* the one that the step belongs to, from 1 */
    double time;   /* seconds since 1970 */
    bool rewind;   /* has no metrics, and says that all rows from `step` on are void. A trainer's first. */
    unsigned char *entries;
    size_t bytes;
    size_t capacity;
} MetricRow;

void metric_row_add(MetricRow *row, const Metric *metric);
void metric_row_scalar(MetricRow *row, const char *tag, double value);

/* Steps through the row; `*cursor` starts at 0. */
bool metric_row_next(const MetricRow *row, size_t *cursor, Metric *metric);
void metric_row_free(MetricRow *row);

typedef struct MetricRingHeader MetricRingHeader;

typedef struct {
    Segment segment;
    MetricRingHeader *header;
    Bell *peer;    /* may be NULL */
    uint64_t read; /* the consumer's private position */
} MetricRing;

/* For the supervisor: sizes and initialises the segment. */
Status metric_ring_format(int descriptor, size_t bytes);

/* A consumer starts at the first unacknowledged row. */
Status metric_ring_open(int descriptor, Bell *peer, MetricRing *ring);
void metric_ring_close(MetricRing *ring);

/* False if there is no room. Pictures and histograms that would take the ring past half full are dropped
 * and counted, and so are the details of a row that would fill half of it alone. */
bool metric_ring_publish(MetricRing *ring, const MetricRow *row);

/* Copies the next row into `row`, reusing its memory. False if there is none. */
bool metric_ring_read(MetricRing *ring, MetricRow *row);

/* Declares every row read so far durable, and so the ring is not stuck. */
void metric_ring_acknowledge(MetricRing *ring);

/* For anyone: declares that the rows cannot be written for now, so that no checkpoint waits for them. */
void metric_ring_declare_stuck(MetricRing *ring);
bool metric_ring_is_stuck(const MetricRing *ring);

/* Whether there is room for only a few more rows. */
bool metric_ring_is_nearly_full(const MetricRing *ring);

uint64_t metric_ring_published(const MetricRing *ring);
uint64_t metric_ring_acknowledged(const MetricRing *ring);
uint64_t metric_ring_dropped(const MetricRing *ring);

#endif
