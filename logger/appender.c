/* Appending to a file, and cutting it back. */
#include "logger/appender.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"

Status appender_open(Appender *file, const char *path)
{
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return FAIL_ERRNO(errno, "cannot write %s", path);
    off_t bytes = lseek(descriptor, 0, SEEK_END);
    Status status = bytes < 0 ? FAIL_ERRNO(errno, "cannot write %s", path) : STATUS_OK;
    char *folder = path_folder(path);
    if (status == STATUS_OK)
        status = folder_sync(folder);
    free(folder);
    if (status == STATUS_OK)
        *file = (Appender){string_copy(path), descriptor, (uint64_t)bytes, file->pending};
    else
        close(descriptor);
    return status;
}

Status appender_commit(Appender *file)
{
    if (file->pending.length == 0)
        return STATUS_OK;
    TRY(file_write_at(file->descriptor, file->pending.data, file->pending.length, file->durable, file->path));
    if (fdatasync(file->descriptor) != 0)
        return FAIL_ERRNO(errno, "cannot write %s", file->path);
    file->durable += file->pending.length;
    text_truncate(&file->pending, 0);
    return STATUS_OK;
}

Status appender_cut(Appender *file, uint64_t bytes)
{
    if (ftruncate(file->descriptor, (off_t)bytes) != 0)
        return FAIL_ERRNO(errno, "cannot write %s", file->path);
    file->durable = bytes;
    return fdatasync(file->descriptor) == 0 ? STATUS_OK : FAIL_ERRNO(errno, "cannot write %s", file->path);
}

void appender_close(Appender *file)
{
    if (file->path)
        close(file->descriptor);
    free(file->path);
    text_free(&file->pending);
    *file = (Appender){0};
}
