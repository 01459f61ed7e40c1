/* On a disk it pays to hop from header to header. From a server it pays to take everything in large pieces,
 * since a round trip costs as much as megabytes, and what passes by lands in the cache. */
#include "storage/archive/window.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/path.h"

enum { LOCAL_BYTES = 16 << 10, FIRST_REMOTE_BYTES = 256 << 10, MOST_REMOTE_BYTES = 4 << 20 };

static void move_to(ArchiveWindow *window, uint64_t offset)
{
    uint64_t end = window->start + window->bytes;
    uint64_t bytes = LOCAL_BYTES;
    if (path_is_remote(window->archive->path)) {
        bool goes_on = offset >= end && offset - end < MOST_REMOTE_BYTES;
        uint64_t gap = goes_on ? offset - end : 0;
        bytes = gap + MIN(MAX(goes_on ? 4 * window->bytes : 0, FIRST_REMOTE_BYTES), MOST_REMOTE_BYTES);
        offset -= gap;
    }
    free(window->data);
    window->start = offset;
    window->bytes = MIN(bytes, window->archive->bytes - offset);
    window->status = container_read(window->archive, offset, window->bytes, &window->data);
    if (window->status != STATUS_OK)
        window->complaint = string_copy(error_message());
}

size_t window_at(ArchiveWindow *window, uint64_t offset, const uint8_t **data)
{
    if (window->status != STATUS_OK || offset >= window->archive->bytes)
        return 0;
    if (offset < window->start || offset >= window->start + window->bytes)
        move_to(window, offset);
    if (window->status != STATUS_OK)
        return 0;
    *data = window->data + (offset - window->start);
    return window->start + window->bytes - offset;
}

Status window_status(const ArchiveWindow *window)
{
    if (window->status == STATUS_DAMAGED)
        return FAIL(STATUS_FAILED, "%s became shorter while it was being listed", window->archive->path);
    return window->status == STATUS_OK ? STATUS_OK : FAIL(window->status, "%s", window->complaint);
}

void window_close(ArchiveWindow *window)
{
    free(window->data);
    free(window->complaint);
}
