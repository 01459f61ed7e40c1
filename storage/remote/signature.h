/* Amazon's Signature Version 4, for S3. libcurl has it too, but what it signs differs between its releases,
 * and S3 refuses those of the systems that clusters run. */
#ifndef STORAGE_REMOTE_SIGNATURE_H
#define STORAGE_REMOTE_SIGNATURE_H

#include <time.h>

#include "storage/remote/profile.h"
#include "storage/remote/web.h"

/* A request as it is sent: escaped, and with the query's keys in order, each with its "=". */
typedef struct {
    const char *method;
    const char *host;
    const char *path;
    const char *query;
    const char *range; /* the header's value, or NULL */
    const void *body;
    size_t body_bytes;
    const char *region;
    time_t time;
} Signable;

/* Appends the signature and the headers that it covers, which include the host and the range. */
struct curl_slist *signature_add(struct curl_slist *headers, const AwsProfile *profile,
                                 const Signable *request);

#endif
