/* What all our uses of libcurl have in common. */
#ifndef STORAGE_REMOTE_WEB_H
#define STORAGE_REMOTE_WEB_H

#include <curl/curl.h>
#include <stdbool.h>

#include "base/error.h"

enum {
    HTTP_OK = 200,
    HTTP_PARTIAL = 206,
    HTTP_REDIRECTS = 300,
    HTTP_ERRORS = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_TIMEOUT = 408,
    HTTP_CONFLICT = 409,
    HTTP_CONDITION_FAILED = 412,
    HTTP_BAD_RANGE = 416,
    HTTP_TOO_MANY = 429,
    HTTP_FAULTS = 500,
    HTTP_NOT_IMPLEMENTED = 501,
};

/* Whether the same request may get another status later. */
static inline bool web_is_busy(long code)
{
    return code == HTTP_TIMEOUT || code == HTTP_TOO_MANY ||
           (code >= HTTP_FAULTS && code != HTTP_NOT_IMPLEMENTED);
}

/* For a part of an address: escapes all but letters, digits, "-._~" and `kept`. The caller frees it. */
char *web_escape(const char *part, const char *kept);

struct curl_slist *web_add_header(struct curl_slist *headers, const char *format, ...) PRINTF_LIKE(2);

/* The file of certificates that the environment names, or else the system's. May be NULL. */
const char *web_certificates(void);
void web_trust(CURL *curl, const char *certificates);

#endif
