/* Zip files, by libzip.
 *
 * It does not tell where a member lies. But opening one begins with a seek to its local header, and the
 * seeks are ours to carry out: we note that one and decline it, so that listing reads no member. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <zip.h>

#include "base/memory.h"
#include "storage/archive/formats.h"

#define NOWHERE UINT64_MAX

/* Of a local header with the longest name and extra field. */
enum { MOST_HEADER_BYTES = 30 + 2 * UINT16_MAX, UNIX_MODE_SHIFT = 16 };

typedef struct {
    ArchiveWindow *window;
    zip_t *zip;
    zip_error_t error;
    bool is_locating;
    uint64_t sought;
} ZipScan;

static zip_int64_t on_read(ZipScan *scan, void *into, uint64_t wanted)
{
    ArchiveWindow *window = scan->window;
    const uint8_t *data = NULL;
    size_t bytes = window_at(window, window->position, &data);
    bytes = MIN(bytes, wanted);
    if (bytes > 0)
        memcpy(into, data, bytes);
    window->position += bytes;
    return (zip_int64_t)bytes;
}

static zip_int64_t on_seek(ZipScan *scan, void *arguments, uint64_t bytes)
{
    ArchiveWindow *window = scan->window;
    zip_int64_t offset = zip_source_seek_compute_offset(window->position, window->archive->bytes, arguments,
                                                        bytes, &scan->error);
    if (offset < 0)
        return -1;
    if (scan->is_locating) {
        scan->sought = MIN(scan->sought, (uint64_t)offset);
        zip_error_set(&scan->error, ZIP_ER_SEEK, ESPIPE);
        return -1;
    }
    window->position = (uint64_t)offset;
    return 0;
}

static zip_int64_t on_command(void *context, void *data, zip_uint64_t bytes, zip_source_cmd_t command)
{
    ZipScan *scan = context;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_STAT:
        *(zip_stat_t *)data = (zip_stat_t){.valid = ZIP_STAT_SIZE, .size = scan->window->archive->bytes};
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_READ:
        return on_read(scan, data, bytes);
    case ZIP_SOURCE_SEEK:
        return on_seek(scan, data, bytes);
    case ZIP_SOURCE_TELL:
        return (zip_int64_t)scan->window->position;
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&scan->error, data, bytes);
    default:
        return 0;
    }
}

/* For now the range runs as far as the member could. */
static ByteRange locate(ZipScan *scan, const zip_stat_t *facts)
{
    scan->is_locating = true;
    scan->sought = NOWHERE;
    zip_file_t *member = zip_fopen_index(scan->zip, facts->index, ZIP_FL_COMPRESSED);
    if (member)
        zip_fclose(member);
    scan->is_locating = false;
    uint64_t total = scan->window->archive->bytes;
    if (facts->size == 0)
        return range_plain(0, 0);
    if (scan->sought >= total || facts->comp_size > total - scan->sought)
        return (ByteRange){.packing = PACKING_CUT};
    return (ByteRange){scan->sought, MIN(facts->comp_size + MOST_HEADER_BYTES, total - scan->sought),
                       facts->size, facts->crc,
                       facts->comp_method == ZIP_CM_STORE ? PACKING_ZIP_STORED : PACKING_ZIP_DEFLATED};
}

/* Whether the member is a symbolic link, as `zip -y` stores them. */
static bool read_link(const ZipScan *scan, const zip_stat_t *facts, char target[PATH_MAX])
{
    zip_uint8_t system = 0;
    zip_uint32_t attributes = 0;
    zip_file_get_external_attributes(scan->zip, facts->index, 0, &system, &attributes);
    bool is_link = system == ZIP_OPSYS_UNIX && S_ISLNK(attributes >> UNIX_MODE_SHIFT);
    zip_file_t *member = is_link ? zip_fopen_index(scan->zip, facts->index, 0) : NULL;
    if (!member)
        return false;
    zip_int64_t bytes = zip_fread(member, target, PATH_MAX - 1);
    zip_fclose(member);
    target[MAX(bytes, 0)] = '\0';
    return bytes > 0;
}

static Status add_member(ZipScan *scan, uint64_t number, Contents *contents)
{
    zip_stat_t facts;
    if (zip_stat_index(scan->zip, number, 0, &facts) != 0)
        return FAIL(STATUS_BAD_INPUT, "its directory is damaged; make or download it again");
    if (facts.encryption_method != ZIP_EM_NONE)
        return FAIL(STATUS_BAD_INPUT, "it is encrypted; unpack it with `7z x`, and name the folder");
    if (facts.comp_method != ZIP_CM_STORE && facts.comp_method != ZIP_CM_DEFLATE)
        return FAIL(
            STATUS_BAD_INPUT,
            "\"%s\" is packed by method %d, and only stored and deflated files are read in place; unpack the "
            "archive with `7z x`, and name the folder",
            facts.name, facts.comp_method);
    char *name = string_copy(facts.name);
    for (char *at = name; (at = strchr(at, '\\'));) /* as some tools for Windows write them */
        *at = '/';
    char target[PATH_MAX];
    if (read_link(scan, &facts, target))
        contents_add_link(contents, name, target, false);
    else
        contents_add(contents, name, locate(scan, &facts), NULL);
    free(name);
    return STATUS_OK;
}

static int by_offset(const void *first, const void *second)
{
    uint64_t a = ((const ContentsItem *)first)->range.offset;
    uint64_t b = ((const ContentsItem *)second)->range.offset;
    return (a > b) - (a < b);
}

/* A member ends where the next begins. That also keeps a small archive from unpacking the same bytes many
 * times over. */
static void end_members(Contents *contents)
{
    if (contents->count > 0)
        qsort(contents->items, contents->count, sizeof(ContentsItem), by_offset);
    uint64_t next = NOWHERE;
    for (size_t i = contents->count; i-- > 0;) {
        ByteRange *range = &contents->items[i].range;
        if (range->bytes == 0)
            continue;
        range->bytes = MIN(range->bytes, next - range->offset);
        next = range->offset;
    }
}

Status zip_list(ArchiveWindow *window, Contents *contents)
{
    ZipScan scan = {.window = window};
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *source = zip_source_function_create(on_command, &scan, &error);
    scan.zip = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : NULL;
    Status status = STATUS_OK;
    if (!scan.zip) {
        status = FAIL(STATUS_BAD_INPUT, "it is not a whole zip file (%s); make or download it again",
                      zip_error_strerror(&error));
        zip_source_free(source);
    }
    zip_error_fini(&error);
    TRY(status);
    for (zip_int64_t i = 0; status == STATUS_OK && i < zip_get_num_entries(scan.zip, 0); i++)
        status = add_member(&scan, (uint64_t)i, contents);
    zip_discard(scan.zip);
    end_members(contents);
    return status;
}
