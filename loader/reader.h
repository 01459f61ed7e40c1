/* Reads whole files, wherever their bytes are. Local ones come many at once through io_uring, or one at a
 * time with pread; remote ones come many at once either way. */
#ifndef LOADER_READER_H
#define LOADER_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "storage/remote/pull.h"

enum {
    READER_DEPTH = 64, /* files that one io_uring has open at once, at most */
    READER_MAX_FILE_BYTES = 1000 * 1000 * 1000,
};

typedef enum { READ_STEP_OPEN, READ_STEP_READ, READ_STEP_CLOSE, READ_STEP_DONE } ReadStep;

typedef struct FileRead {
    int64_t file; /* these two are the caller's own */
    void *owner;
    char *path;      /* from malloc */
    Address address; /* with no container, the file is the one at `path` */

    int error;       /* an errno value, or 0; EFBIG is a file over the limit */
    Status verdict;  /* if there is a complaint */
    char *complaint; /* a bare reason, that says more than `error` can; may be NULL */
    uint8_t *data;
    size_t bytes;

    /* The reader's. */
    ReadStep step;
    int descriptor;
    bool shares_descriptor;
    size_t expected;
    Pull *pull;
    struct FileRead *next;
} FileRead;

/* Reads and unpacks, and returns when it is done. */
void reader_read_now(FileRead *read);

/* Once for a read that has been collected, before its data is used. Inflating is work for a decoder's thread.
 */
void reader_unpack(FileRead *read);

/* Frees the path and the data. */
void reader_release(FileRead *read);

/* It belongs to one thread. */
typedef struct Reader Reader;

/* For `depth` files at once. Fails where io_uring is forbidden, absent or too old. */
Status reader_open_uring(int depth, Reader **reader);
Reader *reader_open_pread(void);

/* Before it is given a remote file: lets it have that many in flight. */
void reader_connect(Reader *reader, int width);

/* Every read must have been collected. */
void reader_close(Reader *reader);

/* `read` must stay where it is until it has been collected. */
void reader_start(Reader *reader, FileRead *read);

/* Moves the reads along, and returns one that has ended, in any order. Unless it is in a pread, it returns
 * NULL after about `seconds` with none, so that the caller can start others. */
FileRead *reader_collect(Reader *reader, double seconds);

#endif
