/* A flat list of backend calls, prepared once and run many times. */
#ifndef TRAINER_PROGRAM_H
#define TRAINER_PROGRAM_H

#include "trainer/selftest/gate.h"

typedef struct {
    Backend *backend;
    Gate *gate; /* which each call must pass, or NULL */
    Job *jobs;
    size_t job_count;
    size_t job_capacity;
    size_t scratch_bytes; /* the most that any job needs */
    /* Set to replay the stretches between collectives as recordings, from the second run on. Operands and
     * scratch must then stay where they are until program_forget. */
    bool replay;
    bool has_run;
    Recording **recordings; /* by a stretch's first job */
} Program;

/* Prepares the call and appends it. Its operands may be given their memory later, in `jobs`. */
Status program_append(Program *program, const Call *call);

/* Queues every job. `scratch` is device memory of at least `scratch_bytes`. */
Status program_run(Program *program, void *scratch);

/* Runs the jobs with a fence after each, waits, and tells how long each took. */
typedef void JobTimer(void *context, const Job *job, double seconds);
Status program_time(Program *program, void *scratch, JobTimer *timer, void *context);

/* Drops the recordings, so that the operands may move. */
void program_forget(Program *program);
void program_free(Program *program);

#endif
