/* One request to a bucket or a web server: how an attempt at it is made, and what its outcome means. */
#ifndef STORAGE_REMOTE_REQUEST_H
#define STORAGE_REMOTE_REQUEST_H

#include <jansson.h>

#include "storage/remote/answer.h"
#include "storage/remote/profile.h"
#include "storage/remote/web.h"

/* The caller fills the first part, whose pointers must last until the request has ended. */
typedef struct WebRequest {
    const char *path;      /* s3://BUCKET/KEY, or a web address */
    const char *method;    /* NULL: GET */
    const char *query;     /* for a bucket, as it is to be signed (signature.h); may be NULL */
    const char *condition; /* a further header; may be NULL */
    uint64_t offset;
    uint64_t bytes; /* to ask for from there; 0: all */
    bool is_peek;   /* only the headers matter, so a server may ignore the range */
    const void *body;
    size_t body_bytes;
    void *owner;

    /* A status other than 2xx is a failure too: STATUS_BAD_INPUT, unless another time may go better. */
    Status status;
    char *complaint; /* a reason and a remedy, without the path and with nothing secret */
    Answer answer;

    /* The client's. */
    struct curl_slist *headers;
    size_t room;
    int failures;
    double failing_since;
    double resting_until;
    struct WebRequest *next;
} WebRequest;

/* Its status, with the path and the complaint as the message. */
Status request_status(const WebRequest *request);

/* Frees the complaint and the answer's body. */
void request_free(WebRequest *request);

/* ---- For the client ---- */

/* What its requests share. Zero it to begin. */
typedef struct {
    AwsProfile profile; /* read again now and then, since temporary keys are renewed in their file */
    double read_at;
    json_t *regions; /* of the buckets that have proved to lie elsewhere */
    const char *certificates;
} WebAccess;

void access_free(WebAccess *access);

/* Where a request to a bucket goes, without its query. The caller frees it. */
char *request_bucket_address(const WebRequest *request, const WebAccess *access);

Status request_prepare(WebRequest *request, WebAccess *access, CURL *curl);

/* Sets the current error message if the attempt has failed, and then says whether another may do better. */
Status request_judge(WebRequest *request, WebAccess *access, CURLcode result, bool *may_pass);

#endif
