/* What a server's headers say. Only what is well formed is kept, so a hash from here is safe as a file name.
 */
#ifndef LAUNCH_HUB_REPLY_H
#define LAUNCH_HUB_REPLY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64, REPLY_UNKNOWN = -1 };

/* SHA1_DIGITS or SHA256_DIGITS of lower-case hexadecimal; empty if unknown. */
typedef struct {
    char digits[SHA256_DIGITS + 1];
} Hash;

/* An absent number is REPLY_UNKNOWN. */
typedef struct {
    /* Of the last response. */
    long code; /* 0 if none came */
    char error[32];
    Hash etag;
    int64_t length;
    int64_t range_start;
    int64_t retry_seconds;

    /* The hub says these of a large file as it redirects to where the bytes are, so they outlast that. */
    Hash commit;
    Hash linked_etag;
    int64_t linked_size;

    bool from_elsewhere; /* the last response is not from the server that was asked */
    bool transient;      /* the request failed, and might not another time */
} Reply;

/* Empty unless the text is a hash, which may be in quotes as an ETag is. */
Hash hash_parse(const char *text);

void reply_init(Reply *reply);

/* Takes a status line or a header, as it came. */
void reply_take_line(Reply *reply, const char *line, size_t bytes);

#endif
