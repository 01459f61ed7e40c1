/* Reads whole files: many at once through io_uring, or one at a time with pread. */
#ifndef LOADER_READER_H
#define LOADER_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum {
    READER_DEPTH = 64, /* files that one io_uring has open at once, at most */
    READER_MAX_FILE_BYTES = 1000 * 1000 * 1000,
};

typedef enum { READ_STEP_OPEN, READ_STEP_READ, READ_STEP_CLOSE, READ_STEP_DONE } ReadStep;

typedef struct FileRead {
    int64_t file; /* these two are the caller's own */
    void *owner;
    char *path; /* from malloc */

    int error; /* an errno value, or 0; EFBIG is a file over the limit */
    uint8_t *data;
    size_t bytes;

    /* The reader's. */
    ReadStep step;
    int descriptor;
    size_t expected;
    struct FileRead *next;
} FileRead;

/* Reads with pread, and returns when it is done. */
void reader_read_now(FileRead *read);

/* Frees the path and the data. */
void reader_release(FileRead *read);

/* It belongs to one thread. */
typedef struct Reader Reader;

/* For `depth` files at once. Fails where io_uring is forbidden, absent or too old. */
Status reader_open_uring(int depth, Reader **reader);
Reader *reader_open_pread(void);

/* Every read must have been collected. */
void reader_close(Reader *reader);

/* `read` must stay where it is until it has been collected. */
void reader_start(Reader *reader, FileRead *read);

/* Moves the reads along, and returns one that has ended, in any order. With io_uring it returns NULL after
 * about `seconds` with none, so that the caller can start others. */
FileRead *reader_collect(Reader *reader, double seconds);

#endif
