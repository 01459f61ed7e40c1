/* Reads a range of an object: from the cache on disk, or else from its server and into the cache.
 *
 * An outage, and an object that has changed or gone, become the storage's fault (policy.h). */
#ifndef STORAGE_REMOTE_PULL_H
#define STORAGE_REMOTE_PULL_H

#include "storage/remote/client.h"

typedef struct {
    Container object;
    uint64_t offset;
    uint64_t bytes;
    WebRequest request; /* for the caller's client, if pull_begin finds that one is needed */
} Pull;

/* Gives the bytes, as container_read does, if no request is needed. */
bool pull_begin(Pull *pull, uint8_t **data);

/* Gives them once the request has ended, and frees that. */
Status pull_finish(Pull *pull, uint8_t **data);

/* Both, and the request. */
Status pull_now(const Container *object, uint64_t offset, uint64_t bytes, uint8_t **data);

/* Brings those that are remote into the cache, many at once, for a caller that will read them one by one. */
void pull_ahead(const Address *addresses, size_t count);

#endif
