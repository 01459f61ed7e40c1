/* From a name to a file in the cache: asks the hub what the name stands for, and gets what is lacking. */
#include "launch/hub/hub.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launch/console.h"
#include "launch/hub/download.h"
#include "launch/hub/refusal.h"

enum { MOST_ATTEMPTS = 3 };
static const double LOCK_LOOK_SECONDS = 0.1;

static Status take_description(Fetch *fetch, const Reply *reply)
{
    int64_t bytes = reply->linked_size != REPLY_UNKNOWN ? reply->linked_size : reply->length;
    fetch->commit = reply->commit;
    fetch->etag = reply->linked_etag.digits[0] ? reply->linked_etag : reply->etag;
    fetch->bytes = (uint64_t)bytes;
    if (!fetch->commit.digits[0] || !fetch->etag.digits[0] || bytes == REPLY_UNKNOWN)
        return FAIL(STATUS_FAILED,
                    "the answer has no valid commit, checksum and size, and so is not the hub's; "
                    "check HF_ENDPOINT, and whether a proxy wants you to log in");
    Hash named = hash_parse(fetch->name.revision);
    if (named.digits[0] && strcmp(named.digits, fetch->commit.digits) != 0)
        return FAIL(STATUS_FAILED, "the hub offers the commit %s instead; check HF_ENDPOINT",
                    fetch->commit.digits);
    return STATUS_OK;
}

static Status describe(Fetch *fetch, int attempts, Reply *reply)
{
    char *url = fetch_file_url(fetch, fetch->name.revision);
    HttpRequest request = fetch_request(fetch, url);
    Status status = http_ask(&request, reply);
    for (int failures = 1; status == STATUS_FAILED && reply->transient && failures < attempts; failures++) {
        status = fetch_back_off(fetch, reply, failures);
        if (status == STATUS_OK)
            status = http_ask(&request, reply);
    }
    free(url);
    return status == STATUS_OK ? take_description(fetch, reply) : status;
}

static bool is_whole(const Fetch *fetch, const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && (uint64_t)facts.st_size == fetch->bytes;
}

/* A file system without locks cannot refuse, and is no reason not to fetch. */
static Status await_lock(const Fetch *fetch, int lock)
{
    while (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        console_notice_once("waiting for another process that is fetching the same weights");
        TRY(fetch_sleep(fetch, LOCK_LOOK_SECONDS));
    }
    return STATUS_OK;
}

/* The blob may be there from another commit, or from the process that held the lock. */
static Status add_under_lock(const Fetch *fetch, int lock, const char *blob)
{
    TRY(await_lock(fetch, lock));
    if (!is_whole(fetch, blob))
        TRY(download_blob(fetch, blob));
    return hub_cache_link(&fetch->cache, &fetch->etag, &fetch->commit);
}

static Status add_to_cache(const Fetch *fetch)
{
    int lock = -1;
    if (hub_cache_prepare(&fetch->cache, &fetch->etag, &lock) != STATUS_OK)
        return FAIL(STATUS_FAILED, "%s; name a folder that can be written in HF_HUB_CACHE", error_message());
    char *blob = hub_cache_blob(&fetch->cache, &fetch->etag);
    Status status = add_under_lock(fetch, lock, blob);
    free(blob);
    close(lock);
    return status;
}

/* `*path` is the cached copy or NULL at first, and at last the file to use. */
static Status bring_up_to_date(Fetch *fetch, char **path)
{
    Reply reply;
    Status status = describe(fetch, *path ? 1 : MOST_ATTEMPTS, &reply);
    if (status == STATUS_FAILED && *path) {
        console_notice("using the cached copy of %s, since %s", fetch->given, error_message());
        return STATUS_OK;
    }
    if (status != STATUS_OK)
        return refusal_explain(fetch, &reply, status);

    free(*path);
    *path = hub_cache_snapshot(&fetch->cache, &fetch->commit);
    if (!is_whole(fetch, *path))
        TRY(add_to_cache(fetch));
    /* Last, so that a download which is cut leaves the older copy in use. */
    hub_cache_remember(&fetch->cache, &fetch->commit);
    return STATUS_OK;
}

static Status resolve(Fetch *fetch, char **path)
{
    const HubEnvironment *environment = &fetch->environment;
    TRY(hub_name_parse(fetch->given, &fetch->name));
    TRY(environment_read(&fetch->environment));
    fetch->cache = hub_cache_open(environment->cache, &fetch->name);
    *path = hub_cache_find(&fetch->cache);
    bool cannot_change = hash_parse(fetch->name.revision).digits[0];
    if (*path && (cannot_change || environment->offline))
        return STATUS_OK;
    if (environment->offline)
        return FAIL(
            STATUS_BAD_INPUT,
            "it is not in %s, and %s forbids the network; unset that, or copy the cache from a machine "
            "where `launch check` has filled it",
            environment->cache, environment->offline);
    return bring_up_to_date(fetch, path);
}

Status hub_fetch(const char *name, bool (*interrupted)(void), char **path)
{
    Fetch fetch = {.given = name, .interrupted = interrupted};
    *path = NULL;
    Status status = resolve(&fetch, path);
    hub_cache_close(&fetch.cache);
    environment_free(&fetch.environment);
    if (status == STATUS_OK)
        return STATUS_OK;
    free(*path);
    *path = NULL;
    return FAIL(status, "cannot fetch %s: %s", name, error_message());
}
