/* What arrives on the control socket. */
#ifndef LAUNCH_SUPERVISOR_MESSAGES_H
#define LAUNCH_SUPERVISOR_MESSAGES_H

#include "launch/supervisor/parts.h"

/* Hands each waiting message to the part that it concerns. Never blocks. */
void messages_receive(Supervisor *self);

#endif
