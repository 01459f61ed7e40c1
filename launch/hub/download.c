/* A download: resumed, retried and checked.
 *
 * Every byte is written at its own offset and none is taken back, so two downloads of one file agree even on
 * a file system whose locks do not reach from one machine to another. */
#include "launch/hub/download.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "launch/console.h"
#include "launch/hub/refusal.h"

/* Failures count in a row, and only while the file does not grow. */
enum { MOST_FAILURES = 8, PIECE_BYTES = 1 << 20 };

typedef struct {
    const Fetch *fetch;
    char *path; /* of the incomplete file */
    int descriptor;
    uint64_t have;
    uint64_t inherited; /* how much of that an earlier download left */
    double began;
} Download;

static Status blame_cache(void)
{
    return FAIL(STATUS_FAILED, "%s; " CACHE_REMEDY, error_message());
}

/* Some file systems report no size at all. */
static Status check_room(const Download *self)
{
    struct statvfs disk;
    if (fstatvfs(self->descriptor, &disk) != 0 || disk.f_blocks == 0)
        return STATUS_OK;
    uint64_t needed = self->fetch->bytes - self->have;
    uint64_t room = (uint64_t)(geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize;
    if (needed <= room)
        return STATUS_OK;
    return FAIL(STATUS_FAILED, "it needs %s, and the disk of %s has %s free; " CACHE_REMEDY,
                text_size(needed).text, self->fetch->environment.cache, text_size(room).text);
}

static Status receive(void *context, uint64_t offset, const void *data, size_t bytes)
{
    Download *self = context;
    uint64_t total = self->fetch->bytes;
    if (offset + bytes > total)
        return FAIL(STATUS_FAILED, "the server sends more than the %s that the hub announced",
                    text_size(total).text);
    if (file_write_at(self->descriptor, data, bytes, offset, self->path) != STATUS_OK)
        return blame_cache();
    self->have = MAX(self->have, offset + bytes);
    console_transfer(self->have, total, (double)(self->have - self->inherited) / (clock_now() - self->began));
    return STATUS_OK;
}

/* It asks by commit, because a branch may move between two attempts. */
static Status attempt(Download *self, Reply *reply)
{
    const Fetch *fetch = self->fetch;
    char *url = fetch_file_url(fetch, fetch->commit.digits);
    HttpRequest request = fetch_request(fetch, url);
    request.patience = fetch->environment.stall_seconds;
    request.receive = receive;
    request.context = self;
    request.from = self->have;
    Status status = http_ask(&request, reply);
    free(url);
    if (status != STATUS_OK || self->have == fetch->bytes)
        return status;
    reply->transient = true;
    return FAIL(STATUS_FAILED, "the download ended after %s", text_size(self->have).text);
}

static Status transfer(Download *self)
{
    for (int failures = 0; self->have < self->fetch->bytes;) {
        uint64_t had = self->have;
        Reply reply;
        Status status = attempt(self, &reply);
        if (status == STATUS_OK)
            break;
        failures = self->have > had ? 0 : failures + 1;
        if (!reply.transient || failures == MOST_FAILURES)
            return refusal_explain(self->fetch, &reply, status);
        TRY(fetch_back_off(self->fetch, &reply, failures));
    }
    return STATUS_OK;
}

/* A file that git itself holds is known by the SHA-1 of a heading and its bytes. */
static Status digest_file(const Download *self, EVP_MD_CTX *digest, char *piece, Hash *hash)
{
    bool by_git = strlen(self->fetch->etag.digits) == SHA1_DIGITS;
    if (!digest || !EVP_DigestInit_ex(digest, by_git ? EVP_sha1() : EVP_sha256(), NULL))
        return FAIL(STATUS_FAILED, "OpenSSL cannot compute a checksum");
    if (by_git)
        EVP_DigestUpdate(digest, piece,
                         (size_t)snprintf(piece, PIECE_BYTES, "blob %" PRIu64, self->have) + 1);
    for (uint64_t offset = 0; offset < self->have; offset += PIECE_BYTES) {
        size_t bytes = MIN(self->have - offset, PIECE_BYTES);
        TRY(fetch_sleep(self->fetch, 0));
        TRY(file_read_at(self->descriptor, piece, bytes, offset, self->path));
        EVP_DigestUpdate(digest, piece, bytes);
    }
    unsigned char sum[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    EVP_DigestFinal_ex(digest, sum, &length);
    for (size_t i = 0; i < length; i++)
        snprintf(hash->digits + 2 * i, sizeof "00", "%02x", sum[i]);
    return STATUS_OK;
}

static Status verify(const Download *self)
{
    Hash found = {0};
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    char *piece = memory_new(PIECE_BYTES, 1);
    Status status = digest_file(self, digest, piece, &found);
    free(piece);
    EVP_MD_CTX_free(digest);
    if (status != STATUS_OK || strcmp(found.digits, self->fetch->etag.digits) == 0)
        return status;
    return FAIL(
        STATUS_DAMAGED,
        "its checksum is %s and should be %s, so it was discarded; try again, and if that does not help "
        "suspect a proxy or mirror",
        found.digits, self->fetch->etag.digits);
}

static Status complete(Download *self)
{
    const Fetch *fetch = self->fetch;
    self->have = self->inherited = (uint64_t)MAX(lseek(self->descriptor, 0, SEEK_END), 0);
    self->began = clock_now();
    if (self->have > fetch->bytes)
        return FAIL(STATUS_DAMAGED, "%s is too long; remove it", self->path);
    TRY(check_room(self));
    if (self->have > 0)
        console_notice("fetching the last %s of %s", text_size(fetch->bytes - self->have).text, fetch->given);
    else
        console_notice("fetching %s (%s) into %s", fetch->given, text_size(fetch->bytes).text,
                       fetch->environment.cache);
    TRY(transfer(self));
    TRY(verify(self));
    if (fsync(self->descriptor) == 0)
        return STATUS_OK;
    error_set_errno(errno, "cannot write %s", self->path);
    return blame_cache();
}

static Status fill(Download *self)
{
    self->descriptor = open(self->path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (self->descriptor < 0) {
        error_set_errno(errno, "cannot write %s", self->path);
        return blame_cache();
    }
    Status status = complete(self);
    close(self->descriptor);
    if (status == STATUS_DAMAGED)
        unlink(self->path);
    return status;
}

Status download_blob(const Fetch *fetch, const char *blob)
{
    Download download = {.fetch = fetch, .path = string_format("%s.incomplete", blob)};
    Status status = fill(&download);
    if (status == STATUS_DAMAGED && download.inherited > 0) {
        console_notice("what an earlier download left was damaged");
        status = fill(&download);
    }
    /* If it is gone, another machine has been quicker. */
    if (status == STATUS_OK && rename(download.path, blob) != 0 && !(errno == ENOENT && file_exists(blob)))
        status = FAIL_ERRNO(errno, "cannot write %s", blob);
    if (status == STATUS_OK)
        console_notice("fetched it in %s", text_duration(clock_now() - download.began).text);
    free(download.path);
    return status;
}
