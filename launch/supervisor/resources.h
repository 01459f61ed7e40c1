/* What "auto" means on this machine: the device, the number of ranks, and the threads of each stage. */
#ifndef LAUNCH_SUPERVISOR_RESOURCES_H
#define LAUNCH_SUPERVISOR_RESOURCES_H

#include "base/machine.h"
#include "launch/supervisor/launch.h"

typedef struct {
    Machine machine;  /* as it was at launch */
    char no_gpu[256]; /* why run.device = "auto" came to mean the CPU */
} Resources;

/* Writes the device and the ranks into the brief. */
Status resources_choose(Resources *self, Launch *launch);
int resources_threads(const Resources *self, const Brief *brief, int row);

/* The GPUs that run.device lets the launch have. `*devices` starts at 0. */
Status resources_count_devices(Resources *self, const Launch *launch, int64_t *devices);

/* What data.threads = "auto" comes to for a run that has so many cores. */
int resources_decoders(int cores, DeviceKind device, int ranks);

#endif
