/* Boxes around objects: a detector's loss, and mean average precision.
 *
 * A record is a Summary, then the sample's Scene, the same as it was labelled, its detections and, for the
 * first few samples, their panels. */
#include "tasks/detect/trainer/detect.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tasks/detect/task.h"
#include "tasks/detect/trainer/hourglass.h"
#include "trainer/outputs/outputs.h"

enum { OUTPUT_MAPS, OUTPUT_TERMS };

static double term_weight(const TaskContext *context, const Term *term)
{
    return *(const double *)((const char *)&context->settings->tasks.detect.loss + term->weight);
}

static bool has_meter(const Settings *settings, const char *name)
{
    const Detector *detector = detector_of(settings);
    bool has = strcmp(name, "loss") == 0;
    for (int i = 0; i < detector->term_count; i++)
        has |= strcmp(name, detector->terms[i].meter) == 0;
    return has;
}

static const char *choose_best_tag(const Settings *settings)
{
    return settings_has_pyramid(settings) ? "val/coco_map" : NULL;
}

static Status build(Network *network, const TaskContext *context)
{
    const Detector *detector = detector_of(context->settings);
    Value terms[DETECTOR_MOST_TERMS + 1];
    TRY(detector->build(network, context, terms, &terms[detector->term_count]));
    if (context->dataset->unlabelled)
        return STATUS_OK;
    if (!network_trains(network)) {
        output("terms", concat(terms, detector->term_count + 1, 1));
        return STATUS_OK;
    }
    Value loss = NULL;
    for (int i = 0; i < detector->term_count; i++) {
        meter(detector->terms[i].meter, terms[i]);
        Value weighted = scaled(terms[i], term_weight(context, &detector->terms[i]));
        loss = loss ? add(loss, weighted) : weighted;
    }
    minimize(loss);
    return STATUS_OK;
}

/* ---- Validation ---- */

typedef struct {
    float terms[DETECTOR_MOST_TERMS + 1]; /* and after them their count */
    int32_t detections;
    int32_t has_panels;
} Summary;

static size_t labelled_bytes(const Scene *labelled)
{
    return scene_bytes(labelled) + scene_facts_bytes(labelled);
}

static void record(const TaskContext *context, const Inference *inference, Records *records)
{
    const int64_t *samples = batch_data(inference->batch, inference->payload, "sample");
    const char *labelled_rows = batch_data(inference->batch, inference->payload, "labelled");
    int64_t columns = inference->outputs[OUTPUT_TERMS].shape.dims[1];
    for (int64_t row = 0; row < inference->batch->samples; row++) {
        if (!task_has_sample(inference, row))
            continue;
        const Scene *scene = scene_of_row(inference->batch, inference->payload, row);
        const Scene *labelled = (const Scene *)(labelled_rows + row * LABELLED_MOST_BYTES);
        Detections found = detections_find(context, inference, row);
        size_t found_bytes = (size_t)found.count * sizeof(Detection);
        Summary summary = {.detections = found.count,
                           .has_panels = context->settings->log.images && samples[row] < PANELS_SAMPLES};
        memcpy(summary.terms, inference->outputs[OUTPUT_TERMS].data + row * columns,
               (size_t)columns * sizeof(float));
        memcpy(records_append(records, sizeof summary), &summary, sizeof summary);
        memcpy(records_append(records, scene_bytes(scene)), scene, scene_bytes(scene));
        memcpy(records_append(records, labelled_bytes(labelled)), labelled, labelled_bytes(labelled));
        memcpy(records_append(records, found_bytes), found.items, found_bytes);
        if (summary.has_panels)
            panels_draw(context, inference, row, found, records_append(records, panels_bytes(context)));
        free(found.items);
    }
}

/* The records, taken apart. */
typedef struct {
    Finding *findings;
    size_t count;
    double terms[DETECTOR_MOST_TERMS + 1];
    const uint8_t *panels[PANELS_SAMPLES];
    int panel_count;
} Survey;

static Survey survey_of(const TaskContext *context, const Records *records)
{
    Survey survey = {0};
    size_t capacity = 0;
    for (size_t at = 0; at < records->bytes;) {
        const Summary *summary = (const Summary *)(records->data + at);
        const Scene *scene = (const Scene *)(summary + 1);
        const Scene *labelled = (const Scene *)(scene->objects + scene->count);
        at += sizeof *summary + scene_bytes(scene) + labelled_bytes(labelled);
        survey.findings = memory_grow(survey.findings, &capacity, survey.count + 1, sizeof(Finding));
        survey.findings[survey.count++] =
            (Finding){scene, labelled, {(Detection *)(records->data + at), summary->detections}};
        at += (size_t)summary->detections * sizeof(Detection);
        if (summary->has_panels && survey.panel_count < PANELS_SAMPLES)
            survey.panels[survey.panel_count++] = records->data + at;
        at += summary->has_panels ? panels_bytes(context) : 0;
        for (size_t term = 0; term < COUNT_OF(survey.terms); term++)
            survey.terms[term] += summary->terms[term];
    }
    return survey;
}

