/* The trainer's table of tasks. */
#include "tasks/classify/task.h"
#include "tasks/compress/task.h"
#include "tasks/contrast/task.h"
#include "tasks/detect/task.h"
#include "tasks/multilabel/task.h"
#include "tasks/segment/task.h"
#include "tasks/semantic/task.h"
#include "trainer/task.h"

static const Task *const TASKS[TASK_COUNT] = {
    [TASK_CLASSIFY] = &classify_task, [TASK_MULTILABEL] = &multilabel_task, [TASK_DETECT] = &detect_task,
    [TASK_COMPRESS] = &compress_task, [TASK_SEGMENT] = &segment_task,       [TASK_CONTRAST] = &contrast_task,
    [TASK_SEMANTIC] = &semantic_task,
};

const Task *task_find(TaskKind kind)
{
    return TASKS[kind];
}
