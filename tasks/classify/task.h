/* The parts of classify, one for each table of tasks. */
#ifndef TASKS_CLASSIFY_TASK_H
#define TASKS_CLASSIFY_TASK_H

extern const struct TaskSchema classify_schema;
extern const struct BatchTask classify_batch;
extern const struct LaunchTask classify_launch;
extern const struct LoaderTask classify_loader;
extern const struct Task classify_task;

#endif
