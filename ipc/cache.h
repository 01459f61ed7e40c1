/* The loader's cache of decoded files, in a segment that outlives it.
 *
 * It only ever fills. Under a fresh shuffle each epoch no eviction would raise the hit rate, and an entry
 * that has been seen stays valid without a lock. An entry is written and then published, so a kill wastes at
 * worst its room. Pages are taken as entries arrive. Any thread may call these; all zero is a cache that is
 * off. */
#ifndef IPC_CACHE_H
#define IPC_CACHE_H

#include <stdint.h>

#include "ipc/segment.h"

typedef struct {
    Segment segment;
} Cache;

typedef struct {
    int64_t bytes;        /* the most that the segment may take */
    int64_t keys;         /* entries are numbered from 0 to before this */
    uint64_t fingerprint; /* of everything that their contents depend on */
} CacheShape;

/* Keeps what an earlier loader left, if it has this fingerprint and still fits. That loader must be dead. */
Status cache_open(int descriptor, CacheShape shape, Cache *cache);
void cache_close(Cache *cache);

/* NULL if there is no such entry. */
void *cache_find(const Cache *cache, int64_t key);

bool cache_has_room(const Cache *cache, size_t bytes);

/* Room for an entry, or NULL if there is none. */
void *cache_reserve(Cache *cache, size_t bytes);

/* Two threads may publish one key; their entries must be equal. */
void cache_publish(Cache *cache, int64_t key, const void *entry);

#endif
