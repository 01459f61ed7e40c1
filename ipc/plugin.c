/* Finds and loads a CUDA plug-in. */
#include "ipc/plugin.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"

static Status load_from(const char *path, const char *entry, void **function)
{
    if (!file_exists(path))
        return FAIL(STATUS_FAILED, "this build has no CUDA support: there is no %s", path);
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!plugin)
        return FAIL(STATUS_FAILED, "cannot load the CUDA plug-in: %s", dlerror());
    *function = dlsym(plugin, entry);
    if (!*function)
        return FAIL(STATUS_FAILED, "%s is not a Millrace plug-in; build it again", path);
    return STATUS_OK;
}

static char *plugin_path(Toolkit toolkit, const char *file)
{
    const char *folder = getenv(PLUGIN_FOLDER_VARIABLE);
    char *relative = string_format("%s%s", toolkit == TOOLKIT_CUDA_12 ? "cuda12/" : "", file);
    char *path = folder && *folder ? path_join(folder, relative) : path_beside_program(relative);
    free(relative);
    return path;
}

bool plugin_exists(Toolkit toolkit, const char *file)
{
    char *path = plugin_path(toolkit, file);
    bool exists = file_exists(path);
    free(path);
    return exists;
}

Status plugin_load(Toolkit toolkit, const char *file, const char *entry, void **function)
{
    char *path = plugin_path(toolkit, file);
    Status status = load_from(path, entry, function);
    free(path);
    return status;
}
