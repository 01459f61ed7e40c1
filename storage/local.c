/* The open archives, by path. */
#include "storage/local.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/ulimit.h"
#include "storage/policy.h"

/* Archives get a quarter of the descriptors, if that leaves the readers what they may need. */
enum { SHARE_OF_DESCRIPTORS = 4, LEAST_DESCRIPTORS = 1024 };

typedef struct {
    const char *path;
    int descriptor;
} Kept;

static struct {
    pthread_mutex_t lock;
    void *by_path;
    int64_t count;
    atomic_bool has_told_of_cut;
} kept = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* With AT_STATX_DONT_SYNC it asks no file server. */
static Status describe(int descriptor, const char *name, int flags, char version[VERSION_BYTES],
                       uint64_t *bytes)
{
    struct statx facts;
    if (statx(descriptor, name, flags, STATX_INO | STATX_MTIME | STATX_SIZE, &facts) != 0)
        return FAIL_ERRNO(errno, "cannot read %s", name[0] ? name : "its archive");
    snprintf(version, VERSION_BYTES, "%llx %llx.%x", (unsigned long long)facts.stx_ino,
             (unsigned long long)facts.stx_mtime.tv_sec, facts.stx_mtime.tv_nsec);
    *bytes = facts.stx_size;
    return STATUS_OK;
}

Status local_describe(const char *path, char version[VERSION_BYTES], uint64_t *bytes)
{
    return describe(AT_FDCWD, path, 0, version, bytes);
}

static Status check_unchanged(const Container *container, int descriptor)
{
    char version[VERSION_BYTES];
    uint64_t bytes = 0;
    TRY(describe(descriptor, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, version, &bytes));
    /* The inode's number is left out of this, because some mounts make up another each time. */
    size_t inode = strcspn(version, " ");
    if (bytes == container->bytes && strcmp(version + inode, strchrnul(container->version, ' ')) == 0)
        return STATUS_OK;
    if (bytes >= container->bytes || strncmp(version, container->version, inode + 1) != 0)
        return FAIL(STATUS_FAILED,
                    "%s has changed since the launch; launch again to go on with it as it is now",
                    container->path);
    if (!atomic_exchange(&kept.has_told_of_cut, true))
        storage_notice("%s has been cut short, so this run can no longer be replayed exactly",
                       path_brief(container->path));
    return STATUS_OK;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const Kept *)a)->path, ((const Kept *)b)->path);
}

/* -1 if it is not open. */
static int find_kept(const char *path)
{
    pthread_mutex_lock(&kept.lock);
    Kept **found = tfind(&(Kept){.path = path}, &kept.by_path, by_path);
    int descriptor = found ? (*found)->descriptor : -1;
    pthread_mutex_unlock(&kept.lock);
    return descriptor;
}

static bool keep(const char *path, int descriptor)
{
    int64_t limit = ulimit_of(ULIMIT_OPEN_FILES);
    Kept *entry = memory_new(1, sizeof *entry + strlen(path) + 1);
    *entry = (Kept){memcpy(entry + 1, path, strlen(path) + 1), descriptor};
    pthread_mutex_lock(&kept.lock);
    bool has_room = limit >= LEAST_DESCRIPTORS && kept.count < limit / SHARE_OF_DESCRIPTORS;
    Kept **place = has_room ? tsearch(entry, &kept.by_path, by_path) : NULL;
    bool is_kept = place && *place == entry;
    kept.count += is_kept;
    pthread_mutex_unlock(&kept.lock);
    if (!is_kept)
        free(entry);
    return is_kept;
}

Status local_open(const Container *container, LocalFile *file)
{
    *file = (LocalFile){find_kept(container->path), .is_kept = true};
    if (file->descriptor < 0) {
        file->descriptor = open(container->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
        if (file->descriptor < 0)
            return FAIL_ERRNO(errno, "cannot read %s", container->path);
        file->is_kept = keep(container->path, file->descriptor);
    }
    return STATUS_OK;
}

Status local_judge_read(const Container *container, int descriptor, bool is_complete)
{
    TRY(check_unchanged(container, descriptor));
    return is_complete ? STATUS_OK : range_check(&(ByteRange){.packing = PACKING_CUT}, 0);
}

static Status read_fully(const Container *container, int descriptor, uint64_t offset, uint64_t bytes,
                         uint8_t *data)
{
    uint64_t done = 0;
    while (done < bytes) {
        ssize_t got = pread(descriptor, data + done, bytes - done, (off_t)(offset + done));
        if (got == 0)
            break;
        if (got > 0)
            done += (uint64_t)got;
        else if (errno != EINTR)
            return FAIL_ERRNO(errno, "cannot read %s", container->path);
    }
    return local_judge_read(container, descriptor, done == bytes);
}

Status local_read(const Container *container, uint64_t offset, uint64_t bytes, uint8_t **data)
{
    LocalFile file;
    TRY(local_open(container, &file));
    *data = malloc(bytes + 1);
    Status status = *data ? read_fully(container, file.descriptor, offset, bytes, *data)
                          : FAIL_ERRNO(ENOMEM, "cannot read %s", container->path);
    if (!file.is_kept)
        close(file.descriptor);
    return status;
}

static void close_kept(void *entry)
{
    close(((Kept *)entry)->descriptor);
    free(entry);
}

void local_close_all(void)
{
    tdestroy(kept.by_path, close_kept);
    kept.by_path = NULL;
    kept.count = 0;
}
