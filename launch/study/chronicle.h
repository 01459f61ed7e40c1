/* The course of a run: its curves, its restarts, and where its time went. */
#ifndef LAUNCH_STUDY_CHRONICLE_H
#define LAUNCH_STUDY_CHRONICLE_H

#include <stdbool.h>

#include "base/error.h"
#include "launch/study/curves.h"

typedef enum {
    SPENT_FORWARD,
    SPENT_BACKWARD,
    SPENT_REST, /* of the steps: the update, snapshots and logging */
    SPENT_WAITING,
    SPENT_VALIDATING,
    SPENT_PAUSED, /* stopped, or restarting */
    SPENT_KINDS,
} Spent;

typedef struct {
    int64_t step;
    bool resumes; /* the ranks went on from that step; otherwise another stage was replaced at it */
    char *death;  /* what the log said of it; NULL for a launch or a restart on request */
} Restart;

enum { CHRONICLE_MOST_RESTARTS = 4096 };

/* Free it even after a failure. */
typedef struct {
    Curves curves;
    int64_t strangers; /* lines of the metrics that are no rows */
    Restart *restarts; /* the first ones, in the order of time */
    int restart_count;
    int64_t all_restarts;
    double seconds[SPENT_KINDS];
    int64_t timed_steps;
    char *data; /* this and the next two are from the summary of the latest launch, or NULL */
    char *model;
    char *device;
} Chronicle;

Status chronicle_read(const char *folder, Chronicle *chronicle);
void chronicle_free(Chronicle *chronicle);

/* In steps alone, and in all but pauses. */
double chronicle_stepping_seconds(const Chronicle *chronicle);
double chronicle_working_seconds(const Chronicle *chronicle);

#endif
