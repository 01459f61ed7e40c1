/* S3's ListObjectsV2. */
#include "storage/remote/bucket.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/path.h"
#include "storage/remote/client.h"

#define MOST_OBJECT_BYTES (UINT64_C(1) << 60)

typedef struct {
    const char *prefix;
    Contents *contents;
    char *key;
    char version[VERSION_BYTES];
    uint64_t bytes;
    char *token;
    bool is_truncated;
    bool is_listing;
} Page;

/* A key such as "a//b" or "a/../b" is not what its name as a path would lead to. */
static void add_key(Page *page, const char *key)
{
    const char *name = text_after(key, page->prefix);
    char *padded = string_format("/%s/", name ? name : "");
    padded[strlen(padded) - (name && !path_name(name)[0])] = '\0';
    if (!name || strstr(padded, "//") || strstr(padded, "/./") || page->bytes > MOST_OBJECT_BYTES)
        page->contents->strays++;
    else
        contents_add(page->contents, name, range_plain(0, page->bytes), page->version);
    free(padded);
    page->version[0] = '\0';
    page->bytes = 0;
}

static void keep(char **place, const char *text)
{
    free(*place);
    *place = text ? string_copy(text) : NULL;
}

static void visit(void *context, const char *path, const char *text)
{
    Page *page = context;
    page->is_listing = strcmp(path, "ListBucketResult") == 0;
    path = text_after(path, "ListBucketResult/");
    if (!path)
        return;
    if (strcmp(path, "Contents/Key") == 0) {
        keep(&page->key, text);
    } else if (strcmp(path, "Contents/ETag") == 0) {
        answer_copy_version(page->version, text);
    } else if (strcmp(path, "Contents/Size") == 0) {
        page->bytes = strtoull(text, NULL, 10);
    } else if (strcmp(path, "Contents") == 0 && page->key) {
        add_key(page, page->key);
        keep(&page->key, NULL);
    } else if (strcmp(path, "CommonPrefixes/Prefix") == 0) {
        add_key(page, text);
    } else if (strcmp(path, "NextContinuationToken") == 0) {
        keep(&page->token, text[0] ? text : NULL);
    } else if (strcmp(path, "IsTruncated") == 0) {
        page->is_truncated = strcmp(text, "true") == 0;
    }
}

Status bucket_take_page(const Answer *answer, const char *prefix, Contents *contents, char **token)
{
    Page page = {.prefix = prefix, .contents = contents};
    bool is_sound = answer_scan(answer, visit, &page) && page.is_listing;
    bool goes_on = page.token && !(*token && strcmp(*token, page.token) == 0);
    keep(token, page.is_truncated ? page.token : NULL);
    free(page.key);
    free(page.token);
    if (!is_sound || (page.is_truncated && !goes_on))
        return FAIL(STATUS_BAD_INPUT,
                    "the server's answer is no whole listing of a bucket; check AWS_ENDPOINT_URL");
    return STATUS_OK;
}

/* The caller frees it. */
static char *query_for(const char *prefix, BucketDepth depth, const char *token)
{
    char *escaped_token = web_escape(token ? token : "", "");
    char *escaped_prefix = web_escape(prefix, "");
    char *query = string_format("%s%s%s%slist-type=2&%sprefix=%s", token ? "continuation-token=" : "",
                                escaped_token, token ? "&" : "", depth == BUCKET_DEEP ? "" : "delimiter=%2F&",
                                depth == BUCKET_PEEK ? "max-keys=2&" : "", escaped_prefix);
    free(escaped_prefix);
    free(escaped_token);
    return query;
}

Status bucket_list(const char *folder, BucketDepth depth, Contents *contents, bool *is_denied)
{
    *contents = (Contents){0};
    size_t origin = path_origin(folder);
    char *bucket = string_format("%.*s", (int)origin, folder);
    char *prefix = folder[origin] ? string_format("%s/", folder + origin + 1) : string_copy("");
    char *token = NULL;
    Status status = STATUS_OK;
    do {
        char *query = query_for(prefix, depth, token);
        WebRequest request = {bucket, .query = query};
        status = client_ask(&request) == STATUS_OK
                     ? bucket_take_page(&request.answer, prefix, contents, &token)
                     : FAIL(request.status, "%s", request.complaint);
        *is_denied = strcmp(request.answer.refusal, "AccessDenied") == 0;
        request_free(&request);
        free(query);
    } while (status == STATUS_OK && token && !(depth == BUCKET_PEEK && contents->count > 0));
    free(token);
    free(prefix);
    free(bucket);
    return status == STATUS_OK ? contents_finish(contents)
                               : FAIL(status, "cannot list %s: %s", folder, error_message());
}
