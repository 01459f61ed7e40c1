/* The cache's paths, links and references. */
#include "launch/hub/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"

enum { REFERENCE_BYTES = 256 };

HubCache hub_cache_open(const char *root, const HubName *name)
{
    const char *repository = name->repository;
    char *folder =
        string_format("models--%.*s--%s", (int)strcspn(repository, "/"), repository, path_name(repository));
    HubCache cache = {name, path_join(root, folder), string_format("%s/.locks/%s", root, folder)};
    free(folder);
    return cache;
}

void hub_cache_close(HubCache *cache)
{
    free(cache->folder);
    free(cache->locks);
}

char *hub_cache_blob(const HubCache *cache, const Hash *etag)
{
    return string_format("%s/blobs/%s", cache->folder, etag->digits);
}

char *hub_cache_snapshot(const HubCache *cache, const Hash *commit)
{
    return string_format("%s/snapshots/%s/%s", cache->folder, commit->digits, cache->name->file);
}

static char *reference_path(const HubCache *cache)
{
    return string_format("%s/refs/%s", cache->folder, cache->name->revision);
}

/* A commit stands for itself. */
static Hash known_commit(const HubCache *cache)
{
    Hash commit = hash_parse(cache->name->revision);
    char *path = reference_path(cache);
    char *text = NULL;
    if (!commit.digits[0] && file_read(path, REFERENCE_BYTES, &text, NULL) == STATUS_OK)
        commit = hash_parse(text);
    free(text);
    free(path);
    return commit;
}

char *hub_cache_find(const HubCache *cache)
{
    Hash commit = known_commit(cache);
    char *path = hub_cache_snapshot(cache, &commit);
    if (commit.digits[0] && file_exists(path))
        return path;
    free(path);
    return NULL;
}

static Status make_parent(const char *path)
{
    char *folder = path_folder(path);
    Status status = folder_make(folder);
    free(folder);
    return status;
}

static Status open_lock(const char *path, int *lock)
{
    TRY(make_parent(path));
    *lock = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    return *lock >= 0 ? STATUS_OK : FAIL_ERRNO(errno, "cannot write %s", path);
}

Status hub_cache_prepare(const HubCache *cache, const Hash *etag, int *lock)
{
    char *blob = hub_cache_blob(cache, etag);
    char *path = string_format("%s/%s.lock", cache->locks, etag->digits);
    Status status = make_parent(blob);
    if (status == STATUS_OK)
        status = open_lock(path, lock);
    free(path);
    free(blob);
    return status;
}

/* Relative, so that the cache can be moved. */
static char *link_target(const HubCache *cache, const Hash *etag)
{
    Text target = {0};
    for (const char *at = cache->name->file; (at = strchr(at, '/')); at++)
        text_add(&target, "../");
    text_add(&target, "../../blobs/%s", etag->digits);
    return text_take(&target);
}

/* A file system without symbolic links gets a second name or a copy. */
static Status place_link(const char *blob, const char *target, const char *path)
{
    if (file_is_same(path, blob))
        return STATUS_OK;
    TRY(make_parent(path));
    unlink(path);
    return symlink(target, path) == 0 || file_is_same(path, blob) ? STATUS_OK : file_link(blob, path);
}

Status hub_cache_link(const HubCache *cache, const Hash *etag, const Hash *commit)
{
    char *blob = hub_cache_blob(cache, etag);
    char *target = link_target(cache, etag);
    char *path = hub_cache_snapshot(cache, commit);
    Status status = place_link(blob, target, path);
    free(path);
    free(target);
    free(blob);
    return status;
}

void hub_cache_remember(const HubCache *cache, const Hash *commit)
{
    if (strcmp(known_commit(cache).digits, commit->digits) == 0)
        return;
    char *path = reference_path(cache);
    if (make_parent(path) == STATUS_OK)
        file_write(path, commit->digits, strlen(commit->digits));
    free(path);
}
