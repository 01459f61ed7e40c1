/* What the launcher needs to know about a task. */
#ifndef LAUNCH_TASK_H
#define LAUNCH_TASK_H

#include "launch/init/init.h"

typedef struct LaunchTask {
    InitTask init;
    /* The points in a sample. NULL: samples are images of data.size. */
    int64_t (*points)(const Settings *settings);
    const char *scored_by; /* what each of `launch eval`'s detailed scores is of; NULL: a class */
    bool is_codec;         /* it has `launch encode` and `launch decode` */
} LaunchTask;

const LaunchTask *launch_task(TaskKind kind);

#endif
