/* Whole files, durable writing and folders. */
#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"

enum { FIRST_READ_BYTES = 4096, COPY_BYTES = 1 << 20 };

#define TEMPORARY_PREFIX ".millrace-"
#define TEMPORARY_SUFFIX ".tmp"

static _Thread_local const FileOverlay *current_overlay;

void file_set_overlay(const FileOverlay *overlay)
{
    current_overlay = overlay;
}

static bool is_covered(const char *path)
{
    return current_overlay && current_overlay->covers(path);
}

bool file_exists(const char *path)
{
    struct stat facts;
    return is_covered(path) ? current_overlay->is_file(path)
                            : stat(path, &facts) == 0 && !S_ISDIR(facts.st_mode);
}

bool folder_exists(const char *path)
{
    struct stat facts;
    return is_covered(path) ? current_overlay->is_folder(path)
                            : stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

bool folder_holds(const char *folder, const char *name)
{
    char *path = path_join(folder, name);
    bool exists = file_exists(path);
    free(path);
    return exists;
}

bool file_is_same(const char *a, const char *b)
{
    struct stat first;
    struct stat second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static Status read_failure(int number, const char *path)
{
    error_set_errno(number, "cannot read %s", path);
    bool wrong_path = number == ENOENT || number == ENOTDIR || number == EISDIR || number == EACCES ||
                      number == ELOOP || number == ENAMETOOLONG;
    return wrong_path ? STATUS_BAD_INPUT : STATUS_FAILED;
}

/* A file of the overlay's has no descriptor of its own, so this is one of a copy in memory. */
static Status open_copy(const char *path, int *descriptor)
{
    char *data = NULL;
    size_t bytes = 0;
    TRY(current_overlay->read(path, UINT32_MAX, &data, &bytes));
    *descriptor = memfd_create("copy", MFD_CLOEXEC);
    Status status = *descriptor < 0 ? read_failure(errno, path)
                                    : file_write_at(*descriptor, data, bytes, 0, "a copy in memory");
    if (status != STATUS_OK && *descriptor >= 0) {
        close(*descriptor);
        *descriptor = -1;
    }
    free(data);
    return status;
}

Status file_open(const char *path, int *descriptor)
{
    if (is_covered(path))
        return open_copy(path, descriptor);
    if (folder_exists(path))
        return read_failure(EISDIR, path);
    *descriptor = open(path, O_RDONLY | O_CLOEXEC);
    return *descriptor < 0 ? read_failure(errno, path) : STATUS_OK;
}

FILE *file_open_stream(const char *path)
{
    int descriptor = -1;
    FILE *stream = file_open(path, &descriptor) == STATUS_OK ? fdopen(descriptor, "r") : NULL;
    if (!stream && descriptor >= 0)
        close(descriptor);
    return stream;
}

/* Pipes and the files in /proc report no size, so the size is only a first guess. */
static Status read_to_end(int descriptor, const char *path, size_t limit, Text *contents)
{
    struct stat facts;
    size_t expected = fstat(descriptor, &facts) == 0 ? (size_t)facts.st_size : 0;
    while (expected <= limit && contents->length <= limit) {
        if (contents->length + 1 >= contents->capacity) {
            size_t capacity = contents->capacity ? 2 * contents->capacity : expected + FIRST_READ_BYTES;
            char *larger = realloc(contents->data, capacity);
            if (!larger)
                return read_failure(ENOMEM, path);
            contents->data = larger;
            contents->capacity = capacity;
        }
        ssize_t got =
            read(descriptor, contents->data + contents->length, contents->capacity - contents->length - 1);
        if (got == 0) {
            contents->data[contents->length] = '\0';
            return STATUS_OK;
        }
        if (got > 0)
            contents->length += (size_t)got;
        else if (errno != EINTR)
            return read_failure(errno, path);
    }
    return FAIL(STATUS_BAD_INPUT, "%s is larger than %s; is it the right file?", path, text_size(limit).text);
}

Status file_read(const char *path, size_t limit, char **data, size_t *bytes)
{
    if (is_covered(path))
        return current_overlay->read(path, limit, data, bytes ? bytes : &(size_t){0});
    int descriptor = -1;
    TRY(file_open(path, &descriptor));
    Text contents = {0};
    Status status = read_to_end(descriptor, path, limit, &contents);
    close(descriptor);
    if (status != STATUS_OK)
        text_free(&contents);
    *data = contents.data;
    if (bytes)
        *bytes = contents.length;
    return status;
}

Status file_read_at(int descriptor, void *data, size_t bytes, uint64_t offset, const char *path)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(descriptor, (char *)data + done, bytes - done, (off_t)(offset + done));
        if (got == 0)
            return FAIL(STATUS_FAILED, "%s became shorter while it was being read", path);
        if (got > 0)
            done += (size_t)got;
        else if (errno != EINTR)
            return FAIL_ERRNO(errno, "cannot read %s", path);
    }
    return STATUS_OK;
}

