/* Making and removing runtime folders. */
#include "launch/runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "launch/lock.h"

#define NAME_PREFIX "millrace-sockets-"
#define LABEL_FILE "settings"
#define LABEL_FOLDER "run"

/* A socket's whole path must fit in 107 bytes. */
enum { PARENT_MAX_BYTES = 60, MOST_PARENTS = 3 };

static int open_and_lock(const char *folder, int how)
{
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (descriptor >= 0 && flock(descriptor, how) != 0) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}

void runtime_remove(const char *folder, int descriptor)
{
    FolderListing listing;
    if (folder_list(folder, &listing) == STATUS_OK) {
        for (size_t i = 0; i < listing.count; i++)
            unlinkat(descriptor, listing.names[i], 0);
        folder_listing_free(&listing);
    }
    rmdir(folder);
    close(descriptor);
}

/* Not $XDG_RUNTIME_DIR, which is removed at logout from under a detached run. */
static size_t list_parents(const char *parents[MOST_PARENTS])
{
    const char *preferred = getenv("TMPDIR");
    size_t count = 0;
    if (preferred && preferred[0] == '/' && strlen(preferred) <= PARENT_MAX_BYTES &&
        !file_is_same(preferred, "/tmp"))
        parents[count++] = preferred;
    parents[count++] = "/tmp";
    parents[count++] = "/dev/shm";
    return count;
}

/* Every user's. */
static glob_t list_folders(void)
{
    const char *parents[MOST_PARENTS];
    size_t count = list_parents(parents);
    glob_t found = {0};
    for (size_t i = 0; i < count; i++) {
        char *pattern = string_format("%s/" NAME_PREFIX "??????", parents[i]);
        glob(pattern, GLOB_NOSORT | (i ? GLOB_APPEND : 0), NULL, &found);
        free(pattern);
    }
    return found;
}

static bool is_ours(const char *folder)
{
    struct stat info;
    return lstat(folder, &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid();
}

/* A launcher locks its folder before it binds, so an unlocked one with a socket has been abandoned. */
static void remove_abandoned(void)
{
    glob_t folders = list_folders();
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        const char *folder = folders.gl_pathv[i];
        char *control = path_join(folder, RUNTIME_CONTROL);
        int descriptor =
            is_ours(folder) && file_exists(control) ? open_and_lock(folder, LOCK_EX | LOCK_NB) : -1;
        if (descriptor >= 0)
            runtime_remove(folder, descriptor);
        free(control);
    }
    globfree(&folders);
}

Status runtime_create(char folder[PATH_MAX], int *descriptor)
{
    remove_abandoned();
    const char *parents[MOST_PARENTS];
    size_t count = list_parents(parents);
    for (size_t i = 0; i < count; i++) {
        snprintf(folder, PATH_MAX, "%s/" NAME_PREFIX "XXXXXX", parents[i]);
        if (!mkdtemp(folder))
            continue;
        *descriptor = open_and_lock(folder, LOCK_EX);
        if (*descriptor >= 0)
            return STATUS_OK;
        rmdir(folder);
    }
    return FAIL_ERRNO(errno, "cannot make a folder for sockets; set TMPDIR to a short, writable path");
}

Status runtime_restore(const char *folder, int *descriptor)
{
    char *parent = path_folder(folder);
    Status status = folder_make(parent);
    free(parent);
    TRY(status);
    if (mkdir(folder, S_IRWXU) != 0 && (errno != EEXIST || !is_ours(folder)))
        return FAIL_ERRNO(errno, "the run's sockets were removed, and %s cannot be made again", folder);
    close(*descriptor);
    *descriptor = open_and_lock(folder, LOCK_EX | LOCK_NB);
    return *descriptor >= 0 ? STATUS_OK : FAIL_ERRNO(errno, "cannot lock %s", folder);
}

void runtime_label(int descriptor, const char *file, const char *run_folder)
{
    unlinkat(descriptor, LABEL_FILE, 0);
    unlinkat(descriptor, LABEL_FOLDER, 0);
    char *absolute = path_absolute(file, NULL);
    if (symlinkat(run_folder, descriptor, LABEL_FOLDER) != 0 ||
        symlinkat(absolute, descriptor, LABEL_FILE) != 0)
        unlinkat(descriptor, LABEL_FOLDER, 0);
    free(absolute);
}

bool runtime_find(const char *file, char run_folder[PATH_MAX])
{
    glob_t folders = list_folders();
    int matches = 0;
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        char *source = path_join(folders.gl_pathv[i], LABEL_FILE);
        char *target = path_join(folders.gl_pathv[i], LABEL_FOLDER);
        char found[PATH_MAX];
        if (is_ours(folders.gl_pathv[i]) && file_is_same(source, file) && realpath(target, found) &&
            lock_is_held(found, NULL)) {
            memcpy(run_folder, found, sizeof found);
            matches++;
        }
        free(source);
        free(target);
    }
    globfree(&folders);
    return matches == 1;
}

char *runtime_endpoint(const char *folder)
{
    return string_format("ipc://%s/" RUNTIME_CONTROL, folder);
}
