/* Picks the few headers that matter out of a response. */
#include "launch/hub/reply.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* No header that matters is longer, and no sum of two such numbers overflows. */
enum { LINE_BYTES = 256, NUMBER_DIGITS = 18 };

Hash hash_parse(const char *text)
{
    text += strspn(text, "W/\"");
    size_t length = strspn(text, "0123456789abcdef");
    bool whole = text[length + strspn(text + length, "\" \r\n")] == '\0';
    Hash hash = {0};
    if (whole && (length == SHA1_DIGITS || length == SHA256_DIGITS))
        memcpy(hash.digits, text, length);
    return hash;
}

/* The number that the text begins with. */
static int64_t parse_number(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits <= NUMBER_DIGITS ? strtoll(text, NULL, 10) : REPLY_UNKNOWN;
}

static void begin_response(Reply *reply)
{
    reply->error[0] = '\0';
    reply->etag = (Hash){0};
    reply->length = reply->range_start = reply->retry_seconds = REPLY_UNKNOWN;
}

void reply_init(Reply *reply)
{
    *reply = (Reply){.linked_size = REPLY_UNKNOWN};
    begin_response(reply);
}

static void take_header(Reply *reply, const char *name, const char *value)
{
    if (strcasecmp(name, "X-Error-Code") == 0)
        snprintf(reply->error, sizeof reply->error, "%.*s", (int)sizeof reply->error - 1, value);
    else if (strcasecmp(name, "ETag") == 0)
        reply->etag = hash_parse(value);
    else if (strcasecmp(name, "Content-Length") == 0)
        reply->length = parse_number(value);
    else if (strcasecmp(name, "Content-Range") == 0 && text_after(value, "bytes "))
        reply->range_start = parse_number(value + strlen("bytes "));
    else if (strcasecmp(name, "Retry-After") == 0)
        reply->retry_seconds = parse_number(value);
    else if (strcasecmp(name, "X-Repo-Commit") == 0)
        reply->commit = hash_parse(value);
    else if (strcasecmp(name, "X-Linked-ETag") == 0)
        reply->linked_etag = hash_parse(value);
    else if (strcasecmp(name, "X-Linked-Size") == 0)
        reply->linked_size = parse_number(value);
}

void reply_take_line(Reply *reply, const char *line, size_t bytes)
{
    while (bytes > 0 && isspace((unsigned char)line[bytes - 1]))
        bytes--;
    if (bytes > LINE_BYTES)
        return;
    char name[LINE_BYTES + 1] = {0};
    memcpy(name, line, bytes);
    char *colon = strchr(name, ':');
    if (text_after(name, "HTTP/")) {
        begin_response(reply);
    } else if (colon) {
        *colon = '\0';
        take_header(reply, name, colon + 1 + strspn(colon + 1, " \t"));
    }
}
