/* The table of the tasks' batches. */
#include "ipc/layout.h"
#include "tasks/classify/task.h"
#include "tasks/compress/task.h"
#include "tasks/contrast/task.h"
#include "tasks/detect/task.h"
#include "tasks/multilabel/task.h"
#include "tasks/segment/task.h"
#include "tasks/semantic/task.h"

static const BatchTask *const TASKS[TASK_COUNT] = {
    [TASK_CLASSIFY] = &classify_batch, [TASK_MULTILABEL] = &multilabel_batch,
    [TASK_DETECT] = &detect_batch,     [TASK_COMPRESS] = &compress_batch,
    [TASK_SEGMENT] = &segment_batch,   [TASK_CONTRAST] = &contrast_batch,
    [TASK_SEMANTIC] = &semantic_batch,
};

const BatchTask *batch_task(TaskKind kind)
{
    return TASKS[kind];
}
