/* The host's side of detection: from maps to boxes, and from boxes to scores, pictures and files. */
#ifndef TASKS_DETECT_TRAINER_DETECT_H
#define TASKS_DETECT_TRAINER_DETECT_H

#include "tasks/detect/boxes.h"
#include "trainer/network/network.h"

typedef struct {
    Box box;
    int32_t class_number;
    float score;
} Detection;

/* Best first. */
typedef struct {
    Detection *items;
    int32_t count;
} Detections;

/* One sample's maps, laid out as in tasks/detect/boxes.h, with those of all stacks side by side in each cell.
 * A pyramid's cells are one row. */
typedef struct {
    const float *cells;
    int sides[2]; /* columns, rows */
    int classes;
    int stacks;
} Maps;

static inline const float *maps_at(const Maps *maps, int stack, int x, int y)
{
    size_t cell = (size_t)y * (size_t)maps->sides[0] + (size_t)x;
    return maps->cells +
           (cell * (size_t)maps->stacks + (size_t)stack) * (size_t)(maps->classes + CELL_BOX_CHANNELS);
}

/* ---- What differs between the two kinds of detector ---- */

enum { DETECTOR_MOST_TERMS = 3 };

typedef struct {
    const char *meter; /* and "val/METER" */
    size_t weight;     /* its place in DetectLoss */
    bool needs_objects;
} Term;

typedef struct {
    Term terms[DETECTOR_MOST_TERMS]; /* of the loss */
    int term_count;
    /* Gives the output "maps", [N, rows, columns, channels]. If the data is labelled, it also makes each
     * sample's terms and count of what is to be found, all fp32 [N, 1]. In training, the terms are over the
     * mean of that count on all ranks. */
    Status (*build)(Network *network, const TaskContext *context, Value *terms, Value *count);
    /* Of one stack's maps: the box at a place, in fractions of the input and unclipped. */
    void (*locate)(const Settings *settings, const Maps *maps, int stack, const int cell[2],
                   double corners[2][2]);
    /* If so, only a peak among its neighbours is a candidate. Otherwise the best PYRAMID_SURPLUS times
     * boxes.peaks are, of which NMS keeps boxes.peaks. */
    bool takes_peaks;
} Detector;

enum { PYRAMID_SURPLUS = 10 };

extern const Detector centre_detector;  /* centre_net.c */
extern const Detector pyramid_detector; /* pyramid_head.c */

static inline const Detector *detector_of(const Settings *settings)
{
    return settings_has_pyramid(settings) ? &pyramid_detector : &centre_detector;
}

/* ---- decode.c ---- */

/* A row of a tensor [N, rows, columns, channels]. */
Maps maps_of_row(const TaskContext *context, const float *data, Shape shape, int64_t row);
const Scene *scene_of_row(const Batch *batch, const void *payload, int64_t row);

/* The part of the batch's images that the scene's frame takes. */
Box window_of(const Settings *settings, const Batch *batch, const Scene *scene);

/* With `border` added to each side's length. */
double box_area(Box box, double border);
double box_intersection(Box a, Box b, double border);
double box_overlap(Box a, Box b, double border); /* intersection over union */

/* The boxes that the network finds in a row, within its scene's frame and after NMS. The caller frees the
 * items. */
Detections detections_find(const TaskContext *context, const Inference *inference, int64_t row);

/* ---- onnx.c ---- */

/* A task's `finish_onnx`: the same boxes, within the input's frame. */
void detections_finish_onnx(const TaskContext *context, OnnxGraph *graph, const OnnxResult *results);

/* ---- precision.c ---- */

/* An image's truth and what was found in it. */
typedef struct {
    const Scene *scene;
    const Scene *labelled; /* unclipped, and with its facts */
    Detections found;
} Finding;

/* Pascal VOC's average precision of each class, as from 2010 on; NaN for one that has no plain object. */
void precision_by_class(const Finding *findings, size_t count, double least_overlap, double *precisions,
                        int classes);

/* ---- coco.c ---- */

/* A detection's left, top, width and height as results.json has them. */
void coco_round(Box box, double bbox[4]);

/* Adds the twelve figures of pycocotools, and the best F1 with the score that gives it. Given `names`, it
 * also adds each class's precision. */
void coco_add_scores(const Finding *findings, size_t count, int classes, char *const *names, MetricRow *row);

/* ---- panels.c ---- */

enum { PANELS_SAMPLES = 3 }; /* in a picture; those of one step must fit half the metric ring */

/* Draws a validation row's panels at `pixels`: true and found boxes, and for an hourglass then true and
 * predicted heat. */
size_t panels_bytes(const TaskContext *context);
void panels_draw(const TaskContext *context, const Inference *inference, int64_t row, Detections found,
                 uint8_t *pixels);

/* Adds val/boxes and any val/heat, with a column for each sample. */
void panels_add(const TaskContext *context, const uint8_t *const *samples, int count, MetricRow *row);

/* A task's `show`: boxes and any true heat. */
void panels_show_batch(const TaskContext *context, const Batch *batch, const void *payload, MetricRow *row);

/* ---- faults.c ---- */

void faults_assess(const TaskContext *context, const Inference *inference, int64_t row, double loss,
                   Assessment *assessment);

/* ---- results.c: a task's predictor ---- */

Status results_open(const TaskContext *context, const char *folder, Predictor **predictor);
Status results_add(Predictor *predictor, const Inference *inference);
Status results_close(Predictor *predictor, bool abandon);

#endif
