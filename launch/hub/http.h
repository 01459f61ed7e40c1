/* One request by libcurl, through the proxies and with the certificates that the environment names. */
#ifndef LAUNCH_HUB_HTTP_H
#define LAUNCH_HUB_HTTP_H

#include "base/error.h"
#include "launch/hub/reply.h"
#include "storage/remote/web.h"

/* Takes the bytes at `offset` of what was asked for. They come in order, from the request's `from` or, if
 * the server cannot skip, from before it. */
typedef Status HttpReceive(void *context, uint64_t offset, const void *data, size_t bytes);

typedef struct {
    const char *url;
    const char *token; /* goes to the scheme, host and port of `url` and nowhere else; may be NULL */
    long patience;     /* seconds of silence */
    bool (*interrupted)(void);

    HttpReceive *receive; /* NULL asks for the headers alone, and stops at a redirect that describes a file */
    void *context;
    uint64_t from;
} HttpRequest;

/* Follows redirects. A refusal is a failure too, and `reply` tells more. No message quotes the server, or
 * more of an address than its origin: the rest may be a signature. */
Status http_ask(const HttpRequest *request, Reply *reply);

#endif
