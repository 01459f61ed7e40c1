/* Turns a request into libcurl's options, and its result into words. */
#include "storage/remote/request.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "storage/policy.h"
#include "storage/remote/signature.h"

#define PROFILE_SECONDS 5.0
#define LONGEST_SILENCE_SECONDS 20.0
#define BUCKET_SCHEME "s3://"

enum { MOST_ANSWER_BYTES = 16 << 20, MOST_REDIRECTS = 10, RECEIVE_BYTES = 100 << 10 };

Status request_status(const WebRequest *request)
{
    if (request->status == STATUS_OK)
        return STATUS_OK;
    return FAIL(request->status, "%s: %s", request->path, request->complaint);
}

void request_free(WebRequest *request)
{
    free(request->complaint);
    free(request->answer.body);
    request->complaint = NULL;
    request->answer.body = NULL;
}

void access_free(WebAccess *access)
{
    profile_free(&access->profile);
    json_decref(access->regions);
}

static bool is_success(long code)
{
    return code >= HTTP_OK && code < HTTP_REDIRECTS;
}

/* NULL for a web address. */
static const char *bucket_of(const WebRequest *request, size_t *length)
{
    const char *bucket = text_after(request->path, BUCKET_SCHEME);
    *length = bucket ? strcspn(bucket, "/") : 0;
    return bucket;
}

static const char *region_of(const WebRequest *request, const WebAccess *access)
{
    size_t length = 0;
    const char *bucket = bucket_of(request, &length);
    const char *learned = json_string_value(json_object_getn(access->regions, bucket, length));
    return learned ? learned : access->profile.values[AWS_REGION];
}

/* ---- Making an attempt ---- */

static size_t on_header(const char *line, size_t size, size_t count, void *context)
{
    answer_take_line(&((WebRequest *)context)->answer, line, size * count);
    return size * count;
}

/* Declines more than was asked for. */
static size_t on_body(const char *data, size_t size, size_t count, void *context)
{
    WebRequest *request = context;
    Answer *answer = &request->answer;
    size_t expected = is_success(answer->code) ? request->bytes : 0;
    size_t needed = answer->bytes + size * count;
    if (needed > (expected ? expected : MOST_ANSWER_BYTES))
        return 0;
    if (needed >= request->room) {
        size_t room = (expected ? expected : 2 * needed) + 1;
        uint8_t *body = realloc(answer->body, room);
        if (!body)
            return 0;
        answer->body = body;
        request->room = room;
    }
    memcpy(answer->body + answer->bytes, data, size * count);
    answer->bytes = needed;
    return size * count;
}

/* The supervisor's connections are none of its stages' business. */
static int on_socket(void *context, curl_socket_t socket, curlsocktype purpose)
{
    (void)context, (void)purpose;
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    return CURL_SOCKOPT_OK;
}

/* A bucket is part of the host's name at Amazon, unless its dots would not match the certificate. Other
 * stores mostly want it in the path. */
char *request_bucket_address(const WebRequest *request, const WebAccess *access)
{
    size_t length = 0;
    const char *bucket = bucket_of(request, &length);
    const char *region = region_of(request, access);
    const char *given = access->profile.values[AWS_ENDPOINT];
    const char *style = access->profile.values[AWS_ADDRESSING];
    bool in_host = style && strcmp(style, "auto") != 0 ? strcmp(style, "virtual") == 0
                                                       : !given && !memchr(bucket, '.', length);
    char *endpoint = given ? path_absolute(given, NULL)
                           : string_format("https://s3.%s.amazonaws.com%s", region,
                                           text_after(region, "cn-") ? ".cn" : "");
    char *key = web_escape(bucket + length, "/");
    const char *host = strstr(endpoint, "://") + strlen("://");
    char *address = in_host ? string_format("%.*s%.*s.%s%s", (int)(host - endpoint), endpoint, (int)length,
                                            bucket, host, key[0] ? key : "/")
                            : string_format("%s/%.*s%s", endpoint, (int)length, bucket, key);
    free(key);
    free(endpoint);
    return address;
}

