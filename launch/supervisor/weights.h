/* The file that model.weights stands for. */
#ifndef LAUNCH_SUPERVISOR_WEIGHTS_H
#define LAUNCH_SUPERVISOR_WEIGHTS_H

#include "launch/supervisor/launch.h"

/* Puts its path in the brief, once the checkpoint to start from has been chosen. Weights on the hub are
 * fetched if a rank of this node will read them. */
Status weights_provide(Launch *launch);

/* The same for an hf:// name, needed or not. After a failure the signals stay held, so that the launch lives
 * to report it. */
Status weights_fetch(Launch *launch, const char *name);

#endif
