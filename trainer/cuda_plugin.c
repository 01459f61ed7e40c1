/* Loads the CUDA backend, which is a plug-in so that one build starts with and without a GPU. */
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/backend.h"

static Toolkit loaded_toolkit;

static Status load_from(Toolkit toolkit, const BackendTable **table, int *devices)
{
    void *entry = NULL;
    TRY(plugin_load(toolkit, CUDA_PLUGIN_FILE, CUDA_PLUGIN_ENTRY, &entry));
    const BackendTable *loaded = ((BackendEntry *)entry)();
    if (loaded->version != BACKEND_TABLE_VERSION)
        return FAIL(STATUS_FAILED, CUDA_PLUGIN_FILE " is from another version of Millrace; build it again");
    Status status = loaded->count_devices(devices);
    if (status != STATUS_OK)
        return FAIL(status, "%s", loaded->error_message());
    *table = loaded;
    loaded_toolkit = toolkit;
    return STATUS_OK;
}

/* The older build serves an older driver, and also a new one that has only CUDA 12's libraries beside it. */
Status cuda_backend_load(const BackendTable **table, int *devices)
{
    Status status = load_from(TOOLKIT_MAIN, table, devices);
    if (status == STATUS_OK || !plugin_exists(TOOLKIT_CUDA_12, CUDA_PLUGIN_FILE))
        return status;
    char *reason = string_copy(error_message());
    status = load_from(TOOLKIT_CUDA_12, table, devices);
    if (status != STATUS_OK && strcmp(reason, error_message()) != 0)
        error_set("%s. With the build for CUDA 12: %s", reason, error_message());
    free(reason);
    return status;
}

Toolkit cuda_backend_toolkit(void)
{
    return loaded_toolkit;
}
