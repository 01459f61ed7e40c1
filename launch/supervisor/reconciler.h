/* Brings each stage's process in line with what is wanted of it. */
#ifndef LAUNCH_SUPERVISOR_RECONCILER_H
#define LAUNCH_SUPERVISOR_RECONCILER_H

#include "launch/supervisor/deaths.h"
#include "launch/supervisor/folder.h"
#include "launch/supervisor/resources.h"

typedef struct {
    const Launch *launch;
    Lifecycle *run;
    const Resources *resources;
    Segments *segments;
    Stages *stages;
    const Folder *folder;
    Deaths *deaths;
} Reconciler;

/* Spawns, briefs, starts and buries whichever are due. Returns whether any was buried. */
bool reconciler_tend(Reconciler *self);

#endif
