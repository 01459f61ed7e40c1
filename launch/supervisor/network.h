/* The description of the imported network, for the brief. */
#ifndef LAUNCH_SUPERVISOR_NETWORK_H
#define LAUNCH_SUPERVISOR_NETWORK_H

#include "launch/supervisor/launch.h"

/* Call it once the checkpoint to start from is chosen: that has its own network, and needs no file. */
Status network_provide(Launch *launch);

#endif
