/* Braces need no listing, and so serve on a web server too. Wildcards are matched a folder at a time. */
#include "storage/pattern.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/path.h"
#include "storage/archive/archives.h"

#define WILDCARDS "*?["

enum { MOST_BRACES = 16 };

/* ---- Braces ---- */

typedef struct {
    size_t most;
    FolderListing *paths;
} Expansion;

static Status expand_from(const Expansion *expansion, const char *pattern, size_t start, int depth);

/* With `word` in place of the braces from `open` to `close`. */
static Status expand_with(const Expansion *expansion, const char *pattern, const char *open,
                          const char *close, char *word, int depth)
{
    char *filled = string_format("%.*s%s%s", (int)(open - pattern), pattern, word, close + 1);
    Status status = expand_from(expansion, filled, (size_t)(open - pattern) + strlen(word), depth + 1);
    free(filled);
    free(word);
    return status;
}

static Status expand_from(const Expansion *expansion, const char *pattern, size_t start, int depth)
{
    if (depth > MOST_BRACES || expansion->paths->count >= expansion->most)
        return FAIL(STATUS_BAD_INPUT, "the braces stand for too many names");
    const char *open = strchr(pattern + start, '{');
    const char *close = open ? open + 1 + strcspn(open + 1, "{}") : NULL;
    if (!close || !*close) {
        folder_listing_add(expansion->paths, string_copy(pattern));
        return STATUS_OK;
    }
    char ends[2][sizeof "999999999"];
    int used = 0;
    if (sscanf(open, "{%9[0-9]..%9[0-9]}%n", ends[0], ends[1], &used) == 2 && used > 0) {
        bool is_padded = (ends[0][0] == '0' && ends[0][1]) || (ends[1][0] == '0' && ends[1][1]);
        int width = is_padded ? (int)MAX(strlen(ends[0]), strlen(ends[1])) : 0;
        long from = strtol(ends[0], NULL, 10);
        long to = strtol(ends[1], NULL, 10);
        for (long i = 0; i <= labs(to - from); i++)
            TRY(expand_with(expansion, pattern, open, close,
                            string_format("%0*ld", width, to < from ? from - i : from + i), depth));
        return STATUS_OK;
    }
    if (*close == '{' || !memchr(open, ',', (size_t)(close - open)))
        return expand_from(expansion, pattern, (size_t)(close - pattern), depth + 1);
    for (const char *word = open; word < close; word += 1 + strcspn(word + 1, ",}"))
        TRY(expand_with(expansion, pattern, open, close,
                        string_format("%.*s", (int)strcspn(word + 1, ",}"), word + 1), depth));
    return STATUS_OK;
}

Status pattern_expand_braces(const char *pattern, size_t most, FolderListing *paths)
{
    return expand_from(&(Expansion){most, paths}, pattern, 0, 0);
}

/* ---- Wildcards ---- */

static bool exists(const char *path)
{
    return file_exists(path) || folder_exists(path);
}

static Status match_from(const char *pattern, size_t start, FolderListing *shards);

/* Of the part of the pattern from `part` to `rest`. */
static Status match_part(const char *pattern, const char *part, const char *rest, FolderListing *shards)
{
    char *literal = string_format("%.*s", (int)(rest - pattern), pattern);
    char *folder = path_folder(literal);
    const char *wanted = path_name(literal);
    FolderListing listing = {0};
    Status status = folder_exists(folder) ? folder_list(folder, &listing) : STATUS_OK;
    for (size_t i = 0; i < listing.count && status == STATUS_OK; i++) {
        const char *name = listing.names[i];
        if (strcmp(wanted, name) != 0 && fnmatch(wanted, name, FNM_PERIOD) != 0)
            continue;
        char *path = string_format("%.*s%s%s", (int)(part - pattern), pattern, name, rest);
        size_t matched = (size_t)(part - pattern) + strlen(name);
        if (strpbrk(rest, WILDCARDS) || (archives_is_name(path) && exists(path)))
            status = match_from(path, matched, shards);
        free(path);
    }
    folder_listing_free(&listing);
    free(folder);
    free(literal);
    return status;
}

static Status match_from(const char *pattern, size_t start, FolderListing *shards)
{
    const char *part = strpbrk(pattern + start, WILDCARDS);
    if (!part) {
        folder_listing_add(shards, string_copy(pattern));
        return shards->count <= PATTERN_MOST_SHARDS ? STATUS_OK
                                                    : FAIL(STATUS_BAD_INPUT, "it matches too many files");
    }
    const char *rest = strchrnul(part, '/');
    while (part > pattern && part[-1] != '/')
        part--;
    return match_part(pattern, part, rest, shards);
}

bool pattern_is_one(const char *path)
{
    return strpbrk(path + path_origin(path), "{" WILDCARDS) && !exists(path);
}

static Status expand_pattern(const char *pattern, FolderListing *shards)
{
    FolderListing plain = {0};
    Status status = pattern_expand_braces(pattern, PATTERN_MOST_SHARDS, &plain);
    for (size_t i = 0; i < plain.count && status == STATUS_OK; i++)
        status = match_from(plain.names[i], path_origin(plain.names[i]), shards);
    folder_listing_free(&plain);
    if (status == STATUS_OK && (shards->count == 0 || !archives_is_name(shards->names[0])))
        return FAIL(STATUS_BAD_INPUT, "%s does not exist, and as a pattern it matches no tar file", pattern);
    return status == STATUS_OK ? status : FAIL(status, "%s: %s", pattern, error_message());
}

/* ---- Folders ---- */

static bool is_tar(const char *name)
{
    return strcasecmp(path_extension(name), ".tar") == 0;
}

/* img2dataset leaves a table and a file of statistics beside each shard. Without any tar file, other archives
 * are added so that they are refused by their name. */
static void list_shards(const char *folder, FolderListing *shards)
{
    FolderListing listing;
    folder_list(folder, &listing);
    bool has_tar = false;
    bool has_archive = false;
    bool has_other_data = false;
    for (size_t i = 0; i < listing.count && !has_other_data; i++) {
        has_other_data = path_is_image(listing.names[i]);
        has_tar |= is_tar(listing.names[i]);
        has_archive = has_archive || archives_is_name(listing.names[i]);
    }
    for (size_t i = 0; i < listing.count && has_archive && !has_other_data; i++) {
        const char *name = listing.names[i];
        char *path = path_join(folder, name);
        bool is_shard =
            has_tar ? is_tar(name) : archives_is_name(name) && archives_check_name(name) != STATUS_OK;
        if (is_shard && name[0] != '.' && file_exists(path))
            folder_listing_add(shards, string_copy(path));
        else
            has_other_data = name[0] != '.' && strcmp(name, "_tmp") != 0 && folder_exists(path);
        free(path);
    }
    if (has_other_data)
        folder_listing_free(shards);
    folder_listing_free(&listing);
}

bool pattern_is_folder(const char *path)
{
    FolderListing shards = {0};
    if (folder_exists(path))
        list_shards(path, &shards);
    bool is_one = shards.count > 0;
    folder_listing_free(&shards);
    return is_one;
}

Status pattern_expand(const char *path, FolderListing *shards)
{
    if (pattern_is_one(path))
        return expand_pattern(path, shards);
    if (folder_exists(path))
        list_shards(path, shards);
    if (shards->count == 0)
        folder_listing_add(shards, string_copy(path));
    return STATUS_OK;
}
