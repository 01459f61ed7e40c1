/* The decoded cache: a table of offsets, and entries laid one after another behind it. */
#include "ipc/cache.h"

#include <errno.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"

enum { ENTRY_ALIGNMENT = 16 };

typedef struct {
    _Atomic uint64_t seal; /* the fingerprint, made odd; stored last, so 0 means never set up */
    _Atomic uint64_t used; /* bytes from the start of the segment */
    alignas(CACHE_LINE) _Atomic uint64_t offsets[]; /* by key; 0: no entry */
} CacheHeader;

static CacheHeader *header_of(const Cache *cache)
{
    return cache->segment.memory;
}

static Status resize_segment(int descriptor, int64_t bytes)
{
    if (ftruncate(descriptor, bytes) != 0)
        return FAIL_ERRNO(errno, "cannot size the cache of decoded images");
    return STATUS_OK;
}

Status cache_open(int descriptor, CacheShape shape, Cache *cache)
{
    uint64_t seal = shape.fingerprint | 1;
    size_t table_end = round_up(sizeof(CacheHeader) + (size_t)shape.keys * sizeof(uint64_t), ENTRY_ALIGNMENT);
    TRY(segment_map(descriptor, false, &cache->segment));
    CacheHeader *old = header_of(cache);
    bool keep = old && old->seal == seal && old->used <= (uint64_t)shape.bytes;
    cache_close(cache);

    if (!keep)
        TRY(resize_segment(descriptor, 0));
    if ((uint64_t)shape.bytes < table_end)
        return STATUS_OK;
    TRY(resize_segment(descriptor, shape.bytes));
    TRY(segment_map(descriptor, true, &cache->segment));
    if (!keep) {
        atomic_store(&header_of(cache)->used, table_end);
        atomic_store(&header_of(cache)->seal, seal);
    }
    return STATUS_OK;
}

void cache_close(Cache *cache)
{
    segment_unmap(&cache->segment);
    *cache = (Cache){0};
}

void *cache_find(const Cache *cache, int64_t key)
{
    CacheHeader *header = header_of(cache);
    uint64_t offset = header ? atomic_load_explicit(&header->offsets[key], memory_order_acquire) : 0;
    return offset ? (char *)header + offset : NULL;
}

bool cache_has_room(const Cache *cache, size_t bytes)
{
    CacheHeader *header = header_of(cache);
    return header && header->used + round_up(bytes, ENTRY_ALIGNMENT) <= cache->segment.bytes;
}

/* One call is cheaper than a fault for each page, and a shortage is then an error and not SIGBUS. Kernels
 * before 5.14 lack it. */
static bool take_pages(const Cache *cache, size_t offset, size_t bytes)
{
    size_t first = offset / SEGMENT_PAGE * SEGMENT_PAGE;
    return madvise((char *)cache->segment.memory + first, offset + bytes - first, MADV_POPULATE_WRITE) == 0 ||
           (errno != ENOMEM && errno != EFAULT);
}

void *cache_reserve(Cache *cache, size_t bytes)
{
    CacheHeader *header = header_of(cache);
    if (!header)
        return NULL;
    bytes = round_up(bytes, ENTRY_ALIGNMENT);
    uint64_t offset = atomic_load(&header->used);
    do {
        if (offset + bytes > cache->segment.bytes)
            return NULL;
    } while (!atomic_compare_exchange_weak(&header->used, &offset, offset + bytes));
    return take_pages(cache, offset, bytes) ? (char *)header + offset : NULL;
}

void cache_publish(Cache *cache, int64_t key, const void *entry)
{
    CacheHeader *header = header_of(cache);
    uint64_t offset = (uint64_t)((const char *)entry - (const char *)header);
    atomic_store_explicit(&header->offsets[key], offset, memory_order_release);
}
