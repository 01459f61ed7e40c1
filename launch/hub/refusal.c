/* Messages for what the hub refuses. */
#include "launch/hub/refusal.h"

#include <fnmatch.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define GIVE_TOKEN "set HF_TOKEN or log in with `hf auth login`"

enum { LISTING_BYTES = 4 << 20, FILES_SHOWN = 5 };

/* What a repository may hold in place of the file. The first row that fits any of its files explains. */
static const struct {
    const char *pattern;
    const char *explanation;
} ALTERNATIVES[] = {
    {"*-[0-9]*-of-[0-9]*" HUB_SUFFIX,
     "its weights are sharded ({}), and Millrace reads one file; join them with the safetensors package, and "
     "name the result"},
    {"*" HUB_SUFFIX, "add one that it has to the name, after a slash: {}"},
    {"*.@(bin|pt|pth|ckpt|pkl)",
     "it has only pickles ({}), which Millrace never opens because a pickle can run code; if one of its pull "
     "requests converts them, add @refs/pr/NUMBER to the name, or else convert one yourself"},
};

static void list_matches(const json_t *files, const char *pattern, Text *matches)
{
    int count = 0;
    for (size_t i = 0; i < json_array_size(files) && count <= FILES_SHOWN; i++) {
        const char *file = json_string_value(json_object_get(json_array_get(files, i), "rfilename"));
        if (!file || strlen(file) >= HUB_PART_BYTES || fnmatch(pattern, file, FNM_EXTMATCH) != 0)
            continue;
        text_add(matches, "%s%s", count ? ", " : "", count < FILES_SHOWN ? file : "...");
        count++;
    }
}

/* The caller frees it. */
static char *describe_alternatives(const json_t *files)
{
    for (size_t i = 0; i < COUNT_OF(ALTERNATIVES); i++) {
        Text matches = {0};
        list_matches(files, ALTERNATIVES[i].pattern, &matches);
        if (matches.length) {
            char *explanation = string_fill(ALTERNATIVES[i].explanation, matches.data);
            text_free(&matches);
            return explanation;
        }
    }
    return string_copy(files ? "it has no weights that Millrace reads, so name another repository"
                             : "check that the repository exists, and which " HUB_SUFFIX " files it has");
}

Status refusal_of_file(const HubName *name, const char *listing, size_t bytes)
{
    json_t *description = json_loadb(listing, bytes, 0, NULL);
    char *alternatives = describe_alternatives(json_object_get(description, "siblings"));
    error_set("the hub has no %s in %s; %s", name->file, name->repository, alternatives);
    free(alternatives);
    json_decref(description);
    return STATUS_BAD_INPUT;
}

static Status gather(void *listing, uint64_t offset, const void *data, size_t bytes)
{
    if (offset + bytes > LISTING_BYTES)
        return FAIL(STATUS_FAILED, "the list of files is too long");
    text_add_bytes(listing, data, bytes);
    return STATUS_OK;
}

/* A mirror may have no listings, which only makes the message less exact. */
static Status explain_missing_file(const Fetch *fetch)
{
    Text listing = {0};
    char *url = fetch_listing_url(fetch);
    HttpRequest request = fetch_request(fetch, url);
    request.receive = gather;
    request.context = &listing;
    Status status = http_ask(&request, &(Reply){0});
    if (status != STATUS_INTERRUPTED)
        status = refusal_of_file(&fetch->name, listing.data, listing.length);
    text_free(&listing);
    free(url);
    return status;
}

static Status explain_gate(const char *repository, const char *token_source)
{
    if (!token_source)
        return FAIL(STATUS_BAD_INPUT, "%s is gated; accept its terms on its page, then " GIVE_TOKEN,
                    repository);
    return FAIL(STATUS_BAD_INPUT,
                "%s is gated, and the token in %s does not open it; accept its terms on its page", repository,
                token_source);
}

/* The hub does not tell a stranger whether a private repository exists. */
static Status explain_unknown(const char *repository, const char *token_source)
{
    if (!token_source)
        return FAIL(STATUS_BAD_INPUT,
                    "the hub shows no repository %s; check the name, or if it is private " GIVE_TOKEN,
                    repository);
    return FAIL(
        STATUS_BAD_INPUT,
        "the hub shows no repository %s; check the name, and that the token in %s is valid and may read it",
        repository, token_source);
}

Status refusal_explain(const Fetch *fetch, const Reply *reply, Status status)
{
    const HubName *name = &fetch->name;
    if (status != STATUS_FAILED)
        return status;
    if (reply->transient)
        return FAIL(status, "%s; check the network, HTTPS_PROXY and HF_ENDPOINT, and give the command again",
                    error_message());
    if (strcmp(reply->error, "GatedRepo") == 0)
        return explain_gate(name->repository, fetch->environment.token_source);
    if (strcmp(reply->error, "RevisionNotFound") == 0)
        return FAIL(STATUS_BAD_INPUT, "%s has no revision \"%s\"; name one of its branches, tags or commits",
                    name->repository, name->revision);
    if (strcmp(reply->error, "RepoNotFound") == 0 || reply->code == HTTP_UNAUTHORIZED ||
        reply->code == HTTP_FORBIDDEN)
        return explain_unknown(name->repository, fetch->environment.token_source);
    return reply->code == HTTP_NOT_FOUND ? explain_missing_file(fetch) : status;
}
