/* Shared memory without a name.
 *
 * The supervisor creates every segment, empty, and stages inherit it as a descriptor; it is sized once the
 * stages have said what they need. Segments are memfds: they outlive any stage, vanish with the run's last
 * process however that ends, and are not subject to the size of /dev/shm. */
#ifndef IPC_SEGMENT_H
#define IPC_SEGMENT_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum { SEGMENT_PAGE = 4096, CACHE_LINE = 64 };

typedef struct {
    void *memory; /* NULL if the segment is empty */
    size_t bytes;
} Segment;

/* `purpose` shows in /proc. The descriptor closes on exec; whoever spawns a stage clears that flag. */
Status segment_create(const char *purpose, int *descriptor);

/* Sets the size and reserves every page now, so that a shortage is this error and never a later SIGBUS. */
Status segment_reserve(int descriptor, size_t bytes, const char *purpose);

/* Reserves, and writes the segment's first bytes. */
Status segment_format(int descriptor, size_t bytes, const char *purpose, const void *header,
                      size_t header_bytes);

bool segment_is_empty(int descriptor);

/* Maps all of it. */
Status segment_map(int descriptor, bool writable, Segment *segment);

/* Maps it for writing, and fails if it is still empty. */
Status segment_map_formatted(int descriptor, const char *purpose, Segment *segment);
void segment_unmap(Segment *segment);

#endif
