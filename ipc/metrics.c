/* Metric rows, and the ring of bytes that carries them. */
#include "ipc/metrics.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

enum { ENTRY_ALIGNMENT = 8, RESERVE_DIVISOR = 8 };

/* An entry is this header, the tag with its NUL, and the data, each padded to ENTRY_ALIGNMENT. */
typedef struct {
    uint32_t kind;
    uint32_t tag_bytes;
    uint64_t data_bytes;
} EntryHeader;

/* In the ring, a row is this header and its entries. Either may wrap around the end. */
typedef struct {
    int64_t step;
    int64_t epoch;
    double time;
    uint32_t rewind;
    uint32_t entry_bytes;
} RowHeader;

struct MetricRingHeader {
    uint64_t capacity;
    alignas(CACHE_LINE) _Atomic uint64_t published;
    _Atomic uint64_t dropped;
    alignas(CACHE_LINE) _Atomic uint64_t acknowledged;
    atomic_bool stuck;
};

static const char purpose[] = "the metric ring";

void metric_row_add(MetricRow *row, const Metric *metric)
{
    size_t tag_length = strnlen(metric->tag, METRIC_TAG_BYTES - 1);
    while (tag_length > 0 && text_continues_character(metric->tag[tag_length]))
        tag_length--;
    EntryHeader header = {metric->kind, (uint32_t)round_up(tag_length + 1, ENTRY_ALIGNMENT), metric->bytes};
    size_t bytes = sizeof header + header.tag_bytes + round_up(metric->bytes, ENTRY_ALIGNMENT);

    row->entries = memory_grow(row->entries, &row->capacity, row->bytes + bytes, 1);
    unsigned char *entry = memset(row->entries + row->bytes, 0, bytes);
    memcpy(entry, &header, sizeof header);
    memcpy(entry + sizeof header, metric->tag, tag_length);
    memcpy(entry + sizeof header + header.tag_bytes, metric->data, metric->bytes);
    row->bytes += bytes;
}

void metric_row_scalar(MetricRow *row, const char *tag, double value)
{
    metric_row_add(row, &(Metric){METRIC_SCALAR, tag, &value, sizeof value});
}

bool metric_row_next(const MetricRow *row, size_t *cursor, Metric *metric)
{
    if (*cursor >= row->bytes)
        return false;
    EntryHeader header;
    memcpy(&header, row->entries + *cursor, sizeof header);
    const char *tag = (const char *)row->entries + *cursor + sizeof header;
    *metric = (Metric){(MetricKind)header.kind, tag, tag + header.tag_bytes, header.data_bytes};
    *cursor += sizeof header + header.tag_bytes + round_up(header.data_bytes, ENTRY_ALIGNMENT);
    return true;
}

void metric_row_free(MetricRow *row)
{
    free(row->entries);
    *row = (MetricRow){0};
}

Status metric_ring_format(int descriptor, size_t bytes)
{
    MetricRingHeader header = {.capacity = bytes};
    return segment_format(descriptor, sizeof header + bytes, purpose, &header, sizeof header);
}

Status metric_ring_open(int descriptor, Bell *peer, MetricRing *ring)
{
    *ring = (MetricRing){.peer = peer};
    TRY(segment_map_formatted(descriptor, purpose, &ring->segment));
    ring->header = ring->segment.memory;
    ring->read = metric_ring_acknowledged(ring);
    return STATUS_OK;
}

void metric_ring_close(MetricRing *ring)
{
    segment_unmap(&ring->segment);
    *ring = (MetricRing){0};
}

/* Where `position` lies, and how many of `bytes` fit before the ring wraps. */
static unsigned char *locate(const MetricRing *ring, uint64_t position, size_t bytes, size_t *before_wrap)
{
    size_t offset = position % ring->header->capacity;
    size_t room = ring->header->capacity - offset;
    *before_wrap = bytes < room ? bytes : room;
    return (unsigned char *)(ring->header + 1) + offset;
}

