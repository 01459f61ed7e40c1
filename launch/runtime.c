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

#define NAME_PREFIX "millrace-sockets-"

/* A socket's whole path must fit in 107 bytes. */
enum { PARENT_MAX_BYTES = 60 };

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

/* A launcher locks its folder before it binds, so an unlocked one with a socket has been abandoned. */
static void remove_if_abandoned(const char *folder)
{
    struct stat info;
    if (lstat(folder, &info) != 0 || info.st_uid != geteuid())
        return;
    char *control = string_format("%s/" RUNTIME_CONTROL, folder);
    bool bound = lstat(control, &info) == 0 && S_ISSOCK(info.st_mode);
    free(control);
    int descriptor = bound ? open_and_lock(folder, LOCK_EX | LOCK_NB) : -1;
    if (descriptor >= 0)
        runtime_remove(folder, descriptor);
}

static void sweep(const char *parent)
{
    char *pattern = string_format("%s/" NAME_PREFIX "??????", parent);
    glob_t found = {0};
    if (glob(pattern, GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            remove_if_abandoned(found.gl_pathv[i]);
    globfree(&found);
    free(pattern);
}

/* Not $XDG_RUNTIME_DIR, which is removed at logout from under a detached run. */
Status runtime_create(char folder[PATH_MAX], int *descriptor)
{
    const char *parents[] = {getenv("TMPDIR"), "/tmp", "/dev/shm"};
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        if (!parents[i] || parents[i][0] != '/' || strlen(parents[i]) > PARENT_MAX_BYTES)
            continue;
        sweep(parents[i]);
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

char *runtime_endpoint(const char *folder)
{
    return string_format("ipc://%s/" RUNTIME_CONTROL, folder);
}
