/* The run's state table. */
#ifndef LAUNCH_SUPERVISOR_STATES_H
#define LAUNCH_SUPERVISOR_STATES_H

#include "launch/supervisor/parts.h"

void states_begin(Supervisor *self);

/* Makes every transition that is due. */
void states_advance(Supervisor *self);

#endif
