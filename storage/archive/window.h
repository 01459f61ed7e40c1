/* The part of an archive that a lister is looking at. Zero it, with its archive, to begin. */
#ifndef STORAGE_ARCHIVE_WINDOW_H
#define STORAGE_ARCHIVE_WINDOW_H

#include "storage/address.h"

typedef struct {
    const Container *archive;
    uint64_t position; /* the lister's */

    uint8_t *data;
    uint64_t start;
    size_t bytes;
    Status status; /* of the first read that failed */
    char *complaint;
} ArchiveWindow;

/* Points at the bytes from `offset` on, until the next call, and says how many there are: none only at the
 * end of the archive, or after a failure. */
size_t window_at(ArchiveWindow *window, uint64_t offset, const uint8_t **data);

/* STATUS_OK, or that failure with its message. */
Status window_status(const ArchiveWindow *window);
void window_close(ArchiveWindow *window);

#endif
