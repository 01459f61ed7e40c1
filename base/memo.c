/* Entries as symbolic links, each named by the hash of its key. */
#include "base/memo.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#define SEPARATOR " = "

static char *entry_path(const char *folder, const char *key)
{
    return string_format("%s/%016" PRIx64, folder, XXH3_64bits(key, strlen(key)));
}

/* Returns 0 if there is an entry afterwards, and otherwise an errno value. */
static int add_entry(const char *folder, const char *key, const char *value)
{
    char *path = entry_path(folder, key);
    char *entry = string_format("%s" SEPARATOR "%s", key, value);
    int failure = symlink(entry, path) == 0 || errno == EEXIST ? 0 : errno;
    free(entry);
    free(path);
    return failure;
}

Status memo_create(const char *folder)
{
    TRY(folder_make(folder));
    int failure = access(folder, W_OK) == 0 ? add_entry(folder, "version", "1") : errno;
    return failure ? FAIL_ERRNO(failure, "cannot write in %s", folder) : STATUS_OK;
}

char *memo_get(const char *folder, const char *key)
{
    if (!folder)
        return NULL;
    char entry[PATH_MAX] = "";
    char *path = entry_path(folder, key);
    const char *rest = readlink(path, entry, sizeof entry - 1) > 0 ? text_after(entry, key) : NULL;
    const char *value = rest ? text_after(rest, SEPARATOR) : NULL;
    free(path);
    return value ? string_copy(value) : NULL;
}

void memo_put(const char *folder, const char *key, const char *value)
{
    if (folder)
        add_entry(folder, key, value);
}
