/* Every covered path is a name in some table of contents: an archive's, or a server's. */
#include "storage/mount.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/path.h"
#include "storage/entered.h"
#include "storage/policy.h"
#include "storage/remote/disk_cache.h"
#include "storage/remote/objects.h"
#include "storage/remote/pull.h"

enum { READS_BEFORE_AHEAD = 32, READ_AHEAD_FILES = 256, READ_AHEAD_BYTES = 1 << 20, EXPLAINING_NAMES = 8 };

typedef struct {
    char path[PATH_MAX];    /* as path_absolute gives it */
    const Archive *archive; /* NULL: it is on a server, or not covered */
    Listed listed;          /* within the archive; for a server it is filled when need be */
} Spot;

static bool is_tidy(const char *path)
{
    const char *rest = path + path_origin(path);
    return rest[0] == '/' && !strstr(rest, "//") && !strstr(rest, "/./") && !strstr(rest, "/../") &&
           !strchr("./", strchr(rest, '\0')[-1]);
}

/* Says whether the path is covered. */
static bool find_spot(const char *path, Spot *spot)
{
    char *tidied = is_tidy(path) ? NULL : path_absolute(path, NULL);
    path = tidied ? tidied : path;
    size_t length = MIN(strlen(path), sizeof spot->path - 1);
    *(char *)mempcpy(spot->path, path, length) = '\0';
    free(tidied);
    spot->archive = entered_find(spot->path, &spot->listed.name);
    spot->listed.contents = spot->archive ? &spot->archive->contents : NULL;
    return spot->archive || path_is_remote(spot->path);
}

bool mount_covers(const char *path)
{
    Spot spot;
    return path_is_remote(path) || (entered_any() && find_spot(path, &spot));
}

/* NULL if there is no file there. */
static const ContentsItem *find_file(Spot *spot)
{
    if (!spot->archive)
        spot->listed = objects_find(spot->path);
    return contents_find(spot->listed.contents, spot->listed.name);
}

static Address address_of(const Spot *spot, const ContentsItem *item, const char *path)
{
    if (spot->archive)
        return (Address){spot->archive->container, item->range};
    return (Address){{path, contents_note(spot->listed.contents, item), item->range.bytes}, item->range};
}

Address mount_locate(const char *path)
{
    static Spot spot;
    find_spot(path, &spot);
    const ContentsItem *item = find_file(&spot);
    return item ? address_of(&spot, item, spot.path) : (Address){{"", "", 0}, {.packing = PACKING_ABSENT}};
}

/* ---- The overlay ---- */

static bool is_file(const char *path)
{
    Spot spot;
    find_spot(path, &spot);
    return find_file(&spot) != NULL;
}

static bool is_folder(const char *path)
{
    Spot spot;
    find_spot(path, &spot);
    return spot.archive ? contents_has_folder(spot.listed.contents, spot.listed.name)
                        : objects_is_folder(spot.path);
}

static Status refuse_absent(const char *verb, const char *path)
{
    TRY(storage_fault());
    char *explanation = mount_explain(path);
    error_set("cannot %s %s: it does not exist%s", verb, path, explanation);
    free(explanation);
    return STATUS_BAD_INPUT;
}

/* Annotations are read one after the other, and each would wait for a round trip. So once many small files
 * have been asked for, those of the same kind that follow are fetched along with each, as the kernel reads
 * ahead in a file. */
static void read_ahead(const Spot *spot, const ContentsItem *item)
{
    const Contents *contents = spot->listed.contents;
    const char *extension = path_extension(spot->path);
    int folder_length = (int)(spot->listed.name - spot->path);
    Address addresses[READ_AHEAD_FILES];
    FolderListing paths = {0};
    for (; item < contents->items + contents->count && paths.count < READ_AHEAD_FILES; item++) {
        const char *name = contents_name(contents, item);
        if (item->range.bytes > READ_AHEAD_BYTES || strcmp(path_extension(name), extension) != 0)
            continue;
        char *path = string_format("%.*s%s", folder_length, spot->path, name);
        addresses[paths.count] = address_of(spot, item, path);
        folder_listing_add(&paths, path);
    }
    pull_ahead(addresses, paths.count);
    folder_listing_free(&paths);
}

static Status read_item(const Spot *spot, const ContentsItem *item, size_t limit, uint8_t **data)
{
    Address address = address_of(spot, item, spot->path);
    const ByteRange *range = &address.range;
    TRY(range_check(range, limit));
    if (spot->archive && item->note) {
        *data = (uint8_t *)string_copy(contents_note(spot->listed.contents, item));
        return STATUS_OK;
    }
    if (path_is_remote(spot->path) && range->bytes > 0 && range->bytes <= READ_AHEAD_BYTES) {
        if (disk_cache_read(&address.container, range->offset, range->bytes, data))
            return range_unpack(range, data);
        static int64_t reads;
        if (++reads > READS_BEFORE_AHEAD)
            read_ahead(spot, item);
    }
    return address_read(&address, limit, data);
}

static Status read_file(const char *path, size_t limit, char **data, size_t *bytes)
{
    Spot spot;
    find_spot(path, &spot);
    const ContentsItem *item = find_file(&spot);
    *data = NULL;
    if (!item)
        return refuse_absent("read", path);
    uint8_t *contents = NULL;
    Status status = read_item(&spot, item, limit, &contents);
    if (status != STATUS_OK) {
        free(contents);
        return status == STATUS_DAMAGED ? FAIL(STATUS_BAD_INPUT, "cannot read %s: %s", path, error_message())
                                        : status;
    }
    *data = (char *)contents;
    *bytes = item->range.unpacked_bytes;
    return STATUS_OK;
}

