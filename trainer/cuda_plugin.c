/* Loads the CUDA backend, which is a plug-in so that one build starts with and without a GPU. */
#include "ipc/plugin.h"
#include "trainer/backend.h"

Status cuda_backend_load(const BackendTable **table, int *devices)
{
    void *entry = NULL;
    TRY(plugin_load(CUDA_PLUGIN_FILE, CUDA_PLUGIN_ENTRY, &entry));
    const BackendTable *loaded = ((BackendEntry *)entry)();
    if (loaded->version != BACKEND_TABLE_VERSION)
        return FAIL(STATUS_FAILED, CUDA_PLUGIN_FILE " is from another version of Millrace; build it again");
    Status status = loaded->count_devices(devices);
    if (status != STATUS_OK)
        return FAIL(status, "%s", loaded->error_message());
    *table = loaded;
    return STATUS_OK;
}
