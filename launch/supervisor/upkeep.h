/* Folders that are moved or removed while the run goes on. */
#ifndef LAUNCH_SUPERVISOR_UPKEEP_H
#define LAUNCH_SUPERVISOR_UPKEEP_H

#include "launch/supervisor/report.h"

typedef struct {
    const Launch *launch;
    const Lifecycle *run;
    Listener *listener;
    Stages *stages;
    Folder *folder;
    Requests *requests;
    const Report *report;

    double looked_at;
} Upkeep;

/* Lets commands find the run by the file that it was started from. */
void upkeep_label(const Upkeep *self);
void upkeep_tend(Upkeep *self);

#endif
