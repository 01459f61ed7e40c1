/* What the user is told about the run. */
#ifndef LAUNCH_SUPERVISOR_REPORT_H
#define LAUNCH_SUPERVISOR_REPORT_H

#include "launch/console.h"
#include "launch/supervisor/nodes.h"
#include "launch/supervisor/resources.h"

/* How fast the run goes, for the time left. */
typedef struct {
    Progress progress;
    double since;
    int64_t since_step;
} Pace;

typedef struct {
    const Launch *launch;
    const Settings *settings;
    const Lifecycle *run;
    const Resources *resources;
    const Segments *segments;
    const Stages *stages;
    const Resume *resume;
    const Folder *folder;
    const Nodes *nodes;

    Pace pace;
} Report;

void report_init(Report *self);

/* Times the pace from this step on, as new ranks have taken over. */
void report_restart_pace(Report *self);

json_t *report_status(const Report *self);
void report_summary(const Report *self);
void report_progress(Report *self, const json_t *message);
void report_tick(Report *self);
void report_ending(const Report *self);

#endif
