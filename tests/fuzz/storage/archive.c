/* A zip or tar file, and a stored table of one. No name may lead outside, and no range beyond the file. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/path.h"
#include "storage/archive/archives.h"
#include "storage/archive/stored.h"
#include "storage/local.h"
#include "tests/fuzz/fuzz.h"

enum { MOST_MEMBER_BYTES = 1 << 20, MOST_MEMBERS_READ = 64 };

void fuzz_begin(void)
{
    fuzz_seed_file(SAMPLES "/fuzz/storage/links.zip");
    fuzz_seed_file(SAMPLES "/fuzz/storage/links.tar");
    FolderListing tables;
    REQUIRE(folder_list(SAMPLES "/formats/cache-1/contents-1", &tables) == STATUS_OK);
    char *path = path_join(SAMPLES "/formats/cache-1/contents-1", tables.names[0]);
    fuzz_seed_file(path);
    free(path);
    folder_listing_free(&tables);
}

static void read_members(const Container *archive, const Contents *contents)
{
    FolderListing top = {0};
    contents_list(contents, "", &top);
    folder_listing_free(&top);
    for (size_t i = 0; i < contents->count && i < MOST_MEMBERS_READ; i++) {
        const ContentsItem *item = &contents->items[i];
        REQUIRE(item->range.offset + item->range.bytes <= archive->bytes);
        REQUIRE(!item->note || strlen(contents_note(contents, item)) == item->range.unpacked_bytes);
        uint8_t *data = NULL;
        Status status = address_read(&(Address){*archive, item->range}, MOST_MEMBER_BYTES, &data);
        REQUIRE(status == STATUS_OK || status == STATUS_DAMAGED);
        free(data);
    }
}

static void check_names(const Contents *contents)
{
    for (size_t i = 0; i < contents->count; i++) {
        const char *name = contents_name(contents, &contents->items[i]);
        char *padded = string_format("/%s/", name);
        REQUIRE(name[0] && name[0] != '/' && !strstr(name, "//") && !strstr(padded, "/../"));
        REQUIRE(contents_find(contents, name) == &contents->items[i]);
        free(padded);
    }
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    char version[VERSION_BYTES];
    bool is_zip = bytes > 0 && data[0] == 'P';
    Container archive = {fuzz_file(is_zip ? "data.zip" : "data.tar", data, bytes), version, 0};
    REQUIRE(local_describe(archive.path, version, &archive.bytes) == STATUS_OK);
    Contents contents;
    Status status = archives_list(&archive, &contents);
    REQUIRE(status == STATUS_OK || (status == STATUS_BAD_INPUT && strstr(error_message(), archive.path)));
    if (status == STATUS_OK) {
        check_names(&contents);
        read_members(&archive, &contents);
    }
    contents_free(&contents);
    if (stored_parse(&archive, (const char *)data, bytes, &contents))
        read_members(&archive, &contents);
    contents_free(&contents);
}