Status file_write_at(int descriptor, const void *data, size_t bytes, uint64_t offset, const char *path)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t put = pwrite(descriptor, (const char *)data + done, bytes - done, (off_t)(offset + done));
        if (put >= 0)
            done += (size_t)put;
        else if (errno != EINTR)
            return FAIL_ERRNO(errno, "cannot write %s", path);
    }
    return STATUS_OK;
}

/* A process id would not be unique among the machines and containers that share a folder. */
static char *temporary_beside(const char *path)
{
    unsigned long long unique = 0;
    if (getrandom(&unique, sizeof unique, GRND_NONBLOCK) != sizeof unique)
        unique = (unsigned long long)gettid();
    char *folder = path_folder(path);
    char *temporary = string_format("%s/" TEMPORARY_PREFIX "%016llx" TEMPORARY_SUFFIX, folder, unique);
    free(folder);
    return temporary;
}

static Status sync_parent(const char *path)
{
    char *folder = path_folder(path);
    Status status = folder_sync(folder);
    free(folder);
    return status;
}

static Status rename_durably(const char *temporary, const char *path)
{
    if (rename(temporary, path) != 0)
        return FAIL_ERRNO(errno, "cannot write %s", path);
    return sync_parent(path);
}

Status file_begin(const char *path, FileWriter *writer)
{
    struct stat facts;
    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return FAIL(STATUS_BAD_INPUT, "cannot write %s: it is %s; name an ordinary file", path,
                    S_ISDIR(facts.st_mode) ? "a folder" : "a device, pipe or socket");
    char *temporary = temporary_beside(path);
    int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0) {
        Status status = FAIL_ERRNO(errno, "cannot write %s", path);
        free(temporary);
        return status;
    }
    *writer = (FileWriter){.descriptor = descriptor, .path = string_copy(path), .temporary = temporary};
    return STATUS_OK;
}

Status file_append(FileWriter *writer, const void *data, size_t bytes)
{
    TRY(file_write_at(writer->descriptor, data, bytes, writer->bytes, writer->path));
    writer->bytes += bytes;
    return STATUS_OK;
}

Status file_finish(FileWriter *writer, Status status)
{
    if (status == STATUS_OK && fsync(writer->descriptor) != 0)
        status = FAIL_ERRNO(errno, "cannot write %s", writer->path);
    if (close(writer->descriptor) != 0 && status == STATUS_OK)
        status = FAIL_ERRNO(errno, "cannot write %s", writer->path);
    if (status == STATUS_OK)
        status = rename_durably(writer->temporary, writer->path);
    if (status != STATUS_OK)
        unlink(writer->temporary);
    free(writer->path);
    free(writer->temporary);
    *writer = (FileWriter){.descriptor = -1};
    return status;
}

Status file_write(const char *path, const void *data, size_t bytes)
{
    FileWriter writer;
    TRY(file_begin(path, &writer));
    return file_finish(&writer, file_append(&writer, data, bytes));
}

Status file_create(const char *path, const void *data, size_t bytes)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return FAIL_ERRNO(errno, "cannot create %s", path);
    Status status = file_write_at(descriptor, data, bytes, 0, path);
    if (close(descriptor) != 0 && status == STATUS_OK)
        status = FAIL_ERRNO(errno, "cannot write %s", path);
    if (status != STATUS_OK)
        unlink(path);
    return status;
}