static Status refresh_profile(WebAccess *access)
{
    if (access->profile.values[AWS_REGION] && clock_now() - access->read_at < PROFILE_SECONDS)
        return STATUS_OK;
    AwsProfile fresh;
    Status status = profile_read(&fresh);
    /* The file may be in the middle of being written. */
    if (status != STATUS_OK) {
        profile_free(&fresh);
        return access->profile.values[AWS_REGION] ? STATUS_OK : status;
    }
    profile_free(&access->profile);
    access->profile = fresh;
    access->read_at = clock_now();
    return STATUS_OK;
}

static Status aim_at_bucket(WebRequest *request, WebAccess *access, const char *range, CURL *curl)
{
    TRY(refresh_profile(access));
    char *address = request_bucket_address(request, access);
    const char *host = strstr(address, "://") + strlen("://");
    char *authority = string_format("%.*s", (int)strcspn(host, "/"), host);
    Signable signable = {request->method ? request->method : "GET",
                         authority,
                         address + path_origin(address),
                         request->query ? request->query : "",
                         range,
                         request->body,
                         request->body_bytes,
                         region_of(request, access),
                         time(NULL)};
    if (access->profile.values[AWS_KEY])
        request->headers = signature_add(request->headers, &access->profile, &signable);
    else if (range)
        request->headers = web_add_header(request->headers, "Range: %s", range);
    char *whole = string_format("%s%s%s", address, request->query ? "?" : "", signable.query);
    curl_easy_setopt(curl, CURLOPT_URL, whole);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    const char *own = access->profile.values[AWS_CERTIFICATES];
    web_trust(curl, own ? own : access->certificates);
    free(whole);
    free(authority);
    free(address);
    return STATUS_OK;
}

/* What the user has escaped stays so, and the names of files that have been joined to it are escaped here. */
static void aim_at_web(WebRequest *request, const WebAccess *access, const char *range, CURL *curl)
{
    char *address = web_escape(request->path, "%/:[]@!$&'()*+,;=");
    bool is_secure = text_after(address, "https:") != NULL;
    curl_easy_setopt(curl, CURLOPT_URL, address);
    curl_easy_setopt(curl, CURLOPT_NETRC, (long)CURL_NETRC_OPTIONAL);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, is_secure ? "https" : "http,https");
#else
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS,
                     (long)(CURLPROTO_HTTPS | (is_secure ? 0 : CURLPROTO_HTTP)));
#endif
    web_trust(curl, access->certificates);
    if (range)
        request->headers = web_add_header(request->headers, "Range: %s", range);
    free(address);
}

static void attach_body(WebRequest *request, CURL *curl)
{
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_bytes);
    request->headers = web_add_header(request->headers, "Content-Type: application/octet-stream");
    request->headers = web_add_header(request->headers, "Expect:");
}

Status request_prepare(WebRequest *request, WebAccess *access, CURL *curl)
{
    request->answer = (Answer){.body = request->answer.body};
    access->certificates = access->certificates ? access->certificates : web_certificates();
    char range[64];
    snprintf(range, sizeof range, "bytes=%" PRIu64 "-%" PRIu64, request->offset,
             request->offset + request->bytes - 1);
    curl_easy_reset(curl);
    if (text_after(request->path, BUCKET_SCHEME))
        TRY(aim_at_bucket(request, access, request->bytes ? range : NULL, curl));
    else
        aim_at_web(request, access, request->bytes ? range : NULL, curl);
    if (request->body)
        attach_body(request, curl);
    if (request->condition)
        request->headers = web_add_header(request->headers, "%s", request->condition);

    long silence = lround(ceil(fmin(storage_policy()->outage_seconds / 2, LONGEST_SILENCE_SECONDS)));
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, request->headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "millrace/" MILLRACE_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, silence);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, silence);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BYTES);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, on_socket);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, request);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, request);
    return STATUS_OK;
}

/* ---- Judging it ---- */

