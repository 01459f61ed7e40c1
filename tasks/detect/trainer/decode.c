/* The best cells become boxes, of which NMS keeps one for each object. onnx.c must do the same. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "tasks/detect/trainer/detect.h"
#include "trainer/calls/activation.h"

Maps maps_of_row(const TaskContext *context, const float *data, Shape shape, int64_t row)
{
    int classes = context->dataset->class_count;
    return (Maps){.cells = data + row * (shape_count(shape) / shape.dims[0]),
                  .sides = {(int)shape.dims[2], (int)shape.dims[1]},
                  .classes = classes,
                  .stacks = (int)shape.dims[3] / (classes + CELL_BOX_CHANNELS)};
}

const Scene *scene_of_row(const Batch *batch, const void *payload, int64_t row)
{
    return (const Scene *)((const char *)batch_data(batch, payload, "scene") + row * SCENE_MOST_BYTES);
}

Box window_of(const Settings *settings, const Batch *batch, const Scene *scene)
{
    const int64_t *dims = batch_find(batch, "image")->shape.dims;
    return boxes_window(settings, scene->frame, (const int32_t[]){(int32_t)dims[2], (int32_t)dims[1]});
}

double box_area(Box box, double border)
{
    return MAX(0, border + box.high[0] - box.low[0]) * MAX(0, border + box.high[1] - box.low[1]);
}

double box_intersection(Box a, Box b, double border)
{
    Box common = {{MAX(a.low[0], b.low[0]), MAX(a.low[1], b.low[1])},
                  {MIN(a.high[0], b.high[0]), MIN(a.high[1], b.high[1])}};
    return box_area(common, border);
}

double box_overlap(Box a, Box b, double border)
{
    double common = box_intersection(a, b, border);
    return common / (box_area(a, border) + box_area(b, border) - common);
}

/* ---- Peaks ---- */

typedef struct {
    float logit;
    int cell[2];
    int class_number;
} Peak;

static int hotter_first(const void *left, const void *right)
{
    const Peak *a = left;
    const Peak *b = right;
    if (a->logit != b->logit)
        return a->logit < b->logit ? 1 : -1;
    if (a->cell[1] != b->cell[1])
        return a->cell[1] - b->cell[1];
    return a->cell[0] != b->cell[0] ? a->cell[0] - b->cell[0] : a->class_number - b->class_number;
}

static bool tops_neighbours(const Maps *maps, int stack, Peak peak)
{
    for (int y = MAX(0, peak.cell[1] - 1); y <= MIN(peak.cell[1] + 1, maps->sides[1] - 1); y++)
        for (int x = MAX(0, peak.cell[0] - 1); x <= MIN(peak.cell[0] + 1, maps->sides[0] - 1); x++)
            if (maps_at(maps, stack, x, y)[peak.class_number] > peak.logit)
                return false;
    return true;
}

/* `peaks` has room for twice as many as are wanted. Each time that it fills, the better half sets a bar that
 * most later cells fail at once. */
static size_t find_peaks(const Maps *maps, int stack, bool among_neighbours, Peak *peaks, size_t wanted)
{
    size_t count = 0;
    float bar = -INFINITY;
    for (int cell = 0; cell < maps->sides[0] * maps->sides[1]; cell++) {
        Peak peak = {.cell = {cell % maps->sides[0], cell / maps->sides[0]}};
        const float *logits = maps_at(maps, stack, peak.cell[0], peak.cell[1]);
        for (; peak.class_number < maps->classes; peak.class_number++) {
            peak.logit = logits[peak.class_number];
            if (peak.logit > bar && (!among_neighbours || tops_neighbours(maps, stack, peak)))
                peaks[count++] = peak;
            if (count == 2 * wanted) {
                qsort(peaks, count, sizeof *peaks, hotter_first);
                count = wanted;
                bar = peaks[wanted - 1].logit;
            }
        }
    }
    qsort(peaks, count, sizeof *peaks, hotter_first);
    return MIN(count, wanted);
}

