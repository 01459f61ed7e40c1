/* Bringing a file's bytes into the cache. */
#ifndef LAUNCH_HUB_DOWNLOAD_H
#define LAUNCH_HUB_DOWNLOAD_H

#include "launch/hub/fetch.h"

/* Makes the blob that the hub has described, going on from what an earlier download left. The blob appears
 * only once its checksum is right. The caller holds its lock. */
Status download_blob(const Fetch *fetch, const char *blob);

#endif
