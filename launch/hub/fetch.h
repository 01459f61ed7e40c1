/* What the parts of one fetch share: the file that is wanted, and how the hub is asked for it. */
#ifndef LAUNCH_HUB_FETCH_H
#define LAUNCH_HUB_FETCH_H

#include "launch/hub/cache.h"
#include "launch/hub/environment.h"
#include "launch/hub/http.h"

#define CACHE_REMEDY "make room there, or name another folder in HF_HUB_CACHE"

typedef struct {
    const char *given; /* the hf:// name */
    HubName name;
    HubEnvironment environment;
    HubCache cache;
    bool (*interrupted)(void);

    /* What the hub says of the file. */
    Hash commit;
    Hash etag; /* its SHA-256, or if it is small git's SHA-1 */
    uint64_t bytes;
} Fetch;

/* The file's address at a revision, and that of the repository's description. The caller frees them. */
char *fetch_file_url(const Fetch *fetch, const char *revision);
char *fetch_listing_url(const Fetch *fetch);

/* A request for the headers at one of those. */
HttpRequest fetch_request(const Fetch *fetch, const char *url);

Status fetch_sleep(const Fetch *fetch, double seconds);

/* Shows the current error, and waits for as long as the server asks or else longer with each failure. */
Status fetch_back_off(const Fetch *fetch, const Reply *reply, int failures);

#endif