static Status find_folder(const char *path, bool deep, Spot *spot)
{
    find_spot(path, spot);
    if (!spot->archive)
        TRY(objects_list(spot->path, deep, &spot->listed));
    assert(spot->listed.contents);
    bool is_there = contents_has_folder(spot->listed.contents, spot->listed.name);
    return is_there ? STATUS_OK : refuse_absent("list", path);
}

static Status list_folder(const char *path, FolderListing *listing)
{
    Spot spot;
    TRY(find_folder(path, false, &spot));
    contents_list(spot.listed.contents, spot.listed.name, listing);
    return STATUS_OK;
}

void mount_begin(void)
{
    static const FileOverlay overlay = {mount_covers, is_file, is_folder, read_file, list_folder};
    file_set_overlay(&overlay);
}

void mount_end(void)
{
    file_set_overlay(NULL);
    entered_remove_all();
    objects_forget();
}

/* ---- Beyond the overlay ---- */

/* Where the first archive on the way ends, or 0. */
static size_t find_archive(char *path)
{
    for (char *end = path + path_origin(path); *end;) {
        end += 1 + strcspn(end + 1, "/");
        char next = *end;
        *end = '\0';
        bool is_archive = archives_is_name(path) && file_exists(path);
        *end = next;
        if (is_archive)
            return (size_t)(end - path);
    }
    return 0;
}

static Status add_archive(const char *path)
{
    TRY(path_check_remote(path));
    Spot spot;
    find_spot(path, &spot);
    size_t length = find_archive(spot.path);
    TRY(storage_fault());
    if (length == 0)
        return STATUS_OK;
    spot.path[length] = '\0';
    TRY(archives_check_name(spot.path));
    if (spot.archive && length > strlen(spot.archive->container.path))
        return FAIL(STATUS_BAD_INPUT, "%s is an archive within another; unpack the outer one", spot.path);
    if (!path_is_remote(spot.path))
        return entered_add_local(spot.path);
    Address object = mount_locate(spot.path);
    entered_add(&object.container);
    return STATUS_OK;
}

Status mount_enter_all(char *const *paths, size_t count)
{
    mount_foresee("", paths, count);
    Status status = STATUS_OK;
    for (size_t i = 0; i < count && status == STATUS_OK; i++)
        status = add_archive(paths[i]);
    return status == STATUS_OK ? entered_list_new() : status;
}

Status mount_enter(const char *path)
{
    TRY(add_archive(path));
    TRY(entered_list_new());
    return add_archive(path); /* to refuse one within it */
}

void mount_leave(const char *path)
{
    Spot spot;
    if (find_spot(path, &spot) && spot.archive)
        entered_remove(spot.archive);
}

static bool is_all_wanted(char *name, bool (*is_wanted)(const char *name))
{
    for (char *slash = NULL; (slash = strchr(name, '/')); name = slash + 1) {
        *slash = '\0';
        bool is_passed = is_wanted(name);
        *slash = '/';
        if (!is_passed)
            return false;
    }
    return name[0] && is_wanted(name);
}

Status mount_walk(const char *root, bool (*is_wanted)(const char *name), MountVisit *visit, void *context)
{
    Spot spot;
    TRY(find_folder(root, true, &spot));
    const Contents *contents = spot.listed.contents;
    size_t skipped = spot.listed.name[0] ? strlen(spot.listed.name) + 1 : 0;
    Text path = {0};
    text_add(&path, "%s%s", root, path_name(root)[0] ? "/" : "");
    size_t start = path.length;
    Status status = STATUS_OK;
    size_t at = 0;
    for (size_t end = contents_within(contents, spot.listed.name, &at); at < end && status == STATUS_OK;
         at++) {
        const char *name = contents_name(contents, &contents->items[at]) + skipped;
        text_truncate(&path, start);
        text_add_bytes(&path, name, strlen(name));
        if (is_all_wanted(path.data + start, is_wanted))
            status = visit(context, path.data, path.data + start);
    }
    text_free(&path);
    return status;
}

void mount_foresee(const char *folder, char *const *names, size_t count)
{
    FolderListing remote = {0};
    for (size_t i = 0; i < count && path_is_remote(folder[0] ? folder : names[i]); i++) {
        char *path = path_join(folder, names[i]);
        Spot spot;
        if (find_spot(path, &spot) && !spot.archive && path_check_remote(spot.path) == STATUS_OK)
            folder_listing_add(&remote, string_copy(spot.path));
        free(path);
    }
    objects_foresee(remote.names, remote.count);
    folder_listing_free(&remote);
}

char *mount_explain(const char *path)
{
    Spot spot;
    if (!find_spot(path, &spot) || !spot.archive) {
        const char *refusal = path_is_remote(path) ? objects_refusal(spot.path) : NULL;
        return refusal ? string_format(" (%s)", refusal) : string_copy("");
    }
    FolderListing top = {0};
    contents_list(spot.listed.contents, "", &top);
    Text text = {0};
    text_add(&text, " (the archive holds %s", top.count ? "" : "nothing");
    for (size_t i = 0; i < top.count && i <= EXPLAINING_NAMES; i++)
        text_add(&text, "%s%s", i ? ", " : "", i < EXPLAINING_NAMES ? top.names[i] : "...");
    text_add(&text, ")");
    folder_listing_free(&top);
    return text_take(&text);
}
