/* What the launcher needs to know about a task. */
#ifndef LAUNCH_TASK_H
#define LAUNCH_TASK_H

#include "launch/init/init.h"

typedef struct LaunchTask {
    InitTask init;
    /* How many of `sample_unit` a sample has. NULL: samples are images of data.size. */
    int64_t (*sample_size)(const Settings *settings);
    const char *sample_unit;
    const char *scored_by; /* what each of `launch eval`'s detailed scores is of; NULL: a class */
    bool doubts_labels;    /* its verdicts may, so a report examines the training samples too */
    bool is_codec;         /* it has `launch encode` and `launch decode` */
} LaunchTask;

const LaunchTask *launch_task(TaskKind kind);

/* The names of those that are codecs, joined by "or". The caller frees it. */
char *launch_task_codecs(void);

#endif
