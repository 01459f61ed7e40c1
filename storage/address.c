/* Reading an address at once, and unpacking a zip member. */
#include "storage/address.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "storage/local.h"
#include "storage/remote/pull.h"

/* A local header ends with the lengths of the two fields that follow it. */
enum { HEADER_BYTES = 30, NAME_LENGTH_AT = 26, EXTRA_LENGTH_AT = 28 };
#define HEADER_SIGNATURE "PK\3\4"

enum { DEFLATE_BEST_RATIO = 1032 };

Status range_check(const ByteRange *range, uint64_t limit)
{
    static const char *const reasons[PACKING_COUNT] = {
        [PACKING_ABSENT] = "there is no such file, or it is a link that leads nowhere within its archive",
        [PACKING_CUT] = "its archive is cut short",
        [PACKING_SPARSE] = "it is stored as a sparse file; make the archive without --sparse",
        [PACKING_LINK] = "it is a link",
    };
    if (reasons[range->packing])
        return FAIL(STATUS_DAMAGED, "%s", reasons[range->packing]);
    if (range->unpacked_bytes > limit || range->bytes > 2 * limit + UINT16_MAX * 4)
        return FAIL(STATUS_DAMAGED, "the file is over the limit of %s", text_size(limit).text);
    if (range->unpacked_bytes / DEFLATE_BEST_RATIO > range->bytes)
        return FAIL(STATUS_DAMAGED, "its archive claims a size that it cannot have");
    return STATUS_OK;
}

static size_t little_16(const uint8_t *at)
{
    return at[0] | (size_t)at[1] << 8;
}

static Status inflate_member(const ByteRange *range, size_t start, uint8_t **data)
{
    uint8_t *file = malloc(range->unpacked_bytes + 1);
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    Status status = file && inflater ? STATUS_OK : FAIL(STATUS_FAILED, "there is no memory to unpack it");
    if (status == STATUS_OK &&
        libdeflate_deflate_decompress(inflater, *data + start, range->bytes - start, file,
                                      range->unpacked_bytes, NULL) != LIBDEFLATE_SUCCESS)
        status = FAIL(STATUS_DAMAGED, "its compressed bytes are damaged");
    libdeflate_free_decompressor(inflater);
    free(*data);
    *data = file;
    return status;
}

static Status unpack_member(const ByteRange *range, uint8_t **data)
{
    const uint8_t *header = *data;
    if (range->bytes < HEADER_BYTES || memcmp(header, HEADER_SIGNATURE, strlen(HEADER_SIGNATURE)) != 0)
        return FAIL(STATUS_DAMAGED, "its header in the archive is damaged");
    size_t start = HEADER_BYTES + little_16(header + NAME_LENGTH_AT) + little_16(header + EXTRA_LENGTH_AT);
    bool is_stored = range->packing == PACKING_ZIP_STORED;
    if (start + (is_stored ? range->unpacked_bytes : 0) > range->bytes)
        return FAIL(STATUS_DAMAGED, "it overlaps the next file in the archive");
    if (is_stored)
        memmove(*data, *data + start, range->unpacked_bytes);
    else
        TRY(inflate_member(range, start, data));
    if (libdeflate_crc32(0, *data, range->unpacked_bytes) != range->checksum)
        return FAIL(STATUS_DAMAGED, "it fails the archive's checksum");
    return STATUS_OK;
}

Status range_unpack(const ByteRange *range, uint8_t **data)
{
    if (range->packing != PACKING_NONE)
        TRY(unpack_member(range, data));
    (*data)[range->unpacked_bytes] = '\0';
    return STATUS_OK;
}

Status container_read(const Container *container, uint64_t offset, uint64_t bytes, uint8_t **data)
{
    *data = NULL;
    return (path_is_remote(container->path) ? pull_now : local_read)(container, offset, bytes, data);
}

Status address_read(const Address *address, uint64_t limit, uint8_t **data)
{
    *data = NULL;
    TRY(range_check(&address->range, limit));
    TRY(container_read(&address->container, address->range.offset, address->range.bytes, data));
    return range_unpack(&address->range, data);
}
