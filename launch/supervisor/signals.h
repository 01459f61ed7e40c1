/* The signals that the supervisor takes through a descriptor. */
#ifndef LAUNCH_SUPERVISOR_SIGNALS_H
#define LAUNCH_SUPERVISOR_SIGNALS_H

#include <signal.h>

#include "base/error.h"

sigset_t signals_handled(void);

/* Comes first. Keeps SIGUSR1, which asks for no end, for the loop; the others still end the process. */
void signals_prepare(void);

/* From now on they all wait at `*descriptor`. */
Status signals_catch(int *descriptor);

/* The number of the next one, or 0. Never blocks. */
int signals_next(int descriptor);

/* For a command that goes on to print a result: it may wait for its reader, and a signal must end that. */
void signals_release(void);

/* For a long wait before signals_catch: keeps the signals pending until signals_release, and tells which of
 * them asks for a stop, or 0. */
void signals_hold(void);
int signals_pending_stop(void);

#endif
