/* A stored table is a header, the items, the texts and a checksum, each as it lies in memory. */
#include "storage/archive/stored.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/memory.h"
#include "storage/remote/disk_cache.h"

#define FOLDER "contents-1"
#define MOST_FILE_BYTES (UINT64_C(16) << 30)

typedef struct {
    uint64_t item_count;
    uint64_t strays;
    uint64_t is_damaged;
} StoredHeader;

_Static_assert(sizeof(ContentsItem) == 48, "items are stored as they are");

/* The path leaves out the version, so that a new table replaces the old. The caller frees it. */
static char *path_of(const Container *archive)
{
    return disk_cache_path(FOLDER, &(Container){archive->path, .version = ""});
}

static uint64_t checksum_of(const Container *archive, const char *data, size_t bytes)
{
    return XXH3_64bits_withSeed(data, bytes, disk_cache_seed(archive));
}

static bool is_sound(const Container *archive, const Contents *contents, const ContentsItem *item)
{
    const ByteRange *range = &item->range;
    return item->name < contents->texts.length && item->note < contents->texts.length &&
           range->packing < PACKING_LINK && range->offset <= archive->bytes &&
           range->bytes <= archive->bytes - range->offset &&
           (range->packing != PACKING_NONE || range->unpacked_bytes == range->bytes) &&
           (!item->note || strlen(contents_note(contents, item)) == range->unpacked_bytes);
}

bool stored_parse(const Container *archive, const char *data, size_t bytes, Contents *contents)
{
    StoredHeader header;
    if (bytes < sizeof header)
        return false;
    memcpy(&header, data, sizeof header);
    if (header.item_count > (bytes - sizeof header) / sizeof(ContentsItem))
        return false;
    size_t item_bytes = header.item_count * sizeof(ContentsItem);
    *contents =
        (Contents){memcpy(memory_new(item_bytes, 1), data + sizeof header, item_bytes), header.item_count,
                   header.item_count, .strays = header.strays, .is_damaged = header.is_damaged};
    text_add_bytes(&contents->texts, data + sizeof header + item_bytes, bytes - sizeof header - item_bytes);
    for (size_t i = 0; i < contents->count; i++) {
        if (!is_sound(archive, contents, &contents->items[i])) {
            contents_free(contents);
            return false;
        }
    }
    return true;
}

bool stored_load(const Container *archive, Contents *contents)
{
    char *path = path_of(archive);
    char *data = NULL;
    size_t bytes = 0;
    bool is_loaded =
        file_read(path, MOST_FILE_BYTES, &data, &bytes) == STATUS_OK && bytes >= sizeof(uint64_t);
    if (is_loaded) {
        bytes -= sizeof(uint64_t);
        uint64_t checksum = checksum_of(archive, data, bytes);
        is_loaded = memcmp(data + bytes, &checksum, sizeof checksum) == 0 &&
                    stored_parse(archive, data, bytes, contents);
    }
    free(data);
    free(path);
    return is_loaded;
}

void stored_save(const Container *archive, const Contents *contents)
{
    Text file = {0};
    text_add_bytes(&file, &(StoredHeader){contents->count, contents->strays, contents->is_damaged},
                   sizeof(StoredHeader));
    if (contents->count > 0) {
        text_add_bytes(&file, contents->items, contents->count * sizeof(ContentsItem));
        text_add_bytes(&file, contents->texts.data, contents->texts.length);
    }
    text_add_bytes(&file, &(uint64_t){checksum_of(archive, file.data, file.length)}, sizeof(uint64_t));
    char *path = path_of(archive);
    if (disk_cache_make_folder(FOLDER) != STATUS_OK || file_write(path, file.data, file.length) != STATUS_OK)
        disk_cache_complain();
    free(path);
    text_free(&file);
}
