/* A flat list of backend calls, prepared once and run many times. */
#ifndef TRAINER_EXECUTABLE_H
#define TRAINER_EXECUTABLE_H

#include "trainer/selftest/gate.h"

typedef struct {
    Backend *backend;
    Gate *gate; /* which each call must pass, or NULL */
    Job *jobs;
    size_t job_count;
    size_t job_capacity;
    size_t scratch_bytes; /* the most that a job of each stream needs, together */
    size_t aside_bytes;   /* the second stream's part of that, which comes first */
    /* Set to replay the stretches between collectives as recordings, from the second run on. Operands and
     * scratch must then stay where they are until executable_forget. */
    bool replay;
    bool has_run;
    Recording **recordings; /* by a stretch's first job */
} Executable;

/* Prepares the call and appends it. Its operands may be given their memory later, in `jobs`. */
Status executable_append(Executable *executable, const Call *call);

/* The same for a job that has its call, `aside` and `joins`. */
Status executable_append_job(Executable *executable, Job job);

/* Queues every job. `scratch` is device memory of at least `scratch_bytes`. */
Status executable_run(Executable *executable, void *scratch);

/* Runs the jobs with an event after each, waits, and tells how long each took. */
typedef void JobTimer(void *context, const Job *job, double seconds);
Status executable_time(Executable *executable, void *scratch, JobTimer *timer, void *context);

/* Drops the recordings, so that the operands may move. */
void executable_forget(Executable *executable);
void executable_free(Executable *executable);

#endif
