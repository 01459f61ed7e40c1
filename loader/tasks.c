/* The loader's table of tasks. */
#include "loader/task.h"
#include "tasks/classify/task.h"
#include "tasks/compress/task.h"
#include "tasks/contrast/task.h"
#include "tasks/detect/task.h"
#include "tasks/multilabel/task.h"
#include "tasks/segment/task.h"
#include "tasks/semantic/task.h"

static const LoaderTask *const TASKS[TASK_COUNT] = {
    [TASK_CLASSIFY] = &classify_loader, [TASK_MULTILABEL] = &multilabel_loader,
    [TASK_DETECT] = &detect_loader,     [TASK_COMPRESS] = &compress_loader,
    [TASK_SEGMENT] = &segment_loader,   [TASK_CONTRAST] = &contrast_loader,
    [TASK_SEMANTIC] = &semantic_loader,
};

const LoaderTask *loader_task(TaskKind kind)
{
    return TASKS[kind];
}
