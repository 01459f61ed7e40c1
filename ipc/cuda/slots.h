/* What the loader's CUDA plug-in exports. ipc/device.h states the contract of each function. */
#ifndef IPC_CUDA_SLOTS_H
#define IPC_CUDA_SLOTS_H

#include "ipc/device.h"

enum { SLOTS_TABLE_VERSION = 1 };

typedef struct {
    int version;
    /* The plug-in has its own copy of the error message; this reads it after a failure. */
    const char *(*error_message)(void);
    Status (*open)(const DeviceOffer *offer, void *ring_memory, size_t ring_bytes, void **slots);
    Status (*write)(void *slots, int index, const void *payload, size_t bytes);
    void (*close)(void *slots);
} SlotsTable;

#define SLOTS_PLUGIN_FILE "millrace-cuda-ipc.so"
#define SLOTS_PLUGIN_ENTRY "millrace_cuda_slots"
typedef const SlotsTable *SlotsEntry(void);

#endif
