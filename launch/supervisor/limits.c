/* Fitting a run to what `ulimit` allows each of its processes. */
#include "launch/supervisor/limits.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/text.h"

enum {
    OWN_FILES = 40,           /* the standard ones, locks, segments, sockets, and three stages */
    FILES_PER_LOCAL_RANK = 6, /* its rings, its socket, its output and its log */
    FILES_PER_PEER = 2,       /* Gloo listens for each, and connects */
    FILES_PER_DECODER = 2,    /* with its share of the readers */
};

enum {
    ARENA_BYTES = 64 << 20,     /* of addresses, which malloc takes for each thread that it can */
    ARENA_SHARE = 8,            /* the part of the addresses that may go to those */
    LOADER_RESERVE = 256 << 20, /* for its code, its first threads and the images that they hold */
};

Status limits_prepare(const Brief *brief, int decode_threads)
{
    if (ulimit_of(ULIMIT_ADDRESS_BYTES) != ULIMIT_NONE) {
        char *arenas =
            string_format("%" PRId64, 1 + ulimit_of(ULIMIT_ADDRESS_BYTES) / ARENA_SHARE / ARENA_BYTES);
        setenv("MALLOC_ARENA_MAX", arenas, false);
        free(arenas);
    }
    int64_t files = OWN_FILES + FILES_PER_LOCAL_RANK * brief->local_ranks +
                    MAX(FILES_PER_PEER * brief->ranks, FILES_PER_DECODER * decode_threads);
    return ulimit_require(ULIMIT_OPEN_FILES, files, "this run");
}

/* The loader maps all of the cache at once, however little it holds. It gets half of the addresses at most,
 * which leaves the rest for more threads and larger images. */
CacheLimit limits_on_cache(uint64_t shared_bytes)
{
    int64_t mappable = MAX(0, ulimit_of(ULIMIT_ADDRESS_BYTES) - (int64_t)shared_bytes - LOADER_RESERVE) / 2;
    int64_t writable = ulimit_of(ULIMIT_FILE_BYTES);
    return mappable < writable ? (CacheLimit){mappable, ULIMIT_ADDRESS_BYTES}
                               : (CacheLimit){writable, ULIMIT_FILE_BYTES};
}

char *limits_on_memory(void)
{
    static const Ulimit MEMORY[] = {ULIMIT_ADDRESS_BYTES, ULIMIT_PRIVATE_BYTES};
    Text clauses = {0};
    for (size_t i = 0; i < COUNT_OF(MEMORY); i++)
        if (ulimit_of(MEMORY[i]) != ULIMIT_NONE)
            text_add(&clauses, "; %s, which may be too little", ulimit_describe(MEMORY[i]).text);
    return text_take(&clauses);
}
