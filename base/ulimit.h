/* The limits that `ulimit` sets. Each holds for every process of a run by itself, but for that on processes.
 */
#ifndef BASE_ULIMIT_H
#define BASE_ULIMIT_H

#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

typedef enum {
    ULIMIT_OPEN_FILES,
    ULIMIT_FILE_BYTES,    /* of any one file, and so of a shared segment */
    ULIMIT_ADDRESS_BYTES, /* of all mappings, whether or not they have been touched */
    ULIMIT_PRIVATE_BYTES, /* of those that are not shared */
    ULIMIT_PROCESSES,     /* and threads, of all that the user runs */
} Ulimit;

#define ULIMIT_NONE INT64_MAX

int64_t ulimit_of(Ulimit limit);

/* Such as "`ulimit -v` is 4.1 GB", for a message. */
ShortText ulimit_describe(Ulimit limit);

/* Fails, and names the limit, if it is below what `user` needs. */
Status ulimit_require(Ulimit limit, int64_t needed, const char *user);

/* Fails, and names the limits, unless a few threads can be started now. */
Status ulimit_require_threads(void);

/* Adds those limits to the current error, if that tells of a process or thread that could not be started. */
void ulimit_explain_processes(void);

/* Raises the soft limit on open files to the hard one. It is low only for the sake of select(). */
void ulimit_raise_open_files(void);

#endif
