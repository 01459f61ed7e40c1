/* The loader's side of CUDA IPC: copying batches into slots that a trainer owns on its GPU.
 *
 * The calls go through a small plug-in, so the loader itself links no CUDA. If any of them fails, the batch
 * is published with `on_device` unset and the trainer uploads it from the ring. */
#ifndef IPC_DEVICE_H
#define IPC_DEVICE_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Slot i of the ring has its twin at i * slot_bytes in the memory that `handle` opens. */
typedef struct {
    int32_t device;
    int32_t toolkit; /* whose plug-in the trainer uses, as in ipc/plugin.h */
    uint64_t slot_bytes;
    unsigned char handle[64];
} DeviceOffer;

typedef struct DeviceSlots DeviceSlots;

/* `ring_memory` is the loader's mapping of the ring, which is pinned if that can be done. */
Status device_slots_open(const DeviceOffer *offer, void *ring_memory, size_t ring_bytes, DeviceSlots **slots);

/* Returns when the bytes have arrived. Any thread may call it. */
Status device_slots_write(DeviceSlots *slots, int index, const void *payload, size_t bytes);
void device_slots_close(DeviceSlots *slots);

#endif
