/* Archives on this machine. Each is opened once for all threads, as far as `ulimit -n` allows, so that
 * reading a member takes one call where a loose file takes three. */
#ifndef STORAGE_LOCAL_H
#define STORAGE_LOCAL_H

#include "storage/address.h"

Status local_describe(const char *path, char version[VERSION_BYTES], uint64_t *bytes);

typedef struct {
    int descriptor;
    bool is_kept; /* otherwise the caller closes it */
} LocalFile;

Status local_open(const Container *container, LocalFile *file);

/* After a read, since a change may come at any time before its end: fails if the archive has changed. One
 * that has only been cut short keeps the members that are left, and the others are STATUS_DAMAGED. */
Status local_judge_read(const Container *container, int descriptor, bool is_complete);

/* As container_read. */
Status local_read(const Container *container, uint64_t offset, uint64_t bytes, uint8_t **data);

/* Closes them all. No read may be under way. */
void local_close_all(void);

#endif
