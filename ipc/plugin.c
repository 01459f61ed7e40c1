/* Finds and loads a CUDA plug-in. */
#include "ipc/plugin.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"

static Status load_from(const char *path, const char *entry, void **function)
{
    if (access(path, F_OK) != 0)
        return FAIL(STATUS_FAILED, "this build has no CUDA support: there is no %s", path);
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!plugin)
        return FAIL(STATUS_FAILED, "cannot load the CUDA plug-in: %s", dlerror());
    *function = dlsym(plugin, entry);
    if (!*function)
        return FAIL(STATUS_FAILED, "%s is not a Millrace plug-in; build it again", path);
    return STATUS_OK;
}

Status plugin_load(const char *file, const char *entry, void **function)
{
    char program[PATH_MAX] = "";
    const char *folder = getenv(PLUGIN_FOLDER_VARIABLE);
    if (!folder || !*folder) {
        if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
            return FAIL_ERRNO(errno, "cannot tell which folder holds this program");
        folder = dirname(program);
    }
    char *path = string_format("%s/%s", folder, file);
    Status status = load_from(path, entry, function);
    free(path);
    return status;
}
