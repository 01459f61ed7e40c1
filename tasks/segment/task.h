/* The parts of segment, one for each table of tasks. */
#ifndef TASKS_SEGMENT_TASK_H
#define TASKS_SEGMENT_TASK_H

extern const struct TaskSchema segment_schema;
extern const struct BatchTask segment_batch;
extern const struct LaunchTask segment_launch;
extern const struct LoaderTask segment_loader;
extern const struct Task segment_task;

#endif
