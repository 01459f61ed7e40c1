/* The supervisor as commands use it: describe a launch, run it, read what the stages found. */
#ifndef LAUNCH_SUPERVISOR_SUPERVISOR_H
#define LAUNCH_SUPERVISOR_SUPERVISOR_H

#include "launch/supervisor/launch.h"

/* Returns when every stage has been reaped. STATUS_INTERRUPTED if a signal or a lost node ended the launch.
 */
Status supervisor_run(Launch *launch);

#endif
