/* The parts of compress, one for each table of tasks. */
#ifndef TASKS_COMPRESS_TASK_H
#define TASKS_COMPRESS_TASK_H

extern const struct TaskSchema compress_schema;
extern const struct BatchTask compress_batch;
extern const struct LaunchTask compress_launch;
extern const struct LoaderTask compress_loader;
extern const struct Task compress_task;

#endif
