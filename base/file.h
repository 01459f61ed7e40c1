/* Reading files whole, writing them durably, and folders.
 *
 * A path that does not exist or may not be read is STATUS_BAD_INPUT; whatever goes wrong while writing is
 * STATUS_FAILED. Every message names the file. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

/* Both follow symbolic links. A file is anything but a folder. */
bool file_exists(const char *path);
bool folder_exists(const char *path);

/* Whether there is a file `name` within the folder. */
bool folder_holds(const char *folder, const char *name);

/* Whether both names lead to one file. */
bool file_is_same(const char *a, const char *b);

/* Opens for reading. */
Status file_open(const char *path, int *descriptor);

/* The same as a stream, or NULL. */
FILE *file_open_stream(const char *path);

/* Reads all of a file of at most `limit` bytes, and adds a NUL. The caller frees `*data`. `bytes` may be
 * NULL. */
Status file_read(const char *path, size_t limit, char **data, size_t *bytes);

/* Transfer exactly `bytes` at `offset`. `path` is for messages. */
Status file_read_at(int descriptor, void *data, size_t bytes, uint64_t offset, const char *path);
Status file_write_at(int descriptor, const void *data, size_t bytes, uint64_t offset, const char *path);

/* A file being written under a hidden name. Whatever happens, `path` is either as it was or complete.
 *
 *     FileWriter writer;
 *     TRY(file_begin(path, &writer));
 *     return file_finish(&writer, write_contents(&writer));
 */
typedef struct {
    int descriptor;
    uint64_t bytes;
    char *path;
    char *temporary;
} FileWriter;

Status file_begin(const char *path, FileWriter *writer);
Status file_append(FileWriter *writer, const void *data, size_t bytes);

/* If `status` is STATUS_OK, makes the file durable under its name. Otherwise discards it and returns
 * `status`. */
Status file_finish(FileWriter *writer, Status status);

/* All three steps at once. */
Status file_write(const char *path, const void *data, size_t bytes);

/* Creates a file that must not exist, without waiting for the disk: for many small files. */
Status file_create(const char *path, const void *data, size_t bytes);

/* Durably gives `existing` the name `path` too: by a hard link, or a copy where there are none. */
Status file_link(const char *existing, const char *path);

/* Makes the folder and any missing parents, durably. It may exist already. */
Status folder_make(const char *path);

/* Makes the creation, renaming and removal of the folder's entries durable. */
Status folder_sync(const char *path);

typedef struct {
    char **names;
    size_t count;
    size_t capacity;
} FolderListing;

/* Every name but "." and "..", in byte order. */
Status folder_list(const char *path, FolderListing *listing);
void folder_listing_add(FolderListing *listing, char *name); /* takes `name` over */
void folder_listing_free(FolderListing *listing);

/* Files that the kernel does not know of, such as those in an archive. While a thread has an overlay, that
 * answers for the paths which it covers in file_exists, folder_exists, folder_holds, file_open, file_read and
 * folder_list. */
typedef struct {
    bool (*covers)(const char *path);
    bool (*is_file)(const char *path);
    bool (*is_folder)(const char *path);
    Status (*read)(const char *path, size_t limit, char **data, size_t *bytes);
    Status (*list)(const char *path, FolderListing *listing);
} FileOverlay;

/* NULL takes it away. */
void file_set_overlay(const FileOverlay *overlay);

/* Removes what killed FileWriters left behind. Nobody may be writing in the folder. */
void folder_sweep(const char *path);

#endif
