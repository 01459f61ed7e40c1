/* Requests, with redirects followed here and not by libcurl, so that one place decides who sees the token. */
#include "launch/hub/http.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

enum { MOST_REDIRECTS = 10, MOST_UNWANTED_BYTES = 1 << 20 };

/* A request and its response at one address. */
typedef struct {
    const HttpRequest *request;
    Reply *reply;
    CURL *curl;
    uint64_t received;
    Status status; /* why a callback gave up */
    char complaint[CURL_ERROR_SIZE];
} Hop;

/* "https://host:443", or NULL for what is no web address. The caller frees it. */
static char *origin_of(const char *url)
{
    CURLU *parsed = curl_url();
    char *scheme = NULL;
    char *host = NULL;
    char *port = NULL;
    bool valid = parsed && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
                 curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
                 curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
                 curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) == CURLUE_OK &&
                 text_has_words("http https", scheme, ' ');
    char *origin = valid ? string_format("%s://%s:%s", scheme, host, port) : NULL;
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parsed);
    return origin;
}

static size_t on_header(const char *line, size_t size, size_t count, void *context)
{
    Hop *hop = context;
    reply_take_line(hop->reply, line, size * count);
    return size * count;
}

static Status take_body(Hop *hop, const void *data, size_t bytes)
{
    const HttpRequest *request = hop->request;
    Reply *reply = hop->reply;
    uint64_t offset = hop->received;
    hop->received += bytes;
    curl_easy_getinfo(hop->curl, CURLINFO_RESPONSE_CODE, &reply->code);
    if (reply->code != HTTP_OK && reply->code != HTTP_PARTIAL)
        return hop->received <= MOST_UNWANTED_BYTES ? STATUS_OK
                                                    : FAIL(STATUS_FAILED, "the server's answer has no end");
    int64_t start = reply->code == HTTP_PARTIAL ? reply->range_start : 0;
    if (start < 0 || (uint64_t)start > request->from)
        return FAIL(STATUS_FAILED, "the server sent another part of the file than was asked for");
    return request->receive(request->context, (uint64_t)start + offset, data, bytes);
}

static size_t on_body(const char *data, size_t size, size_t count, void *context)
{
    Hop *hop = context;
    hop->status = take_body(hop, data, size * count);
    return hop->status == STATUS_OK ? size * count : 0;
}

static int on_tick(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    Hop *hop = context;
    if (hop->request->interrupted())
        hop->status = FAIL(STATUS_INTERRUPTED, "interrupted");
    return hop->status != STATUS_OK;
}

static void prepare(Hop *hop)
{
    CURL *curl = hop->curl;
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "millrace/" MILLRACE_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOBODY, hop->request->receive ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, hop->request->patience);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, hop->request->patience);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, hop->complaint);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, hop);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, hop);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, hop);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    web_trust(curl, web_certificates());
    if (hop->request->from > 0) {
        char range[32];
        snprintf(range, sizeof range, "%" PRIu64 "-", hop->request->from);
        curl_easy_setopt(curl, CURLOPT_RANGE, range);
    }
}

static CURLcode perform(Hop *hop, const char *url, const char *token)
{
    char *authorization = token ? string_format("Authorization: Bearer %s", token) : NULL;
    struct curl_slist *headers = token ? curl_slist_append(NULL, authorization) : NULL;
    curl_easy_setopt(hop->curl, CURLOPT_URL, url);
    curl_easy_setopt(hop->curl, CURLOPT_HTTPHEADER, headers);
    hop->received = 0;
    CURLcode result = curl_easy_perform(hop->curl);
    curl_easy_getinfo(hop->curl, CURLINFO_RESPONSE_CODE, &hop->reply->code);
    curl_slist_free_all(headers);
    free(authorization);
    return result;
}

/* Another server's refusal may be of a signature that has expired, and the next attempt gets a new one. */
static Status judge(Hop *hop, CURLcode result, const char *origin)
{
    Reply *reply = hop->reply;
    const char *complaint = hop->complaint[0] ? hop->complaint : curl_easy_strerror(result);
    TRY(hop->status);
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
        return FAIL(STATUS_FAILED, "%s is not trusted (%s); name your site's certificates in SSL_CERT_FILE",
                    origin, complaint);
    if (result == CURLE_OK && reply->code < HTTP_ERRORS)
        return STATUS_OK;
    reply->transient = result != CURLE_OK || reply->from_elsewhere || web_is_busy(reply->code);
    if (result != CURLE_OK)
        return FAIL(STATUS_FAILED, "the connection to %s failed (%s)", origin, complaint);
    return FAIL(STATUS_FAILED, "%s answered with status %ld", origin, reply->code);
}

static Status visit(Hop *hop, const char *url, const char *home)
{
    char *origin = origin_of(url);
    Status status;
    if (!origin || (text_after(home, "https:") && !text_after(origin, "https:"))) {
        status = FAIL(STATUS_FAILED, "%s redirects to an address that is not safe", home);
    } else {
        hop->reply->from_elsewhere = strcasecmp(origin, home) != 0;
        const char *token = hop->reply->from_elsewhere ? NULL : hop->request->token;
        status = judge(hop, perform(hop, url, token), origin);
    }
    free(origin);
    return status;
}

/* Where to go next, or NULL. The caller frees it. */
static char *redirection(const Hop *hop)
{
    const Reply *reply = hop->reply;
    if (!hop->request->receive && reply->linked_etag.digits[0] && reply->linked_size != REPLY_UNKNOWN)
        return NULL;
    char *url = NULL;
    if (reply->code >= HTTP_REDIRECTS)
        curl_easy_getinfo(hop->curl, CURLINFO_REDIRECT_URL, &url);
    return url ? string_copy(url) : NULL;
}

static Status follow(Hop *hop, const char *home)
{
    Status status = STATUS_OK;
    char *url = string_copy(hop->request->url);
    for (int redirects = 0; url; redirects++) {
        status = redirects <= MOST_REDIRECTS ? visit(hop, url, home)
                                             : FAIL(STATUS_FAILED, "%s redirects in a circle", home);
        free(url);
        url = status == STATUS_OK ? redirection(hop) : NULL;
    }
    return status;
}

Status http_ask(const HttpRequest *request, Reply *reply)
{
    reply_init(reply);
    Hop hop = {.request = request, .reply = reply, .curl = curl_easy_init()};
    if (!hop.curl)
        return FAIL(STATUS_FAILED, "libcurl cannot start");
    prepare(&hop);
    char *home = origin_of(request->url);
    Status status = home ? follow(&hop, home)
                         : FAIL(STATUS_BAD_INPUT, "HF_ENDPOINT must be an address that starts with https://");
    free(home);
    curl_easy_cleanup(hop.curl);
    return status;
}
