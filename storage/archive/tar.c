/* Tar files, by libarchive. In the C locale it leaves the bytes of a name as they are, as tar does. */
#include <archive.h>
#include <archive_entry.h>
#include <string.h>
#include <sys/param.h>

#include "base/path.h"
#include "storage/archive/formats.h"

enum { BLOCK_BYTES = 512, MOST_NOTE_BYTES = 32 << 10, MOST_TEXT_BYTES = 256 << 20 };

static la_ssize_t on_read(struct archive *tar, void *context, const void **piece)
{
    (void)tar;
    ArchiveWindow *window = context;
    const uint8_t *data = NULL;
    size_t bytes = window_at(window, window->position, &data);
    window->position += bytes;
    *piece = data;
    return (la_ssize_t)bytes;
}

static la_int64_t on_skip(struct archive *tar, void *context, la_int64_t wanted)
{
    (void)tar;
    ArchiveWindow *window = context;
    uint64_t bytes = MIN((uint64_t)wanted, window->archive->bytes - window->position);
    window->position += bytes;
    return (la_int64_t)bytes;
}

/* A shard's labels are all read when it is listed, which must not take a request for each. */
static bool read_note(struct archive *tar, const char *name, uint64_t bytes, char note[MOST_NOTE_BYTES])
{
    const char *extension = path_extension(name);
    bool is_label = strcasecmp(extension, ".cls") == 0 || strcasecmp(extension, ".json") == 0;
    if (!is_label || bytes >= MOST_NOTE_BYTES || archive_read_data(tar, note, bytes) != (la_ssize_t)bytes)
        return false;
    note[bytes] = '\0';
    return strlen(note) == bytes;
}

static void add_file(struct archive *tar, struct archive_entry *entry, uint64_t tar_bytes, Contents *contents)
{
    const char *name = archive_entry_pathname(entry);
    ByteRange range =
        range_plain((uint64_t)archive_filter_bytes(tar, 0), (uint64_t)archive_entry_size(entry));
    if (archive_entry_sparse_count(entry) > 0)
        range = (ByteRange){.packing = PACKING_SPARSE};
    else if (range.offset > tar_bytes || range.bytes > tar_bytes - range.offset)
        range = (ByteRange){.packing = PACKING_CUT};
    char note[MOST_NOTE_BYTES];
    bool is_noted = range.packing == PACKING_NONE && contents->texts.length < MOST_TEXT_BYTES &&
                    read_note(tar, name, range.bytes, note);
    contents_add(contents, name, range, is_noted ? note : NULL);
}

static void add_entry(struct archive *tar, struct archive_entry *entry, uint64_t tar_bytes,
                      Contents *contents)
{
    const char *name = archive_entry_pathname(entry);
    if (!name)
        contents->strays++;
    else if (archive_entry_hardlink(entry))
        contents_add_link(contents, name, archive_entry_hardlink(entry), true);
    else if (archive_entry_symlink(entry))
        contents_add_link(contents, name, archive_entry_symlink(entry), false);
    else if (archive_entry_filetype(entry) == AE_IFREG)
        add_file(tar, entry, tar_bytes, contents);
    else if (archive_entry_filetype(entry) == AE_IFDIR && !path_name(name)[0])
        contents_add(contents, name, range_plain(0, 0), NULL);
}

/* After a damaged header it looks for the next sound one. */
static void add_entries(struct archive *tar, uint64_t tar_bytes, Contents *contents)
{
    struct archive_entry *entry = NULL;
    int result = ARCHIVE_OK;
    while ((result = archive_read_next_header(tar, &entry)) != ARCHIVE_EOF && result != ARCHIVE_FATAL) {
        if (result == ARCHIVE_OK || result == ARCHIVE_WARN)
            add_entry(tar, entry, tar_bytes, contents);
        else
            contents->is_damaged = true;
    }
    /* A cut between two members shows only in the lack of the empty block that ends an archive. */
    contents->is_damaged |=
        result == ARCHIVE_FATAL || (uint64_t)archive_read_header_position(tar) + BLOCK_BYTES > tar_bytes;
}

Status tar_list(ArchiveWindow *window, Contents *contents)
{
    if (window->archive->bytes < BLOCK_BYTES) {
        contents->is_damaged = true;
        return STATUS_OK;
    }
    struct archive *tar = archive_read_new();
    if (!tar)
        return FAIL(STATUS_FAILED, "there is no memory to list it");
    archive_read_support_format_tar(tar);
    window->position = 0;
    bool is_tar = archive_read_open2(tar, window, NULL, on_read, on_skip, NULL) == ARCHIVE_OK;
    if (is_tar)
        add_entries(tar, window->archive->bytes, contents);
    archive_read_free(tar);
    return is_tar ? STATUS_OK : FAIL(STATUS_BAD_INPUT, "it is not a tar file; make or download it again");
}
