/* The cache's folder, and the blocks in its files. */
#include "storage/remote/disk_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "storage/policy.h"
#include "storage/remote/ledger.h"

#define FOLDER "blocks-1"

/* A block and its checksum fill a page, but for the object's last. */
enum { PAGE_BYTES = 4096, CHECKSUM_BYTES = sizeof(uint64_t), BLOCK_BYTES = PAGE_BYTES - CHECKSUM_BYTES };

static atomic_bool is_full;

/* The caller frees it. */
static char *cache_folder(const char *name)
{
    const char *own = getenv("MILLRACE_DATA_CACHE");
    const char *all = getenv("XDG_CACHE_HOME");
    char *folder = own && *own
                       ? string_format("%s/%s", own, name)
                       : string_format("%s/millrace/data/%s", all && *all == '/' ? all : "~/.cache", name);
    if (folder[0] == '/')
        return folder;
    char *absolute = path_absolute(folder, NULL);
    free(folder);
    return absolute;
}

static XXH128_hash_t identity_of(const Container *object)
{
    uint64_t state = XXH3_64bits_withSeed(object->version, strlen(object->version), object->bytes);
    return XXH3_128bits_withSeed(object->path, strlen(object->path), state);
}

uint64_t disk_cache_seed(const Container *object)
{
    return identity_of(object).low64;
}

char *disk_cache_path(const char *folder, const Container *object)
{
    XXH128_hash_t identity = identity_of(object);
    char *place = cache_folder(folder);
    char *path = string_format("%s/%016" PRIx64 "%016" PRIx64, place, identity.high64, identity.low64);
    free(place);
    return path;
}

/* The data may be private. */
Status disk_cache_make_folder(const char *folder)
{
    char *place = cache_folder(folder);
    char *parent = path_folder(place);
    Status status = folder_make(parent);
    if (status == STATUS_OK && mkdir(place, S_IRWXU) != 0 && errno != EEXIST)
        status = FAIL_ERRNO(errno, "cannot create the folder %s", place);
    free(parent);
    free(place);
    return status;
}

void disk_cache_complain(void)
{
    static atomic_bool has_complained;
    if (!atomic_exchange(&has_complained, true))
        storage_notice(
            "%s; data will be fetched again and again, unless MILLRACE_DATA_CACHE names a better place",
            error_message());
}

/* Without a version, nothing would show that the object has changed. */
static bool may_hold(const Container *object)
{
    return storage_policy()->cache_bytes != 0 && object->version[0];
}

bool disk_cache_takes(const Container *object)
{
    return may_hold(object) && !is_full;
}

ByteRange disk_cache_blocks(const Container *object, uint64_t offset, uint64_t bytes)
{
    uint64_t start = offset - offset % BLOCK_BYTES;
    return range_plain(start, MIN(round_up(offset + bytes, BLOCK_BYTES), object->bytes) - start);
}

static ByteRange pages_of(ByteRange blocks)
{
    uint64_t count = (blocks.bytes + BLOCK_BYTES - 1) / BLOCK_BYTES;
    return range_plain(blocks.offset / BLOCK_BYTES * PAGE_BYTES, blocks.bytes + count * CHECKSUM_BYTES);
}

/* Checks the pages, and moves the wanted bytes together at their start. */
static bool gather(const Container *object, ByteRange blocks, ByteRange wanted, uint8_t *pages)
{
    uint64_t seed = disk_cache_seed(object);
    const uint8_t *page = pages;
    for (uint64_t at = blocks.offset; at < blocks.offset + blocks.bytes;
         at += BLOCK_BYTES, page += PAGE_BYTES) {
        size_t bytes = MIN(BLOCK_BYTES, object->bytes - at);
        if (memcmp(page + bytes, &(uint64_t){XXH3_64bits_withSeed(page, bytes, seed + at)}, CHECKSUM_BYTES) !=
            0)
            return false;
        uint64_t first = MAX(at, wanted.offset);
        uint64_t end = MIN(at + bytes, wanted.offset + wanted.bytes);
        memmove(pages + (first - wanted.offset), page + (first - at), end - first);
    }
    return true;
}

bool disk_cache_read(const Container *object, uint64_t offset, uint64_t bytes, uint8_t **data)
{
    if (!may_hold(object))
        return false;
    char *path = disk_cache_path(FOLDER, object);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    if (descriptor < 0)
        return false;
    ledger_mark_used(descriptor);
    /* Reading ahead would fill the page cache with the holes. */
    posix_fadvise(descriptor, 0, 0, POSIX_FADV_RANDOM);
    ByteRange blocks = disk_cache_blocks(object, offset, bytes);
    ByteRange pages = pages_of(blocks);
    uint8_t *memory = malloc(pages.bytes);
    bool is_there = memory &&
                    file_read_at(descriptor, memory, pages.bytes, pages.offset, FOLDER) == STATUS_OK &&
                    gather(object, blocks, range_plain(offset, bytes), memory);
    close(descriptor);
    if (is_there)
        *data = memory;
    else
        free(memory);
    return is_there;
}

static Status write_pages(const Container *object, ByteRange pages, const uint8_t *memory)
{
    char *path = disk_cache_path(FOLDER, object);
    int flags = O_WRONLY | O_CREAT | O_CLOEXEC;
    int descriptor = open(path, flags, S_IRUSR | S_IWUSR);
    /* The cache may be deleted at any time. */
    if (descriptor < 0 && disk_cache_make_folder(FOLDER) == STATUS_OK)
        descriptor = open(path, flags, S_IRUSR | S_IWUSR);
    Status status = descriptor < 0 ? FAIL_ERRNO(errno, "cannot write %s", path)
                                   : file_write_at(descriptor, memory, pages.bytes, pages.offset, path);
    if (descriptor >= 0)
        close(descriptor);
    free(path);
    return status;
}

static Status find_room(uint64_t bytes, Room *room)
{
    *room = ledger_spend(bytes) ? ROOM_TAKEN : ROOM_NONE;
    if (*room == ROOM_TAKEN)
        return STATUS_OK;
    TRY(disk_cache_make_folder(FOLDER));
    char *folder = cache_folder(FOLDER);
    Status status = ledger_draw(folder, storage_policy()->cache_bytes, bytes, room);
    free(folder);
    return status;
}

void disk_cache_write(const Container *object, ByteRange blocks, const uint8_t *data)
{
    ByteRange pages = pages_of(blocks);
    Room room = ROOM_NONE;
    Status status =
        disk_cache_takes(object) ? find_room(round_up(pages.bytes, PAGE_BYTES), &room) : STATUS_OK;
    uint8_t *memory = room == ROOM_TAKEN ? malloc(pages.bytes) : NULL;
    if (memory) {
        uint64_t seed = disk_cache_seed(object) + blocks.offset;
        uint8_t *end = memory;
        for (uint64_t done = 0; done < blocks.bytes; done += BLOCK_BYTES) {
            size_t bytes = MIN(BLOCK_BYTES, blocks.bytes - done);
            end = mempcpy(end, data + done, bytes);
            end = mempcpy(end, &(uint64_t){XXH3_64bits_withSeed(data + done, bytes, seed + done)},
                          CHECKSUM_BYTES);
        }
        status = write_pages(object, pages, memory);
        free(memory);
    }
    if (status != STATUS_OK)
        disk_cache_complain();
    if (status != STATUS_OK || room == ROOM_NONE)
        is_full = true;
}
