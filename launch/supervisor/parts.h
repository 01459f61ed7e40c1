/* The supervisor's parts, for the three files that drive them: supervisor.c, messages.c and states.c.
 *
 * Everything happens in one poll loop. Signals, exits, messages and ticks only record facts and raise
 * triggers; states.c then moves the run through its table, and the reconciler brings each process in line
 * with what is wanted of it.
 *
 * No part sees this struct. Each begins with pointers to those that it uses, which are all listed before it.
 */
#ifndef LAUNCH_SUPERVISOR_PARTS_H
#define LAUNCH_SUPERVISOR_PARTS_H

#include "launch/supervisor/reconciler.h"
#include "launch/supervisor/report.h"
#include "launch/supervisor/upkeep.h"

typedef struct {
    Launch *launch;
    Settings *settings; /* in force; the brief's */
    int signals;        /* a signalfd */

    Lifecycle run;
    Resources resources;
    Listener listener;
    Segments segments;
    Stages stages;
    Resume resume;
    Mirroring mirroring;
    Folder folder;
    Store store;
    Deaths deaths;
    Watch watch;
    Edits edits;
    Requests requests;
    Nodes nodes;
    Report report;
    Upkeep upkeep;
    Reconciler reconciler;
} Supervisor;

#endif
