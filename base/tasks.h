/* The table of tasks in the settings: a number for each, and room for its own keys. */
#ifndef BASE_TASKS_H
#define BASE_TASKS_H

#include "tasks/classify/settings.h"
#include "tasks/compress/settings.h"
#include "tasks/contrast/settings.h"
#include "tasks/detect/settings.h"
#include "tasks/multilabel/settings.h"
#include "tasks/segment/settings.h"
#include "tasks/semantic/settings.h"

/* In the order in which run.task offers them. */
typedef enum {
    TASK_CLASSIFY,
    TASK_MULTILABEL,
    TASK_DETECT,
    TASK_COMPRESS,
    TASK_SEGMENT,
    TASK_CONTRAST,
    TASK_SEMANTIC,
    TASK_COUNT
} TaskKind;

/* Only a task's own code reads its member. */
typedef struct {
    ClassifySettings classify;
    MultilabelSettings multilabel;
    DetectSettings detect;
    CompressSettings compress;
    SegmentSettings segment;
    ContrastSettings contrast;
    SemanticSettings semantic;
} TaskSettings;

#endif
