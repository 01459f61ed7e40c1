/* The parts of multilabel, one for each table of tasks. */
#ifndef TASKS_MULTILABEL_TASK_H
#define TASKS_MULTILABEL_TASK_H

extern const struct TaskSchema multilabel_schema;
extern const struct BatchTask multilabel_batch;
extern const struct LaunchTask multilabel_launch;
extern const struct LoaderTask multilabel_loader;
extern const struct Task multilabel_task;

#endif
