/* The parts of semantic, one for each table of tasks. */
#ifndef TASKS_SEMANTIC_TASK_H
#define TASKS_SEMANTIC_TASK_H

extern const struct TaskSchema semantic_schema;
extern const struct BatchTask semantic_batch;
extern const struct LaunchTask semantic_launch;
extern const struct LoaderTask semantic_loader;
extern const struct Task semantic_task;

#endif