static const char *remedy_for(const WebRequest *request, const WebAccess *access)
{
    static const char *const remedies[][2] = {
        {"NoSuchBucket", "; check the bucket's name, and AWS_ENDPOINT_URL"},
        {"InvalidAccessKeyId", "; check AWS_ACCESS_KEY_ID or AWS_PROFILE, and AWS_ENDPOINT_URL"},
        {"SignatureDoesNotMatch", "; check AWS_SECRET_ACCESS_KEY"},
        {"ExpiredToken", "; renew the keys, which a live run can take only from ~/.aws/credentials"},
        {"RequestTimeTooSkewed", "; set this machine's clock"},
    };
    const Answer *answer = &request->answer;
    for (size_t i = 0; i < COUNT_OF(remedies); i++)
        if (strcmp(answer->refusal, remedies[i][0]) == 0)
            return remedies[i][1];
    if (answer->code != HTTP_FORBIDDEN && answer->code != HTTP_UNAUTHORIZED)
        return "";
    if (!text_after(request->path, BUCKET_SCHEME))
        return "; if it wants a password, put that in ~/.netrc";
    if (access->profile.values[AWS_KEY])
        return "; check what the bucket allows these keys";
    return access->profile.values[AWS_HELPER]
               ? "; roles and single sign-on need the AWS tools, so run `eval $(aws configure "
                 "export-credentials --format env)`"
               : "; no keys were found, so set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE";
}

static bool learn_region(const WebRequest *request, WebAccess *access)
{
    size_t length = 0;
    const char *bucket = bucket_of(request, &length);
    const char *region = request->answer.region;
    if (!bucket || !region[0] || strcmp(region, region_of(request, access)) == 0)
        return false;
    access->regions = access->regions ? access->regions : json_object();
    json_object_setn_new(access->regions, bucket, length, json_string(region));
    return true;
}

static Status judge_refusal(const WebRequest *request, WebAccess *access, bool *may_pass)
{
    const Answer *answer = &request->answer;
    *may_pass = learn_region(request, access) || web_is_busy(answer->code) || is_success(answer->code) ||
                text_has_words("RequestTimeout ExpiredToken", answer->refusal, ' ');
    return FAIL(*may_pass ? STATUS_FAILED : STATUS_BAD_INPUT, "the server answers %ld%s%s%s", answer->code,
                answer->refusal[0] ? " " : "", answer->refusal, remedy_for(request, access));
}

static Status judge_range(const WebRequest *request, bool *may_pass)
{
    const Answer *answer = &request->answer;
    if (answer->code == HTTP_OK && (request->offset > 0 || answer->total > (int64_t)request->bytes))
        return FAIL(STATUS_BAD_INPUT,
                    "the server cannot send a part of a file; download it, and name the copy");
    *may_pass =
        answer->total == ANSWER_UNKNOWN || (uint64_t)answer->total >= request->offset + request->bytes;
    if (answer->start != (int64_t)request->offset || answer->bytes != request->bytes)
        return FAIL(STATUS_FAILED, "the server has sent other bytes than were asked for");
    return STATUS_OK;
}

Status request_judge(WebRequest *request, WebAccess *access, CURLcode result, bool *may_pass)
{
    Answer *answer = &request->answer;
    *may_pass = false;
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
        return FAIL(STATUS_BAD_INPUT,
                    "the server is not trusted; name your site's certificates in SSL_CERT_FILE");
    if (result == CURLE_TOO_MANY_REDIRECTS || result == CURLE_UNSUPPORTED_PROTOCOL ||
        result == CURLE_URL_MALFORMAT)
        return FAIL(STATUS_BAD_INPUT,
                    "the address, or one that it redirects to, is malformed, unsafe or circular");
    if (result != CURLE_OK && !(result == CURLE_WRITE_ERROR && request->bytes > 0)) {
        *may_pass = true;
        return FAIL(STATUS_FAILED, "the server cannot be reached or has broken off (%s)",
                    curl_easy_strerror(result));
    }
    /* Joining the parts of an object may fail after S3 has said 200. */
    if (!is_success(answer->code) || request->method)
        answer_take_error(answer);
    if (!is_success(answer->code) || answer->refusal[0])
        return judge_refusal(request, access, may_pass);
    return request->bytes > 0 && !request->is_peek ? judge_range(request, may_pass) : STATUS_OK;
}