/* Given `names`, it also adds each class's score to the row. */
static double mean_precision(const Survey *survey, int classes, double least_overlap, char *const *names,
                             MetricRow *row)
{
    double *precisions = memory_new((size_t)classes, sizeof *precisions);
    precision_by_class(survey->findings, survey->count, least_overlap, precisions, classes);
    double sum = 0;
    double counted = 0;
    for (int k = 0; k < classes; k++) {
        if (isnan(precisions[k]))
            continue;
        sum += precisions[k];
        counted++;
        if (names)
            task_add_class_score(row, "ap50", names[k], precisions[k]);
    }
    free(precisions);
    return sum / counted;
}

static void add_precisions(const Survey *survey, int classes, char *const *names, MetricRow *row)
{
    metric_row_scalar(row, "val/map50", mean_precision(survey, classes, 0.5, names, row));
    metric_row_scalar(row, "val/map75", mean_precision(survey, classes, 0.75, NULL, row));
    coco_add_scores(survey->findings, survey->count, classes, names, row);
}

static void add_losses(const TaskContext *context, const Survey *survey, MetricRow *row)
{
    const Detector *detector = detector_of(context->settings);
    double sought = survey->terms[detector->term_count];
    double loss = survey->count > 0 ? 0 : NAN;
    for (int i = 0; i < detector->term_count; i++)
        loss += term_weight(context, &detector->terms[i]) * (survey->terms[i] / fmax(1, sought));
    metric_row_scalar(row, "val/loss", loss);
    for (int i = 0; i < detector->term_count; i++) {
        char tag[METRIC_TAG_BYTES];
        snprintf(tag, sizeof tag, "val/%s", detector->terms[i].meter);
        bool has_truth = detector->terms[i].needs_objects ? sought > 0 : survey->count > 0;
        metric_row_scalar(row, tag, has_truth ? survey->terms[i] / fmax(1, sought) : NAN);
    }
}

static void score(const TaskContext *context, const Records *records, MetricRow *row)
{
    Survey survey = survey_of(context, records);
    add_precisions(&survey, context->dataset->class_count, context->dataset->classes, row);
    add_losses(context, &survey, row);
    metric_row_scalar(row, "val/samples", (double)survey.count);
    panels_add(context, survey.panels, survey.panel_count, row);
    free(survey.findings);
}

/* Each class's mean box as fractions of the frame, with the count of its objects as the score. */
static Detection *mean_boxes(const Survey *survey, int classes)
{
    Detection *means = memory_new((size_t)classes, sizeof *means);
    for (size_t i = 0; i < survey->count; i++) {
        const Scene *scene = survey->findings[i].scene;
        for (const Object *object = scene->objects; object < scene->objects + scene->count; object++) {
            Detection *mean = &means[object->class_number];
            mean->score++;
            for (int axis = 0; axis < 2; axis++) {
                float side = (float)scene->frame[axis];
                mean->box.low[axis] += (object->box.low[axis] / side - mean->box.low[axis]) / mean->score;
                mean->box.high[axis] += (object->box.high[axis] / side - mean->box.high[axis]) / mean->score;
            }
        }
    }
    return means;
}

/* Finds each class's mean box in every image. */
static void score_trivial(const TaskContext *context, const Records *records, MetricRow *row)
{
    Survey survey = survey_of(context, records);
    int classes = context->dataset->class_count;
    Detection *means = mean_boxes(&survey, classes);
    Detection *guesses = memory_new(survey.count * (size_t)classes, sizeof *guesses);
    for (size_t i = 0; i < survey.count; i++) {
        Finding *finding = &survey.findings[i];
        finding->found = (Detections){guesses + i * (size_t)classes, classes};
        float width = (float)finding->scene->frame[0];
        float height = (float)finding->scene->frame[1];
        for (int k = 0; k < classes; k++) {
            Box mean = means[k].box;
            Box box = {{mean.low[0] * width, mean.low[1] * height},
                       {mean.high[0] * width, mean.high[1] * height}};
            finding->found.items[k] = (Detection){box, k, 1};
        }
    }
    add_precisions(&survey, classes, NULL, row);
    free(guesses);
    free(means);
    free(survey.findings);
}

/* An image's loss is what it would have as the only one. */
static void assess(const TaskContext *context, const Inference *inference, Assessment *assessment)
{
    const Detector *detector = detector_of(context->settings);
    for (int64_t row = 0; row < inference->batch->samples; row++) {
        const float *terms = inference->outputs[OUTPUT_TERMS].data + row * (detector->term_count + 1);
        double loss = 0;
        for (int i = 0; i < detector->term_count; i++)
            loss +=
                term_weight(context, &detector->terms[i]) * terms[i] / fmaxf(1, terms[detector->term_count]);
        if (task_has_sample(inference, row))
            faults_assess(context, inference, row, loss, assessment);
    }
}

const Task detect_task = {
    .best_tag = "val/map50",
    .choose_best_tag = choose_best_tag,
    .meters = {"loss", "heat_loss", "offset_loss", "size_loss", "score_loss", "box_loss"},
    .has_meter = has_meter,
    .build = build,
    .models = (const Model *const[]){&hourglass_model, NULL},
    .record = record,
    .score = score,
    .score_trivial = score_trivial,
    .assessor = {assess, .counted = "boxes"},
    .predictor_open = results_open,
    .predict = results_add,
    .predictor_close = results_close,
    .show = panels_show_batch,
    .finish_onnx = detections_finish_onnx,
};
