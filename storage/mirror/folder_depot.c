/* A mirror in a folder, such as one on a file server. */
#include "storage/mirror/depot.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/path.h"
#include "storage/policy.h"

#define LOCK_SECONDS 2.0
#define LOCK_LOOK_SECONDS 0.01

enum { PIECE_BYTES = 4 << 20, MOST_TEXT_BYTES = 1 << 20 };

/* A mount that fails must not pass for an empty mirror. */
static bool is_missing(const char *path)
{
    return access(path, F_OK) != 0 && errno == ENOENT;
}

static Status make_parent(const char *path)
{
    char *folder = path_folder(path);
    Status status = folder_make(folder);
    free(folder);
    return status;
}

static Status list(const char *folder, Contents *files)
{
    *files = (Contents){0};
    FolderListing listing = {0};
    TRY(is_missing(folder) ? STATUS_OK : folder_list(folder, &listing));
    for (size_t i = 0; i < listing.count; i++) {
        char *path = path_join(folder, listing.names[i]);
        struct stat facts;
        if (stat(path, &facts) == 0 && S_ISREG(facts.st_mode))
            contents_add(files, listing.names[i], range_plain(0, (uint64_t)facts.st_size), NULL);
        free(path);
    }
    folder_listing_free(&listing);
    return contents_finish(files);
}

static Status copy(const Shipment *source, FileWriter *writer)
{
    char *piece = memory_new(PIECE_BYTES, 1);
    Status status = STATUS_OK;
    for (uint64_t done = 0; done < source->bytes && status == STATUS_OK; done += PIECE_BYTES) {
        size_t bytes = MIN(PIECE_BYTES, source->bytes - done);
        status = storage_is_interrupted()
                     ? FAIL(STATUS_INTERRUPTED, "the copy was interrupted")
                     : file_read_at(source->descriptor, piece, bytes, done, source->name);
        if (status == STATUS_OK)
            status = file_append(writer, piece, bytes);
    }
    free(piece);
    return status;
}

static Status send_file(const Shipment *shipment, const char *path)
{
    FileWriter writer;
    TRY(make_parent(path));
    TRY(file_begin(path, &writer));
    Status status = copy(shipment, &writer);
    return file_finish(&writer, status == STATUS_OK ? shipment->allow(shipment->context) : status);
}

static Status fetch(const char *path, FileWriter *writer)
{
    Shipment source = {.name = path};
    TRY(file_open(path, &source.descriptor));
    struct stat facts;
    Status status =
        fstat(source.descriptor, &facts) == 0 ? STATUS_OK : FAIL_ERRNO(errno, "cannot read %s", path);
    if (status == STATUS_OK) {
        source.bytes = (uint64_t)facts.st_size;
        status = copy(&source, writer);
    }
    close(source.descriptor);
    return status;
}

static Status remove_file(const char *path)
{
    return unlink(path) == 0 || errno == ENOENT ? STATUS_OK : FAIL_ERRNO(errno, "cannot delete %s", path);
}

static Status read_text(const char *path, char **text, char version[VERSION_BYTES])
{
    *text = NULL;
    version[0] = '\0';
    if (is_missing(path))
        return STATUS_OK;
    size_t bytes = 0;
    TRY(file_read(path, MOST_TEXT_BYTES, text, &bytes));
    snprintf(version, VERSION_BYTES, "%016" PRIx64, XXH3_64bits(*text, bytes));
    return STATUS_OK;
}

/* Returns the lock's descriptor, or -1. One who holds it for long has been suspended, and must not keep its
 * successor out. Sweeping away the file that it is about to rename makes sure that it does no harm when it
 * wakes. */
static int take_lock(const char *path)
{
    for (double start = clock_now();; clock_sleep(LOCK_LOOK_SECONDS)) {
        int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return lock;
        close(lock);
        if (clock_now() - start < LOCK_SECONDS)
            continue;
        char *folder = path_folder(path);
        folder_sweep(folder);
        free(folder);
        if (unlink(path) != 0 && errno != ENOENT)
            return -1;
        start = clock_now();
    }
}

static Status swap_locked(const char *path, const char *text, const char *version, bool *is_swapped)
{
    FileWriter writer;
    TRY(file_begin(path, &writer));
    char *old = NULL;
    char current[VERSION_BYTES];
    Status status = read_text(path, &old, current);
    free(old);
    if (status == STATUS_OK && strcmp(current, version) != 0) {
        file_finish(&writer, STATUS_INTERRUPTED);
        return STATUS_OK;
    }
    status = file_finish(&writer, status == STATUS_OK ? file_append(&writer, text, strlen(text)) : status);
    *is_swapped = status == STATUS_OK;
    return status;
}

/* Where the file system has no locks, two may both succeed, and one of them learns of it at its next look. */
static Status swap(const char *path, const char *text, const char *version, bool *is_swapped)
{
    *is_swapped = false;
    TRY(make_parent(path));
    char *lock_path = string_format("%s.lock", path);
    int lock = take_lock(lock_path);
    Status status =
        lock < 0 ? FAIL_ERRNO(errno, "cannot write %s", path) : swap_locked(path, text, version, is_swapped);
    if (lock >= 0)
        close(lock);
    free(lock_path);
    return status;
}

const Depot folder_depot = {list, send_file, fetch, remove_file, folder_sweep, read_text, swap};
