/* The run's lock, as open file description locks on two bytes: they can be inherited, and tested without
 * being taken. */
#include "launch/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/held.h"
#include "base/path.h"

enum { BYTE_SUPERVISOR, BYTE_WRITERS };

/* The text is padded to one length and overwritten in place, which a full disk still allows. */
enum { LOCK_TEXT_BYTES = 128 };

static struct flock byte_lock(int byte)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

/* A file system without locks cannot refuse, and is no reason not to train. */
static bool take_byte(int descriptor, int byte)
{
    struct flock lock = byte_lock(byte);
    return fcntl(descriptor, F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

static int open_lock(const char *folder, int flags)
{
    char *path = path_join(folder, RUN_LOCK);
    int descriptor = open(path, flags | O_CLOEXEC, 0666);
    free(path);
    return descriptor;
}

bool lock_marks(const char *folder)
{
    return folder_holds(folder, RUN_LOCK);
}

static Status open_and_take(const char *folder, const char *runtime_dir, RunLock *lock)
{
    lock->supervisor = open_lock(folder, O_RDWR | O_CREAT);
    lock->writers = lock->supervisor < 0 ? -1 : open_lock(folder, O_RDWR);
    if (lock->writers < 0)
        return FAIL_ERRNO(errno, "cannot write in the run folder %s", path_brief(folder));
    if (!take_byte(lock->supervisor, BYTE_SUPERVISOR))
        return FAIL(STATUS_BAD_INPUT,
                    "%s is already running; watch it with `launch status`, end it with `launch stop`, or "
                    "choose another run.dir",
                    path_brief(folder));
    char text[LOCK_TEXT_BYTES] = {0};
    snprintf(text, sizeof text, "%s\n", runtime_dir);
    return file_write_at(lock->supervisor, text, sizeof text, 0, folder);
}

Status lock_take(const char *folder, const char *runtime_dir, RunLock *lock)
{
    Status status = open_and_take(folder, runtime_dir, lock);
    if (status != STATUS_OK)
        lock_release(lock);
    return status;
}

bool lock_take_writers(RunLock *lock)
{
    return take_byte(lock->writers, BYTE_WRITERS);
}

/* The name is looked at first, because that cannot wait for a disk. */
bool lock_is_removed(const RunLock *lock)
{
    char name[PATH_MAX];
    held_name(lock->supervisor, name);
    struct stat facts;
    return strcmp(path_name(name), RUN_LOCK) != 0 &&
           (fstat(lock->supervisor, &facts) != 0 || facts.st_nlink == 0);
}

void lock_release(RunLock *lock)
{
    if (lock->writers >= 0)
        close(lock->writers);
    if (lock->supervisor >= 0)
        close(lock->supervisor);
    *lock = RUN_LOCK_NONE;
}

bool lock_is_held(const char *folder, char runtime_dir[PATH_MAX])
{
    int descriptor = open_lock(folder, O_RDONLY);
    if (descriptor < 0)
        return false;
    struct flock lock = byte_lock(BYTE_SUPERVISOR);
    bool held = fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    if (held && runtime_dir) {
        ssize_t bytes = pread(descriptor, runtime_dir, LOCK_TEXT_BYTES, 0);
        runtime_dir[bytes > 0 ? bytes : 0] = '\0';
        runtime_dir[strcspn(runtime_dir, "\n")] = '\0';
    }
    close(descriptor);
    return held;
}
