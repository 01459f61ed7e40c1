/* Each answer's version is compared with the listed one. That needs no If-Match, which many servers ignore
 * or, with a weak ETag, always refuse. */
#include "storage/remote/pull.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/path.h"
#include "storage/policy.h"
#include "storage/remote/disk_cache.h"

enum { MOST_AHEAD_BYTES = 128 << 20 };

bool pull_begin(Pull *pull, uint8_t **data)
{
    if (pull->bytes == 0) {
        *data = memory_new(1, 1);
        return true;
    }
    if (disk_cache_read(&pull->object, pull->offset, pull->bytes, data))
        return true;
    ByteRange asked = disk_cache_takes(&pull->object)
                          ? disk_cache_blocks(&pull->object, pull->offset, pull->bytes)
                          : range_plain(pull->offset, pull->bytes);
    pull->request = (WebRequest){pull->object.path, .offset = asked.offset, .bytes = asked.bytes};
    return false;
}

static bool has_changed(const Container *object, const Answer *answer)
{
    if (answer->code != HTTP_OK && answer->code != HTTP_PARTIAL)
        return answer->code == HTTP_BAD_RANGE;
    return (answer->total != ANSWER_UNKNOWN && (uint64_t)answer->total != object->bytes) ||
           (answer->version[0] && object->version[0] && strcmp(answer->version, object->version) != 0);
}

static Status judge(const Pull *pull)
{
    const WebRequest *request = &pull->request;
    TRY(storage_fault());
    if (request->answer.code == HTTP_NOT_FOUND || has_changed(&pull->object, &request->answer))
        return FAIL(STATUS_FAILED,
                    "%s has %s since the launch; launch again to go on with the data as it is now",
                    pull->object.path, request->answer.code == HTTP_NOT_FOUND ? "been deleted" : "changed");
    return request_status(request);
}

Status pull_finish(Pull *pull, uint8_t **data)
{
    WebRequest *request = &pull->request;
    Status status = judge(pull);
    if (status == STATUS_OK) {
        ByteRange blocks = disk_cache_blocks(&pull->object, pull->offset, pull->bytes);
        if (blocks.bytes == request->bytes)
            disk_cache_write(&pull->object, blocks, request->answer.body);
        *data = memmove(request->answer.body, request->answer.body + (pull->offset - request->offset),
                        pull->bytes);
        request->answer.body = NULL;
    }
    request_free(request);
    return status == STATUS_OK ? status : storage_fail(status);
}

Status pull_now(const Container *object, uint64_t offset, uint64_t bytes, uint8_t **data)
{
    Pull pull = {*object, offset, bytes, .request = {0}};
    if (pull_begin(&pull, data))
        return STATUS_OK;
    client_ask(&pull.request);
    return pull_finish(&pull, data);
}

void pull_ahead(const Address *addresses, size_t count)
{
    Pull *pulls = memory_new(count, sizeof *pulls);
    WebRequest *requests = memory_new(count, sizeof *requests);
    size_t needed = 0;
    uint64_t room = MOST_AHEAD_BYTES;
    for (const Address *address = addresses; address < addresses + count; address++) {
        if (!path_is_remote(address->container.path) || !disk_cache_takes(&address->container) ||
            address->range.bytes > room)
            continue;
        room -= address->range.bytes;
        uint8_t *data = NULL;
        pulls[needed] =
            (Pull){address->container, address->range.offset, address->range.bytes, .request = {0}};
        if (!pull_begin(&pulls[needed], &data)) {
            requests[needed] = pulls[needed].request;
            needed++;
        }
        free(data);
    }
    if (needed > 0)
        client_ask_all(requests, needed);
    for (size_t i = 0; i < needed; i++) {
        uint8_t *data = NULL;
        pulls[i].request = requests[i];
        pull_finish(&pulls[i], &data);
        free(data);
    }
    free(requests);
    free(pulls);
}
