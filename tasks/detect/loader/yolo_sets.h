/* YOLO's data.yaml: where the splits are, and what the classes are called. No other key is acted on. */
#ifndef TASKS_DETECT_LOADER_YOLO_SETS_H
#define TASKS_DETECT_LOADER_YOLO_SETS_H

#include "ipc/batch.h"
#include "loader/datasets/names.h"

enum { YOLO_MOST_CLASSES = 100 * 1000, YOLO_MAX_YAML_BYTES = 4 * 1000 * 1000, YOLO_MAX_NESTING = 32 };

typedef struct {
    const char *path;
    char *base;                /* the key "path"; may be NULL */
    Names places[SPLIT_COUNT]; /* as written */
    Names classes;             /* by their numbers; empty if it does not say */
    bool has_keypoints;        /* which follow the box on each line of a label file */
    bool is_roboflows;
} YoloSets;

bool yolo_sets_is_named(const char *path);

/* Free them in any case. */
Status yolo_sets_read(const char *path, YoloSets *sets);
void yolo_sets_free(YoloSets *sets);

/* The folder or list that one of a split's places stands for. The caller frees it. */
Status yolo_sets_locate(const YoloSets *sets, Split split, const char *place, char **found);

/* Adds the next class. A name that is taken gets the class's number added, and none is that number alone. */
void yolo_add_class(Names *classes, const char *name);

/* From a file with a name on each line. */
Status yolo_read_classes(const char *path, Names *classes);

#endif
