/* One repository in the hub's cache, laid out as huggingface_hub does it:
 *
 *     models--OWNER--NAME/blobs/ETAG                 a file's bytes; ETAG.incomplete while they come
 *     models--OWNER--NAME/snapshots/COMMIT/FILE      a link to them
 *     models--OWNER--NAME/refs/REVISION              the commit that a branch or tag was last seen at
 *     .locks/models--OWNER--NAME/ETAG.lock           locked by whoever writes that blob
 *
 * Every path is made of a HubName and Hashes, and so lies within the cache. The caller frees each. */
#ifndef LAUNCH_HUB_CACHE_H
#define LAUNCH_HUB_CACHE_H

#include "base/hub_name.h"
#include "launch/hub/reply.h"

typedef struct {
    const HubName *name;
    char *folder;
    char *locks;
} HubCache;

HubCache hub_cache_open(const char *root, const HubName *name);
void hub_cache_close(HubCache *cache);

char *hub_cache_blob(const HubCache *cache, const Hash *etag);
char *hub_cache_snapshot(const HubCache *cache, const Hash *commit);

/* The named file as it was last seen, or NULL if the cache lacks it. */
char *hub_cache_find(const HubCache *cache);

/* Makes room for a blob and opens its lock, for flock. */
Status hub_cache_prepare(const HubCache *cache, const Hash *etag, int *lock);

/* Makes the blob the named file of a commit. */
Status hub_cache_link(const HubCache *cache, const Hash *etag, const Hash *commit);

/* Records what the named revision stands for, if the cache may be written. */
void hub_cache_remember(const HubCache *cache, const Hash *commit);

#endif
