/* What has come from servers, on a local disk. Any number of threads and processes share it.
 *
 * An object has one sparse file of blocks, each with a checksum. So there is no table of what is present to
 * keep in step: a hole, a torn write and a damaged block all fail their checksum, and are fetched again. */
#ifndef STORAGE_REMOTE_DISK_CACHE_H
#define STORAGE_REMOTE_DISK_CACHE_H

#include "storage/address.h"

/* As container_read, if all of that is there. */
bool disk_cache_read(const Container *object, uint64_t offset, uint64_t bytes, uint8_t **data);

/* Whether more of the object would be kept, as far as is known. */
bool disk_cache_takes(const Container *object);

/* The whole blocks that hold a range. */
ByteRange disk_cache_blocks(const Container *object, uint64_t offset, uint64_t bytes);

/* Keeps such blocks, if there is room. */
void disk_cache_write(const Container *object, ByteRange blocks, const uint8_t *data);

/* ---- For other files that are kept there ---- */

/* Of the object's file in one of the cache's folders. The caller frees it. */
char *disk_cache_path(const char *folder, const Container *object);
Status disk_cache_make_folder(const char *folder);

/* A hash of the object's name, version and size. */
uint64_t disk_cache_seed(const Container *object);

/* Tells the user, once, that the current error keeps the cache from growing. */
void disk_cache_complain(void);

#endif
