/* The table of tasks. */
#include "loader/tasks/task.h"

static const LoaderTask *const tasks[TASK_COUNT] = {
    [TASK_CLASSIFY] = &classify_loader, [TASK_MULTILABEL] = &multilabel_loader,
    [TASK_DETECT] = &detect_loader,     [TASK_COMPRESS] = &compress_loader,
    [TASK_SEGMENT] = &segment_loader,   [TASK_CONTRAST] = &contrast_loader,
};

const LoaderTask *loader_task(TaskKind kind)
{
    return tasks[kind];
}
