/* Forwards the loader's CUDA IPC calls to their plug-in. */
#include "ipc/device.h"

#include <stdlib.h>

#include "base/memory.h"
#include "ipc/cuda/slots.h"
#include "ipc/plugin.h"

struct DeviceSlots {
    const SlotsTable *table;
    void *opened;
};

static Status check(const SlotsTable *table, Status status)
{
    return status == STATUS_OK ? STATUS_OK : FAIL(status, "%s", table->error_message());
}

Status device_slots_open(const DeviceOffer *offer, void *ring_memory, size_t ring_bytes, DeviceSlots **slots)
{
    void *entry = NULL;
    TRY(plugin_load((Toolkit)offer->toolkit, SLOTS_PLUGIN_FILE, SLOTS_PLUGIN_ENTRY, &entry));
    const SlotsTable *table = ((SlotsEntry *)entry)();
    if (table->version != SLOTS_TABLE_VERSION)
        return FAIL(STATUS_FAILED, SLOTS_PLUGIN_FILE " is from another version of Millrace; build it again");
    void *opened = NULL;
    TRY(check(table, table->open(offer, ring_memory, ring_bytes, &opened)));
    *slots = memory_new(1, sizeof **slots);
    **slots = (DeviceSlots){table, opened};
    return STATUS_OK;
}

Status device_slots_write(DeviceSlots *slots, int index, const void *payload, size_t bytes)
{
    return check(slots->table, slots->table->write(slots->opened, index, payload, bytes));
}

void device_slots_close(DeviceSlots *slots)
{
    if (!slots)
        return;
    slots->table->close(slots->opened);
    free(slots);
}
