/* An hf:// name, a server's headers and a repository's listing. No name or header may lead out of the cache.
 */
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "launch/hub/refusal.h"
#include "tests/fuzz/fuzz.h"

#define COMMIT "0123456789abcdef0123456789abcdef01234567"

void fuzz_begin(void)
{
    fuzz_seed_text("hf://timm/resnet18.a1_in1k");
    fuzz_seed_text("hf://a/b@refs/pr/1/c/d.safetensors");
    fuzz_seed_text("hf://a/b@release%2F1");
    fuzz_seed_text("HTTP/1.1 302 Found\r\nX-Repo-Commit: " COMMIT "\r\nX-Linked-ETag: \"" COMMIT "\"\r\n"
                   "X-Linked-Size: 12\r\n\r\nHTTP/2 206\r\netag: W/\"" COMMIT "\"\r\nretry-after: 1\r\n"
                   "content-length: 2\r\ncontent-range: bytes 10-11/12\r\nx-error-code: GatedRepo\r\n");
    fuzz_seed_text("{\"siblings\": [{\"rfilename\": \"a.bin\"}, {\"rfilename\": \"m-1-of-2.safetensors\"}]}");
}

/* Takes the path to free. */
static void require_within(char *path, const char *folder)
{
    char *plain = path_absolute(path, NULL);
    REQUIRE(strcmp(plain, path) == 0 && path_within(plain, folder) != plain);
    free(plain);
    free(path);
}

static void check_paths(const HubName *name, const Hash *hash)
{
    if (!hash->digits[0])
        return;
    HubCache cache = hub_cache_open("/nowhere", name);
    require_within(path_join(cache.folder, name->revision), "/nowhere");
    require_within(hub_cache_blob(&cache, hash), cache.folder);
    require_within(hub_cache_snapshot(&cache, hash), cache.folder);
    hub_cache_close(&cache);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    char *text = fuzz_string(data, bytes);
    HubName name;
    if (hub_name_parse(text, &name) != STATUS_OK)
        REQUIRE(hub_name_parse("hf://a/b", &name) == STATUS_OK);
    Hash commit = hash_parse(COMMIT);
    check_paths(&name, &commit);

    Reply reply;
    reply_init(&reply);
    for (size_t at = 0, length; at < bytes; at += length + 1) {
        length = strcspn(text + at, "\n");
        reply_take_line(&reply, text + at, length);
    }
    check_paths(&name, &reply.commit);
    check_paths(&name, &reply.etag);
    check_paths(&name, &reply.linked_etag);
    REQUIRE(reply.length >= REPLY_UNKNOWN && reply.linked_size >= REPLY_UNKNOWN);

    REQUIRE(refusal_of_file(&name, text, bytes) == STATUS_BAD_INPUT);
    free(text);
}
