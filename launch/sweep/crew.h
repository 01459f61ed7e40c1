/* Launches trials as a user would, several at once, and waits for them. */
#ifndef LAUNCH_SWEEP_CREW_H
#define LAUNCH_SWEEP_CREW_H

#include "launch/sweep/trial.h"

typedef struct {
    const char *run; /* RUN */
    Shares shares;
    int signals;   /* from signals_catch */
    bool is_quiet; /* it tells only of harm */
} Crew;

/* Brings each trial that is not out to its `stop_at`. One that comes to harm is out, and the others go on. A
 * signal stops them all with a checkpoint, and is STATUS_INTERRUPTED. If this process is killed, so are their
 * launchers, whose stages then write a checkpoint. */
Status crew_run(const Crew *crew, Trial *trials, size_t count);

#endif
