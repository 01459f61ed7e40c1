/* What a folder shows of an earlier run. */
#ifndef LAUNCH_SUPERVISOR_HISTORY_H
#define LAUNCH_SUPERVISOR_HISTORY_H

#include <stdbool.h>

#include "base/error.h"

/* Whether Millrace has logged there. */
bool history_has_events(const char *folder);

/* Refuses to start anew over the metrics of a run that has had a checkpoint. */
Status history_protect(const char *folder);

#endif
