/* The parts of detect, one for each table of tasks. */
#ifndef TASKS_DETECT_TASK_H
#define TASKS_DETECT_TASK_H

extern const struct TaskSchema detect_schema;
extern const struct BatchTask detect_batch;
extern const struct LaunchTask detect_launch;
extern const struct LoaderTask detect_loader;
extern const struct Task detect_task;

#endif
