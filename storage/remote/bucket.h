/* Lists the objects under a prefix, page by page. */
#ifndef STORAGE_REMOTE_BUCKET_H
#define STORAGE_REMOTE_BUCKET_H

#include "storage/contents.h"
#include "storage/remote/answer.h"

typedef enum {
    BUCKET_PEEK,    /* enough to show whether there is anything */
    BUCKET_SHALLOW, /* the folder's own files and folders */
    BUCKET_DEEP,    /* every file, at any depth */
} BucketDepth;

/* `folder` is s3://BUCKET or s3://BUCKET/PREFIX. Each file's note is its version. Free `contents` whatever
 * this returns. `*is_denied` tells a lack of the right to list from other failures. */
Status bucket_list(const char *folder, BucketDepth depth, Contents *contents, bool *is_denied);

/* Adds one page. `*token`, which the caller frees, leads to the next, and is NULL after the last. */
Status bucket_take_page(const Answer *answer, const char *prefix, Contents *contents, char **token);

#endif