static void copy_in(MetricRing *ring, uint64_t position, const void *from, size_t bytes)
{
    size_t first = 0;
    unsigned char *place = locate(ring, position, bytes, &first);
    memcpy(place, from, first);
    memcpy(ring->header + 1, (const unsigned char *)from + first, bytes - first);
}

static void copy_out(const MetricRing *ring, uint64_t position, void *to, size_t bytes)
{
    size_t first = 0;
    const unsigned char *place = locate(ring, position, bytes, &first);
    memcpy(to, place, first);
    memcpy((unsigned char *)to + first, ring->header + 1, bytes - first);
}

/* The bytes of the entries whose kind is at most `last_kind`. */
static size_t bytes_up_to(const MetricRow *row, MetricKind last_kind)
{
    size_t bytes = 0;
    Metric metric;
    for (size_t start = 0, end = 0; metric_row_next(row, &end, &metric); start = end)
        bytes += metric.kind <= last_kind ? end - start : 0;
    return bytes;
}

bool metric_ring_publish(MetricRing *ring, const MetricRow *row)
{
    uint64_t capacity = ring->header->capacity;
    uint64_t position = metric_ring_published(ring);
    uint64_t used = position - metric_ring_acknowledged(ring) + sizeof(RowHeader);

    /* Details are given up only where waiting could never make room for them. */
    MetricKind last_kind = METRIC_HISTOGRAM;
    if (used + row->bytes > capacity / 2)
        last_kind = bytes_up_to(row, METRIC_DETAIL) <= capacity / 2 ? METRIC_DETAIL : METRIC_SCALAR;
    RowHeader header = {row->step, row->epoch, row->time, row->rewind, (uint32_t)bytes_up_to(row, last_kind)};
    if (used + header.entry_bytes > capacity)
        return false;

    copy_in(ring, position, &header, sizeof header);
    position += sizeof header;
    Metric metric;
    for (size_t start = 0, end = 0; metric_row_next(row, &end, &metric); start = end) {
        if (metric.kind > last_kind) {
            atomic_fetch_add(&ring->header->dropped, 1);
            continue;
        }
        copy_in(ring, position, row->entries + start, end - start);
        position += end - start;
    }
    atomic_store_explicit(&ring->header->published, position, memory_order_release);
    bell_ring(ring->peer);
    return true;
}

bool metric_ring_read(MetricRing *ring, MetricRow *row)
{
    if (ring->read == metric_ring_published(ring))
        return false;
    RowHeader header;
    copy_out(ring, ring->read, &header, sizeof header);
    row->step = header.step;
    row->epoch = header.epoch;
    row->time = header.time;
    row->rewind = header.rewind != 0;
    row->bytes = header.entry_bytes;
    row->entries = memory_grow(row->entries, &row->capacity, row->bytes, 1);
    copy_out(ring, ring->read + sizeof header, row->entries, row->bytes);
    ring->read += sizeof header + row->bytes;
    return true;
}

void metric_ring_acknowledge(MetricRing *ring)
{
    atomic_store_explicit(&ring->header->acknowledged, ring->read, memory_order_release);
    atomic_store(&ring->header->stuck, false);
    bell_ring(ring->peer);
}

void metric_ring_declare_stuck(MetricRing *ring)
{
    atomic_store(&ring->header->stuck, true);
}

bool metric_ring_is_stuck(const MetricRing *ring)
{
    return atomic_load(&ring->header->stuck);
}

bool metric_ring_is_nearly_full(const MetricRing *ring)
{
    uint64_t capacity = ring->header->capacity;
    return metric_ring_published(ring) - metric_ring_acknowledged(ring) >
           capacity - capacity / RESERVE_DIVISOR;
}

uint64_t metric_ring_published(const MetricRing *ring)
{
    return atomic_load_explicit(&ring->header->published, memory_order_acquire);
}

uint64_t metric_ring_acknowledged(const MetricRing *ring)
{
    return atomic_load_explicit(&ring->header->acknowledged, memory_order_acquire);
}

uint64_t metric_ring_dropped(const MetricRing *ring)
{
    return atomic_load(&ring->header->dropped);
}
