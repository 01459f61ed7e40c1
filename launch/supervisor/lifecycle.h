/* How far a launch has come and how it ends: the facts that the parts of the supervisor share. */
#ifndef LAUNCH_SUPERVISOR_LIFECYCLE_H
#define LAUNCH_SUPERVISOR_LIFECYCLE_H

#include "launch/supervisor/launch.h"

/* From RUN_STOPPING on, no state leads back to an earlier one. */
typedef enum {
    RUN_NONE,
    RUN_ASSEMBLING, /* the loader indexes the data, and the nodes come together */
    RUN_PLANNING,   /* the ranks describe themselves */
    RUN_WORKING,
    RUN_RECOVERING, /* the ranks are killed and reaped */
    RUN_HALTING,    /* they snapshot and exit, to be restarted */
    RUN_SWITCHING,  /* an edit waits for its checkpoint */
    RUN_STOPPING,   /* they checkpoint and exit, for good */
    RUN_CLEARING,   /* any that are left are killed and reaped */
    RUN_DRAINING,   /* the logger and the checkpointer catch up */
    RUN_MIRRORING,  /* then the mirror does */
    RUN_FINISHING,  /* and they exit */
    RUN_KILLING,
    RUN_ENDED,
    RUN_STATE_COUNT,
} RunState;

/* What moves a run on, in order of precedence. One stays raised until it is lowered, so a state may leave it
 * to another. */
typedef enum {
    TRIGGER_QUIT,     /* a second Ctrl-C */
    TRIGGER_ABORT,    /* end without asking the ranks */
    TRIGGER_FINISHED, /* the ranks have done all that there was to do */
    TRIGGER_STOP,
    TRIGGER_LOST, /* this generation of ranks cannot go on */
    TRIGGER_RESTART,
    TRIGGER_DONE, /* what the state waits for has happened */
    TRIGGER_TIMEOUT,
    TRIGGER_COUNT,
} Trigger;

typedef struct {
    /* Seconds by the loop's own ticks, so that time spent suspended does not count. */
    double now;
    RunState state;
    double entered_at;
    bool raised[TRIGGER_COUNT];

    bool indexed;        /* the loader has described the data */
    bool sized;          /* the segments have been sized */
    bool begun;          /* all stages have been ready at once */
    json_t *description; /* the first local rank's */
    int64_t step;
    int64_t highest_step; /* which a rollback does not lower */
    int64_t durable_step; /* of the newest checkpoint */

    bool complete;         /* the schedule's end has been reached */
    bool distrusted;       /* a rank has given up, so even a finite snapshot may have diverged */
    int stop_signal;       /* 0 if none came */
    double interrupted_at; /* the first SIGINT; infinite until then */
    Status status;
    char *failure;
} Lifecycle;

void lifecycle_init(Lifecycle *run);
void lifecycle_free(Lifecycle *run);

/* For the state table alone. */
void lifecycle_enter(Lifecycle *run, RunState state);
const char *lifecycle_state_name(const Lifecycle *run);

/* Ends the run with this status and the current error message, unless it has failed already. */
void lifecycle_fail(Lifecycle *run, Status status);

/* A node that is `led` leaves the stop to its leader. */
void lifecycle_stop_for_signal(Lifecycle *run, const Launch *launch, int number, bool led);

/* Whether the ranks have had their last chance to work. */
static inline bool lifecycle_is_ending(const Lifecycle *run)
{
    return run->state >= RUN_CLEARING;
}

/* An end by a signal or a lost node is no failure. */
static inline bool lifecycle_has_failed(const Lifecycle *run)
{
    return run->status != STATUS_OK && run->status != STATUS_INTERRUPTED;
}

#endif
