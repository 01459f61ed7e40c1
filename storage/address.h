/* The one way to name bytes that are not a whole local file: a range of a file, or of an object on a server.
 *
 * An address is found once, when the data is listed, and is all that any thread needs to read it afterwards.
 * STATUS_DAMAGED concerns those bytes alone, and its message is a bare reason. */
#ifndef STORAGE_ADDRESS_H
#define STORAGE_ADDRESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { VERSION_BYTES = 128 };

/* An archive or an object, as it was when it was listed. Reading fails if it has changed since. */
typedef struct {
    const char *path;
    const char *version; /* an ETag or the like; empty if the server gives none */
    uint64_t bytes;
} Container;

/* These numbers are stored (archive/stored.h). */
typedef enum {
    PACKING_NONE,
    PACKING_ZIP_STORED, /* these two ranges start at the member's local header, and may run past its data */
    PACKING_ZIP_DEFLATED,
    PACKING_ABSENT, /* this and the rest cannot be read */
    PACKING_CUT,
    PACKING_SPARSE,
    PACKING_LINK, /* only while an archive is being listed */
    PACKING_COUNT,
} Packing;

typedef struct {
    uint64_t offset;
    uint64_t bytes;
    uint64_t unpacked_bytes;
    uint32_t checksum; /* a zip member's CRC-32 */
    uint32_t packing;
} ByteRange;

typedef struct {
    Container container;
    ByteRange range;
} Address;

static inline ByteRange range_plain(uint64_t offset, uint64_t bytes)
{
    return (ByteRange){offset, bytes, bytes, .packing = PACKING_NONE};
}

/* Whether the range can be read, and into no more than `limit` bytes. */
Status range_check(const ByteRange *range, uint64_t limit);

/* Replaces the range's bytes, which are from malloc and have one to spare, with the file's and a NUL. */
Status range_unpack(const ByteRange *range, uint8_t **data);

/* Reads bytes that lie within the container, into memory from malloc with one to spare. */
Status container_read(const Container *container, uint64_t offset, uint64_t bytes, uint8_t **data);

/* Checks, reads and unpacks. The caller frees `*data`, whatever happens. */
Status address_read(const Address *address, uint64_t limit, uint8_t **data);

#endif
