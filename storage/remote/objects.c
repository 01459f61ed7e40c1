/* A tree of the paths that have been asked about, each with what came of that. */
#include "storage/remote/objects.h"

#include <ctype.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/path.h"
#include "storage/policy.h"
#include "storage/remote/bucket.h"
#include "storage/remote/client.h"

enum { QUESTIONS_BEFORE_LISTING = 48, PEEKS_AT_ONCE = 1024 };

typedef struct {
    char *path;
    char *refusal;

    bool is_peeked_at;
    Contents alone; /* the file under its own name, if there is one */

    int questions; /* about the entries of the folder */
    bool is_unlistable;
    bool has_listing[BUCKET_DEEP + 1];
    Contents listings[BUCKET_DEEP + 1];
} Known;

static void *all_known;

static int by_path(const void *a, const void *b)
{
    return strcmp(((const Known *)a)->path, ((const Known *)b)->path);
}

static bool is_in_bucket(const char *path)
{
    return text_after(path, "s3://") != NULL;
}

/* Of the first `length` bytes of the path. */
static Known *known_of(const char *path, size_t length)
{
    Known wanted = {.path = string_format("%.*s", (int)length, path), .is_unlistable = !is_in_bucket(path)};
    Known **found = tfind(&wanted, &all_known, by_path);
    if (found) {
        free(wanted.path);
        return *found;
    }
    Known *known = memcpy(memory_new(1, sizeof wanted), &wanted, sizeof wanted);
    if (!tsearch(known, &all_known, by_path))
        abort();
    return known;
}

static void forget_one(void *entry)
{
    Known *known = entry;
    free(known->path);
    free(known->refusal);
    contents_free(&known->alone);
    for (size_t depth = 0; depth < COUNT_OF(known->listings); depth++)
        contents_free(&known->listings[depth]);
    free(known);
}

void objects_forget(void)
{
    tdestroy(all_known, forget_one);
    all_known = NULL;
}

static void note_refusal(Known *known, const char *refusal)
{
    free(known->refusal);
    known->refusal = string_copy(refusal);
}

/* ---- Listing ---- */

static Status list(Known *folder, BucketDepth depth)
{
    if (folder->has_listing[depth])
        return STATUS_OK;
    TRY(storage_fault());
    if (!is_in_bucket(folder->path))
        return FAIL(
            STATUS_BAD_INPUT,
            "%s is no file, and a web server's folders cannot be listed; name an archive, shards, or a list "
            "that gives each file's whole name",
            folder->path);
    if (folder->is_unlistable)
        return FAIL(STATUS_BAD_INPUT, "%s", folder->refusal);
    Status status = bucket_list(folder->path, depth, &folder->listings[depth], &folder->is_unlistable);
    folder->has_listing[depth] = status == STATUS_OK;
    if (status == STATUS_OK)
        return STATUS_OK;
    note_refusal(folder, error_message());
    return folder->is_unlistable ? status : storage_fail(status);
}

/* In the deep listing of a folder above it, or the shallow one of its own. */
static Listed find_listed(const char *path)
{
    for (const char *slash = strchr(path + path_origin(path), '/'); slash; slash = strchr(slash + 1, '/')) {
        const Known *folder = known_of(path, (size_t)(slash - path));
        if (folder->has_listing[BUCKET_DEEP])
            return (Listed){&folder->listings[BUCKET_DEEP], slash + 1};
        if (folder->has_listing[BUCKET_SHALLOW] && slash + 1 == path_name(path))
            return (Listed){&folder->listings[BUCKET_SHALLOW], slash + 1};
    }
    return (Listed){0};
}

Status objects_list(const char *folder, bool deep, Listed *listed)
{
    *listed = find_listed(folder);
    char *inner = string_format("%s/-", folder);
    bool is_covered = listed->contents && find_listed(inner).contents == listed->contents;
    free(inner);
    if (is_covered)
        return STATUS_OK;
    Known *known = known_of(folder, strlen(folder));
    BucketDepth depth = deep || known->has_listing[BUCKET_DEEP] ? BUCKET_DEEP : BUCKET_SHALLOW;
    *listed = (Listed){&known->listings[depth], ""};
    return list(known, depth);
}

