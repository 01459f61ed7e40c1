/* Takes an hf:// name apart, by the rules of the hub's own clients. */
#include "base/hub_name.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"

#define FORM "write hf://OWNER/NAME, or in full hf://OWNER/NAME@REVISION/FILE"
#define WORD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"
#define PULL_REQUEST "refs/pr/"
#define ESCAPED_SLASH "%2F"

bool hub_is_named(const char *text)
{
    return text_after(text, HUB_SCHEME) != NULL;
}

/* Moves the next `length` bytes of `*rest` into `part`. */
static Status take(const char **rest, size_t length, char part[HUB_PART_BYTES])
{
    if (length >= HUB_PART_BYTES)
        return FAIL(STATUS_BAD_INPUT, "a part of the name is longer than %d bytes", HUB_PART_BYTES - 1);
    memcpy(part, *rest, length);
    part[length] = '\0';
    *rest += length;
    return STATUS_OK;
}

static bool stays_within(const char *path)
{
    for (;; path++) {
        size_t length = strcspn(path, "/");
        if (strspn(path, ".") == length)
            return false;
        path += length;
        if (!*path)
            return true;
    }
}

/* The cache writes the slash as "--", so with that in a name two repositories could share a folder. */
static Status take_repository(const char **rest, char *repository)
{
    size_t length = strspn(*rest, WORD_CHARACTERS);
    if ((*rest)[length] == '/')
        length += 1 + strspn(*rest + length + 1, WORD_CHARACTERS);
    TRY(take(rest, length, repository));
    bool ends_well = strchr("@/", **rest) != NULL;
    if (!ends_well || !strchr(repository, '/') || !stays_within(repository) || strstr(repository, "--"))
        return FAIL(STATUS_BAD_INPUT, "that names no repository; " FORM);
    return STATUS_OK;
}

/* A slash ends the revision, unless it is a pull request's or is escaped. */
static Status take_revision(const char **rest, char *revision)
{
    size_t prefix = text_after(*rest, PULL_REQUEST) ? strlen(PULL_REQUEST) : 0;
    TRY(take(rest, prefix + strcspn(*rest + prefix, "/"), revision));
    for (char *at = revision; (at = strcasestr(at, ESCAPED_SLASH));) {
        const char *after = at + strlen(ESCAPED_SLASH);
        *at++ = '/';
        memmove(at, after, strlen(after) + 1);
    }
    return stays_within(revision) ? STATUS_OK : FAIL(STATUS_BAD_INPUT, "that names no revision; " FORM);
}

static Status take_file(const char **rest, char *file)
{
    TRY(take(rest, strlen(*rest), file));
    if (!stays_within(file) || strstr(file, HUB_SUFFIX "@"))
        return FAIL(STATUS_BAD_INPUT, "that names no file; " FORM);
    if (strcmp(path_extension(file), HUB_SUFFIX) != 0)
        return FAIL(STATUS_BAD_INPUT,
                    "only a " HUB_SUFFIX " file is fetched, and never a pickle, which can run code; " FORM);
    return STATUS_OK;
}

Status hub_name_parse(const char *text, HubName *name)
{
    *name = (HubName){.revision = "main", .file = "model" HUB_SUFFIX};
    const char *rest = hub_is_named(text) ? text + strlen(HUB_SCHEME) : "";
    TRY(take_repository(&rest, name->repository));
    if (*rest == '@') {
        rest++;
        TRY(take_revision(&rest, name->revision));
    }
    rest += *rest == '/';
    return *rest ? take_file(&rest, name->file) : STATUS_OK;
}
