/* A file that grows by durable batches. */
#ifndef LOGGER_APPENDER_H
#define LOGGER_APPENDER_H

#include "base/text.h"

/* Zero it to begin. Add to `pending` at any time. */
typedef struct {
    char *path; /* NULL while no file is open */
    int descriptor;
    uint64_t durable; /* bytes of the file */
    Text pending;
} Appender;

/* Opens the file at its end, creating it if need be. What is pending stays so. */
Status appender_open(Appender *file, const char *path);

/* Makes what is pending durable. After a failure it may be called again: the same bytes go to the same place,
 * so neither the disk nor a reader that has seen some of them gets any twice. */
Status appender_commit(Appender *file);

/* Durably cuts the file to its first `bytes`. */
Status appender_cut(Appender *file, uint64_t bytes);

/* Drops what is pending. */
void appender_close(Appender *file);

#endif
