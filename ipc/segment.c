/* Nameless shared memory. */
#include "ipc/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/ulimit.h"

Status segment_create(const char *purpose, int *descriptor)
{
    *descriptor = memfd_create(purpose, MFD_CLOEXEC);
    if (*descriptor < 0)
        return FAIL_ERRNO(errno, "cannot create shared memory for %s", purpose);
    return STATUS_OK;
}

Status segment_reserve(int descriptor, size_t bytes, const char *purpose)
{
    int error = ftruncate(descriptor, (off_t)bytes) == 0 ? 0 : errno;
    if (error == 0 && bytes > 0) {
        do
            error = posix_fallocate(descriptor, 0, (off_t)bytes);
        while (error == EINTR);
    }
    if (error == EFBIG)
        return FAIL(STATUS_BAD_INPUT, "%s, and the shared memory for %s needs %s; raise that limit",
                    ulimit_describe(ULIMIT_FILE_BYTES).text, purpose, text_size(bytes).text);
    if (error != 0)
        return FAIL_ERRNO(error, "cannot reserve %zu bytes of shared memory for %s", bytes, purpose);
    return STATUS_OK;
}

bool segment_is_empty(int descriptor)
{
    struct stat file;
    return fstat(descriptor, &file) == 0 && file.st_size == 0;
}

Status segment_map(int descriptor, bool writable, Segment *segment)
{
    *segment = (Segment){0};
    struct stat file;
    if (fstat(descriptor, &file) != 0)
        return FAIL_ERRNO(errno, "cannot use shared memory (descriptor %d)", descriptor);
    size_t bytes = (size_t)file.st_size;
    if (bytes == 0)
        return STATUS_OK;
    void *memory =
        mmap(NULL, bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED, descriptor, 0);
    if (memory == MAP_FAILED && errno == ENOMEM && ulimit_of(ULIMIT_ADDRESS_BYTES) != ULIMIT_NONE)
        return FAIL(STATUS_FAILED, "cannot map %s of shared memory, because %s; raise that limit",
                    text_size(bytes).text, ulimit_describe(ULIMIT_ADDRESS_BYTES).text);
    if (memory == MAP_FAILED)
        return FAIL_ERRNO(errno, "cannot map %zu bytes of shared memory", bytes);
    *segment = (Segment){memory, bytes};
    return STATUS_OK;
}

Status segment_map_formatted(int descriptor, const char *purpose, Segment *segment)
{
    TRY(segment_map(descriptor, true, segment));
    if (!segment->memory)
        return FAIL(STATUS_FAILED, "the shared memory for %s has not been sized", purpose);
    return STATUS_OK;
}

Status segment_format(int descriptor, size_t bytes, const char *purpose, const void *header,
                      size_t header_bytes)
{
    TRY(segment_reserve(descriptor, bytes, purpose));
    if (pwrite(descriptor, header, header_bytes, 0) != (ssize_t)header_bytes)
        return FAIL_ERRNO(errno, "cannot write to the shared memory for %s", purpose);
    return STATUS_OK;
}

void segment_unmap(Segment *segment)
{
    if (segment->memory)
        munmap(segment->memory, segment->bytes);
    *segment = (Segment){0};
}