/* ---- Single paths ---- */

static bool is_origin(const char *path)
{
    return !path[path_origin(path)];
}

/* Whether a request is needed to learn of the file. Enough such questions get its folder listed instead. */
static bool needs_peek(const char *path)
{
    if (is_origin(path) || find_listed(path).contents || known_of(path, strlen(path))->is_peeked_at)
        return false;
    Known *folder = known_of(path, (size_t)(path_name(path) - 1 - path));
    return folder->is_unlistable || ++folder->questions < QUESTIONS_BEFORE_LISTING ||
           list(folder, BUCKET_SHALLOW) != STATUS_OK;
}

/* A file that may not be read cannot be told from one that is missing: S3 answers 403 to both, unless the
 * folder may be listed. */
static void take_peek(Known *known, WebRequest *request)
{
    const Answer *answer = &request->answer;
    bool is_empty = answer->code == HTTP_BAD_RANGE;
    bool is_missing = answer->code == HTTP_NOT_FOUND && strcmp(answer->refusal, "NoSuchBucket") != 0;
    bool is_denied =
        answer->code == HTTP_FORBIDDEN && (!answer->refusal[0] || !strcmp(answer->refusal, "AccessDenied"));
    known->is_peeked_at = true;
    if (request->status == STATUS_OK && answer->is_page && (!is_in_bucket(known->path) || answer->total <= 0))
        note_refusal(known, "the server answers with a web page");
    else if (request->status == STATUS_OK && answer->total == ANSWER_UNKNOWN)
        storage_fail(
            FAIL(STATUS_BAD_INPUT, "%s: the server does not tell its size; download it", known->path));
    else if (request->status == STATUS_OK || is_empty)
        contents_add(&known->alone, path_name(known->path),
                     range_plain(0, is_empty ? 0 : (uint64_t)answer->total), answer->version);
    else if (is_denied)
        note_refusal(known, request->complaint);
    else if (!is_missing)
        storage_fail(request_status(request));
    request_free(request);
}

/* A request for the first byte is answered as the later ones will be, which one for the headers alone is not.
 */
static void peek_at(Known **files, size_t count)
{
    WebRequest *requests = memory_new(count, sizeof *requests);
    for (size_t i = 0; i < count; i++)
        requests[i] = (WebRequest){files[i]->path, .bytes = 1, .is_peek = true};
    if (count > 0)
        client_ask_all(requests, count);
    for (size_t i = 0; i < count; i++)
        take_peek(files[i], &requests[i]);
    free(requests);
}

void objects_foresee(char *const *paths, size_t count)
{
    Known *files[PEEKS_AT_ONCE];
    size_t waiting = 0;
    for (size_t i = 0; i < count; i++) {
        if (needs_peek(paths[i]))
            files[waiting++] = known_of(paths[i], strlen(paths[i]));
        if (waiting < PEEKS_AT_ONCE && i + 1 < count)
            continue;
        size_t needed = 0;
        for (size_t k = 0; k < waiting; k++)
            if (!find_listed(files[k]->path).contents)
                files[needed++] = files[k];
        peek_at(files, needed);
        waiting = 0;
    }
}

Listed objects_find(const char *path)
{
    if (needs_peek(path))
        peek_at(&(Known *){known_of(path, strlen(path))}, 1);
    Listed listed = find_listed(path);
    return listed.contents ? listed : (Listed){&known_of(path, strlen(path))->alone, path_name(path)};
}

/* Nothing shows a folder on a web server, so whatever is not a file and is not named like one may be. */
bool objects_is_folder(const char *path)
{
    Listed listed = objects_find(path);
    if (contents_find(listed.contents, listed.name))
        return false;
    const char *extension = path_extension(path);
    if (!is_in_bucket(path))
        return is_origin(path) || !extension[0] || !isalpha((unsigned char)extension[1]);
    if (find_listed(path).contents)
        return contents_has_folder(listed.contents, listed.name);
    Known *known = known_of(path, strlen(path));
    return list(known, BUCKET_PEEK) == STATUS_OK &&
           (known->listings[BUCKET_PEEK].count > 0 || is_origin(path));
}

const char *objects_refusal(const char *path)
{
    return known_of(path, strlen(path))->refusal;
}