/* In the input's pixels and clipped to them, which also makes it finite. */
static Box box_at(const Settings *settings, const Maps *maps, int stack, Peak peak)
{
    double corners[2][2];
    detector_of(settings)->locate(settings, maps, stack, peak.cell, corners);
    Box box;
    for (int axis = 0; axis < 2; axis++) {
        double side = (double)settings->data.size[1 - axis];
        box.low[axis] = (float)(side * fmin(1, fmax(0, corners[0][axis])));
        box.high[axis] = (float)(side * fmin(1, fmax(0, corners[1][axis])));
    }
    return box;
}

/* From the window to the frame that it shows. What lies wholly in a letterbox's padding goes. */
static void leave_input(Box window, const int32_t frame[2], Detections *found)
{
    int32_t kept = 0;
    for (int32_t i = 0; i < found->count; i++) {
        Box *box = &found->items[i].box;
        for (int axis = 0; axis < 2; axis++) {
            double scale = (double)frame[axis] / (window.high[axis] - window.low[axis]);
            box->low[axis] = (float)fmin(frame[axis], fmax(0, (box->low[axis] - window.low[axis]) * scale));
            box->high[axis] = (float)fmin(frame[axis], fmax(0, (box->high[axis] - window.low[axis]) * scale));
        }
        if (box_area(*box, 0) > 0)
            found->items[kept++] = found->items[i];
    }
    found->count = kept;
}

/* ---- Non-maximum suppression ---- */

/* The score that `other` is left with beside a better detection; negative if it is dropped. */
static float score_beside(const BoxSettings *settings, Detection other, Detection better)
{
    if (settings->nms == NMS_NONE ||
        (!settings->nms_across_classes && other.class_number != better.class_number))
        return other.score;
    double overlap = box_overlap(other.box, better.box, 0);
    if (settings->nms == NMS_SOFT)
        return other.score * (float)exp(-overlap * overlap / settings->nms_sigma);
    return overlap > settings->nms_iou ? -1 : other.score;
}

/* Soft NMS changes the order, so the best of the rest is sought anew each time. */
static void suppress(const BoxSettings *settings, size_t most, Detections *found)
{
    Detection *items = found->items;
    for (int32_t kept = 0; kept < found->count; kept++) {
        int32_t best = kept;
        for (int32_t i = kept + 1; i < found->count; i++)
            best = items[i].score > items[best].score ? i : best;
        Detection better = items[best];
        if (better.score < settings->min_score || (size_t)kept == most) {
            found->count = kept;
            return;
        }
        items[best] = items[kept];
        items[kept] = better;
        for (int32_t i = kept + 1; i < found->count; i++)
            items[i].score = score_beside(settings, items[i], better);
    }
}

Detections detections_find(const TaskContext *context, const Inference *inference, int64_t row)
{
    const Settings *settings = context->settings;
    const Scene *scene = scene_of_row(inference->batch, inference->payload, row);
    Maps maps = maps_of_row(context, inference->outputs[0].data, inference->outputs[0].shape, row);
    bool takes_peaks = detector_of(settings)->takes_peaks;
    size_t kept = (size_t)settings->tasks.detect.boxes.peaks;
    size_t wanted = takes_peaks ? kept : PYRAMID_SURPLUS * kept;
    Peak *peaks = memory_new(2 * wanted, sizeof *peaks);
    Detections found = {.items = memory_new(wanted * (size_t)maps.stacks, sizeof(Detection))};
    for (int stack = 0; stack < maps.stacks; stack++) {
        size_t count = find_peaks(&maps, stack, takes_peaks, peaks, wanted);
        for (const Peak *peak = peaks; peak < peaks + count; peak++) {
            Box box = box_at(settings, &maps, stack, *peak);
            if (box_area(box, 0) > 0)
                found.items[found.count++] = (Detection){box, peak->class_number, sigmoid(peak->logit)};
        }
    }
    free(peaks);
    suppress(&settings->tasks.detect.boxes, kept * (size_t)maps.stacks, &found);
    leave_input(window_of(settings, inference->batch, scene), scene->frame, &found);
    return found;
}
