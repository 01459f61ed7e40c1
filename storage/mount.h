/* Lays archives and servers over the file system, so that the reader of a data layout needs no code for them:
 * through base/file.h, "flowers.zip/train" and "s3://bucket/train" are folders like any other.
 *
 * This is for the one thread that lists the data. What cannot be reported on the way becomes the storage's
 * fault (policy.h), which that thread must ask for before it trusts what it has found. */
#ifndef STORAGE_MOUNT_H
#define STORAGE_MOUNT_H

#include "base/file.h"
#include "storage/address.h"

void mount_begin(void);
void mount_end(void);

/* Makes a folder of any archive that one of these paths names or leads through; several are listed at once.
 * No other archive is looked into, so one that merely lies among the data is a file, as it is to the kernel.
 */
Status mount_enter(const char *path);
Status mount_enter_all(char *const *paths, size_t count);

/* Gives back the memory of the archive at that path. */
void mount_leave(const char *path);

/* Whether the path is within an entered archive or on a server. */
bool mount_covers(const char *path);

/* For a covered path. The address is valid until the next call, and is that of an absent file if need be. */
Address mount_locate(const char *path);

/* `name` is relative to the root, and is the end of `path`. */
typedef Status MountVisit(void *context, const char *path, const char *name);

/* The files under a covered folder: depth first, each folder's entries in byte order. `is_wanted` is asked
 * about the name of each file and folder. */
Status mount_walk(const char *root, bool (*is_wanted)(const char *name), MountVisit *visit, void *context);

/* Saves round trips for a caller that is about to ask for each of these names within the folder. */
void mount_foresee(const char *folder, char *const *names, size_t count);

/* For a message about a path that does not exist: " (what is known of why)", or "". The caller frees it. */
char *mount_explain(const char *path);

#endif
