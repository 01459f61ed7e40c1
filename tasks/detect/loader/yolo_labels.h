/* YOLO's label files: where an image's is, and the boxes on its lines. */
#ifndef TASKS_DETECT_LOADER_YOLO_LABELS_H
#define TASKS_DETECT_LOADER_YOLO_LABELS_H

#include "tasks/detect/loader/scenes.h"

/* The path with "labels" for its last folder of images, or the other way round, if there is such a folder.
 * NULL otherwise. The caller frees it. */
char *yolo_labels_folder(const char *images);
char *yolo_images_folder(const char *labels);

/* The text file of an image's stem, there or beside it. NULL if there is none. The caller frees it. */
char *yolo_label_file(const char *image);

typedef struct {
    const DetectData *data;
    bool has_keypoints;
    int classes;       /* that have names */
    const char *namer; /* where those come from; NULL: any number is a class */
    int32_t highest_class;
    Sightings sightings;
} YoloLabels;

/* Adds the boxes of one image. */
Status yolo_labels_read(YoloLabels *labels, const char *path, int32_t image);

#endif
