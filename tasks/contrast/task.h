/* The parts of contrast, one for each table of tasks. */
#ifndef TASKS_CONTRAST_TASK_H
#define TASKS_CONTRAST_TASK_H

extern const struct TaskSchema contrast_schema;
extern const struct BatchTask contrast_batch;
extern const struct LaunchTask contrast_launch;
extern const struct LoaderTask contrast_loader;
extern const struct Task contrast_task;

#endif
