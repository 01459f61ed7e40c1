/* The table of the tasks' schemas. */
#include "base/schema_parts.h"
#include "tasks/classify/task.h"
#include "tasks/compress/task.h"
#include "tasks/contrast/task.h"
#include "tasks/detect/task.h"
#include "tasks/multilabel/task.h"
#include "tasks/segment/task.h"
#include "tasks/semantic/task.h"

static const TaskSchema *const TASKS[TASK_COUNT] = {
    [TASK_CLASSIFY] = &classify_schema, [TASK_MULTILABEL] = &multilabel_schema,
    [TASK_DETECT] = &detect_schema,     [TASK_COMPRESS] = &compress_schema,
    [TASK_SEGMENT] = &segment_schema,   [TASK_CONTRAST] = &contrast_schema,
    [TASK_SEMANTIC] = &semantic_schema,
};

const TaskSchema *schema_task(TaskKind kind)
{
    return TASKS[kind];
}
