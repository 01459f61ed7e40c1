/* The launcher's table of tasks. */
#include "launch/task.h"
#include "tasks/classify/task.h"
#include "tasks/compress/task.h"
#include "tasks/contrast/task.h"
#include "tasks/detect/task.h"
#include "tasks/multilabel/task.h"
#include "tasks/segment/task.h"
#include "tasks/semantic/task.h"

static const LaunchTask *const TASKS[TASK_COUNT] = {
    [TASK_CLASSIFY] = &classify_launch, [TASK_MULTILABEL] = &multilabel_launch,
    [TASK_DETECT] = &detect_launch,     [TASK_COMPRESS] = &compress_launch,
    [TASK_SEGMENT] = &segment_launch,   [TASK_CONTRAST] = &contrast_launch,
    [TASK_SEMANTIC] = &semantic_launch,
};

const LaunchTask *launch_task(TaskKind kind)
{
    return TASKS[kind];
}
