/* What a server has said to one request: the few headers that matter, and S3's XML. */
#ifndef STORAGE_REMOTE_ANSWER_H
#define STORAGE_REMOTE_ANSWER_H

#include "storage/address.h"

enum { ANSWER_WORD_BYTES = 48, ANSWER_UNKNOWN = -1 };

/* All texts are printable, and empty if they were not given. */
typedef struct {
    long code;                       /* 0 if none came */
    char version[VERSION_BYTES];     /* the ETag without its quotes, or else the time of the last change */
    char region[ANSWER_WORD_BYTES];  /* where the bucket is, if it was asked for in another */
    char refusal[ANSWER_WORD_BYTES]; /* S3's name for an error */
    int64_t start;                   /* of the body within the object */
    int64_t total;                   /* the object's size, or ANSWER_UNKNOWN */
    int64_t retry_seconds;
    bool is_page; /* it is HTML, or stands for a folder, and so is no data */

    uint8_t *body; /* from malloc, with a byte to spare */
    size_t bytes;
} Answer;

/* Takes a status line, which begins the answer anew, or a header, as it came. */
void answer_take_line(Answer *answer, const char *line, size_t bytes);

/* Notes the refusal and the region, if the body is one of S3's errors. */
void answer_take_error(Answer *answer);

/* Copies an ETag without its quotes. One that is too long or not printable counts as none. */
void answer_copy_version(char version[VERSION_BYTES], const char *tag);

/* Hears of each element as it ends: `path` is like "Error/Code", and `text` is all that follows its last
 * child. */
typedef void AnswerVisit(void *context, const char *path, const char *text);

/* Whether the body is well-formed XML. */
bool answer_scan(const Answer *answer, AnswerVisit *visit, void *context);

#endif