static Status append_rest_of(FileWriter *writer, int source, const char *source_path)
{
    char *buffer = memory_new(COPY_BYTES, 1);
    Status status = STATUS_OK;
    for (ssize_t got = 1; got != 0 && status == STATUS_OK;) {
        got = read(source, buffer, COPY_BYTES);
        if (got > 0)
            status = file_append(writer, buffer, (size_t)got);
        else if (got < 0 && errno != EINTR)
            status = FAIL_ERRNO(errno, "cannot read %s", source_path);
    }
    free(buffer);
    return status;
}

static Status copy_durably(const char *existing, const char *path)
{
    int source = -1;
    TRY(file_open(existing, &source));
    FileWriter writer;
    Status status = file_begin(path, &writer);
    if (status == STATUS_OK)
        status = file_finish(&writer, append_rest_of(&writer, source, existing));
    close(source);
    return status;
}

Status file_link(const char *existing, const char *path)
{
    char *temporary = temporary_beside(path);
    bool linked = linkat(AT_FDCWD, existing, AT_FDCWD, temporary, AT_SYMLINK_FOLLOW) == 0;
    Status status = linked ? rename_durably(temporary, path) : copy_durably(existing, path);
    /* Renaming one link of a file onto another succeeds and leaves both. */
    unlink(temporary);
    free(temporary);
    return status;
}

static Status make_one_folder(const char *path)
{
    if (folder_exists(path))
        return STATUS_OK;
    if (mkdir(path, 0777) == 0)
        return sync_parent(path);
    int number = errno;
    return folder_exists(path) ? STATUS_OK : FAIL_ERRNO(number, "cannot create the folder %s", path);
}

Status folder_make(const char *path)
{
    char *prefix = string_copy(path);
    Status status = STATUS_OK;
    for (char *end = prefix; *end && status == STATUS_OK; end++) {
        if (*end == '/' && end > prefix) {
            *end = '\0';
            status = make_one_folder(prefix);
            *end = '/';
        }
    }
    free(prefix);
    return status == STATUS_OK ? make_one_folder(path) : status;
}

Status folder_sync(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int number = descriptor < 0 || fsync(descriptor) != 0 ? errno : 0;
    if (descriptor >= 0)
        close(descriptor);
    /* Some file systems cannot sync a folder, and some folders may be written but not opened. */
    if (number == 0 || number == EINVAL || number == ENOTSUP || number == EACCES)
        return STATUS_OK;
    return FAIL_ERRNO(number, "cannot write the folder %s", path);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

Status folder_list(const char *path, FolderListing *listing)
{
    *listing = (FolderListing){0};
    if (is_covered(path))
        return current_overlay->list(path, listing);
    DIR *folder = opendir(path);
    if (!folder)
        return read_failure(errno, path);
    const struct dirent *entry = NULL;
    for (errno = 0; (entry = readdir(folder)); errno = 0) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            folder_listing_add(listing, string_copy(entry->d_name));
    }
    int number = errno;
    closedir(folder);
    if (number != 0) {
        folder_listing_free(listing);
        return read_failure(number, path);
    }
    if (listing->count > 0)
        qsort(listing->names, listing->count, sizeof(char *), compare_names);
    return STATUS_OK;
}

void folder_listing_add(FolderListing *listing, char *name)
{
    listing->names = memory_grow(listing->names, &listing->capacity, listing->count + 1, sizeof(char *));
    listing->names[listing->count++] = name;
}

void folder_listing_free(FolderListing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->names[i]);
    free(listing->names);
    *listing = (FolderListing){0};
}

void folder_sweep(const char *path)
{
    FolderListing listing;
    if (folder_list(path, &listing) != STATUS_OK)
        return;
    for (size_t i = 0; i < listing.count; i++) {
        if (fnmatch(TEMPORARY_PREFIX "*" TEMPORARY_SUFFIX, listing.names[i], 0) != 0)
            continue;
        char *stale = path_join(path, listing.names[i]);
        unlink(stale);
        free(stale);
    }
    folder_listing_free(&listing);
}
