/* Tells archives apart, and explains those that cannot be read in place. */
#include "storage/archive/archives.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/path.h"
#include "storage/archive/formats.h"
#include "storage/archive/stored.h"

typedef struct {
    const char *endings; /* parted by spaces */
    const char *signature;
    Status (*list)(ArchiveWindow *window, Contents *contents);
    const char *command; /* that turns one that cannot be listed into something that can */
} Format;

static const Format FORMATS[] = {
    {".zip", "PK\3\4", zip_list, NULL},
    {".tar", NULL, tar_list, NULL},
    {".tar.gz .tgz", "\x1f\x8b", NULL, "gzip -dk"},
    {".tar.bz2 .tbz2 .tbz", "BZh", NULL, "bzip2 -dk"},
    {".tar.xz .txz",
     "\xfd"
     "7zXZ",
     NULL, "xz -dk"},
    {".tar.zst .tzst", "\x28\xb5\x2f\xfd", NULL, "zstd -d"},
    {".7z", "7z\xbc\xaf", NULL, "7z x"},
    {".rar", "Rar!", NULL, "unrar x"},
    {".parquet", "PAR1", NULL, NULL},
};

enum { LONGEST_SIGNATURE = 8 };

static const Format *format_named(const char *path)
{
    for (const char *dot = strchr(path_name(path), '.'); dot; dot = strchr(dot + 1, '.'))
        for (size_t i = 0; i < COUNT_OF(FORMATS); i++)
            if (!strchr(dot, ' ') && text_has_words(FORMATS[i].endings, dot, ' '))
                return &FORMATS[i];
    return NULL;
}

bool archives_is_name(const char *path)
{
    return format_named(path) != NULL;
}

static Status refuse(const char *path, const Format *format, const char *command)
{
    if (!format->command)
        return FAIL(
            STATUS_BAD_INPUT,
            "%s is a Parquet table, whose rows cannot be read at random. If it lists addresses, "
            "`img2dataset --input_format parquet --output_format webdataset` fetches them into shards; if it "
            "holds the images, write its rows to shards with webdataset's ShardWriter (see storage.md)",
            path);
    char *word = text_shell_word(path_is_remote(path) ? path_name(path) : path);
    error_set("%s is compressed as a whole, so its files cannot be read at random; %sunpack it with `%s %s`, "
              "and name "
              "what that makes",
              path, path_is_remote(path) ? "download it, " : "", command, word);
    free(word);
    return STATUS_BAD_INPUT;
}

Status archives_check_name(const char *path)
{
    const Format *format = format_named(path);
    return format->list ? STATUS_OK : refuse(path, format, format->command);
}

static const Format *format_signed(ArchiveWindow *window)
{
    const uint8_t *start = NULL;
    if (window_at(window, 0, &start) < LONGEST_SIGNATURE)
        return NULL;
    for (const Format *format = FORMATS; format < FORMATS + COUNT_OF(FORMATS); format++)
        if (format->signature && memcmp(start, format->signature, strlen(format->signature)) == 0)
            return format;
    return NULL;
}

/* The name is believed until that fails, which saves a request for each archive on a server. */
static Status list_through(ArchiveWindow *window, Contents *contents)
{
    const char *path = window->archive->path;
    const Format *named = format_named(path);
    Status status = named->list(window, contents);
    if (status != STATUS_OK && window->status == STATUS_OK) {
        const Format *real = format_signed(window);
        if (real && !real->list)
            return refuse(path, real, "bsdtar -xf");
        if (real && real != named)
            status = real->list(window, contents);
    }
    TRY(window_status(window));
    if (status == STATUS_OK)
        status = contents_finish(contents);
    return status == STATUS_OK ? status : FAIL(status, "%s: %s", path, error_message());
}

Status archives_list(const Container *archive, Contents *contents)
{
    *contents = (Contents){0};
    TRY(archives_check_name(archive->path));
    bool is_stored = path_is_remote(archive->path) && archive->version[0];
    if (is_stored && stored_load(archive, contents))
        return STATUS_OK;
    ArchiveWindow window = {.archive = archive};
    Status status = list_through(&window, contents);
    window_close(&window);
    if (status == STATUS_OK && is_stored)
        stored_save(archive, contents);
    return status;
}
