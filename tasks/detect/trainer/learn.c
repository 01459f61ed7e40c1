/* Boxes around objects: CenterNet's losses over all stacks, and mean average precision.
 *
 * A record is a Summary, then the sample's Scene, its detections and, for the first few samples, their
 * panels. */
#include "tasks/detect/trainer/detect.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tasks/detect/task.h"
#include "tasks/detect/trainer/hourglass.h"
#include "trainer/outputs/outputs.h"

enum { TERM_HEAT, TERM_OFFSET, TERM_SIZE, TERM_COUNT };
enum { OUTPUT_MAPS, OUTPUT_TERMS };

static const struct {
    const char *meter;
    const char *tag;
} TERMS[TERM_COUNT] = {
    {"heat_loss", "val/heat_loss"}, {"offset_loss", "val/offset_loss"}, {"size_loss", "val/size_loss"}};

static double term_weight(const TaskContext *context, int term)
{
    const DetectLoss *loss = &context->settings->tasks.detect.loss;
    return (const double[TERM_COUNT]){loss->heat_weight, loss->offset_weight, loss->size_weight}[term];
}

/* Each sample's terms, fp32 [N, 1], summed over the maps. */
static void build_terms(const TaskContext *context, const DenseMaps *maps, Value census,
                        Value terms[TERM_COUNT])
{
    const Settings *settings = context->settings;
    int classes = context->dataset->class_count;
    CentreParams params = {classes, (int)settings->tasks.detect.loss.focal_alpha,
                           (int)settings->tasks.detect.loss.focal_beta,
                           settings->tasks.detect.model.normalized_boxes};
    Value targets = channels_first(input(network_of(maps->items[0]), "target"));
    Value sums = NULL;
    for (int i = 0; i < maps->count; i++) {
        Value own = sum_from(centre_loss(maps->items[i], targets, census, params), 2, 1);
        sums = sums ? add(sums, own) : own;
    }
    const int edges[TERM_COUNT + 1] = {0, classes + CELL_OFFSET_X, classes + CELL_WIDTH,
                                       classes + CELL_BOX_CHANNELS};
    for (int term = 0; term < TERM_COUNT; term++) {
        Value channels = slice(sums, 1, edges[term], edges[term + 1] - edges[term]);
        terms[term] = sum_to(channels, SHAPE(value_samples(targets), 1), 1);
    }
}

static Status build(Network *network, const TaskContext *context)
{
    ModelOrder order = {input_image(network), .outputs = context->dataset->class_count + CELL_BOX_CHANNELS};
    DenseMaps maps;
    TRY(model_maps(&order, BOXES_STRIDE, &maps));
    output("maps", channels_last(concat(maps.items, maps.count, 1)));
    if (context->dataset->unlabelled)
        return STATUS_OK;

    /* Validation divides by the count of centres later, when it knows them all. */
    Value terms[TERM_COUNT];
    Value census = sum_over_ranks(sum_by_channel(input(network, "census")));
    build_terms(context, &maps, network_trains(network) ? census : NULL, terms);
    if (!network_trains(network)) {
        output("terms", concat(terms, TERM_COUNT, 1));
        return STATUS_OK;
    }
    Value loss = NULL;
    for (int term = 0; term < TERM_COUNT; term++) {
        meter(TERMS[term].meter, terms[term]);
        Value weighted = scaled(terms[term], term_weight(context, term));
        loss = loss ? add(loss, weighted) : weighted;
    }
    minimize(loss);
    return STATUS_OK;
}

/* ---- Validation ---- */

typedef struct {
    float terms[TERM_COUNT];
    float centres;
    int32_t detections;
    int32_t has_panels;
} Summary;

static void record(const TaskContext *context, const Inference *inference, Records *records)
{
    const int64_t *samples = batch_data(inference->batch, inference->payload, "sample");
    const float *census = batch_data(inference->batch, inference->payload, "census");
    for (int64_t row = 0; row < inference->batch->samples; row++) {
        if (!task_has_sample(inference, row))
            continue;
        const Scene *scene = scene_of_row(inference->batch, inference->payload, row);
        Detections found = detections_find(context, inference, row);
        size_t found_bytes = (size_t)found.count * sizeof(Detection);
        Summary summary = {.centres = census[row * CENSUS_COLUMNS + CENSUS_CENTRES],
                           .detections = found.count,
                           .has_panels = context->settings->log.images && samples[row] < PANELS_SAMPLES};
        memcpy(summary.terms, inference->outputs[OUTPUT_TERMS].data + row * TERM_COUNT, sizeof summary.terms);
        memcpy(records_append(records, sizeof summary), &summary, sizeof summary);
        memcpy(records_append(records, scene_bytes(scene)), scene, scene_bytes(scene));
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
    double terms[TERM_COUNT];
    double centres;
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
        at += sizeof *summary + scene_bytes(scene);
        survey.findings = memory_grow(survey.findings, &capacity, survey.count + 1, sizeof(Finding));
        survey.findings[survey.count++] =
            (Finding){scene, {(Detection *)(records->data + at), summary->detections}};
        at += (size_t)summary->detections * sizeof(Detection);
        if (summary->has_panels && survey.panel_count < PANELS_SAMPLES)
            survey.panels[survey.panel_count++] = records->data + at;
        at += summary->has_panels ? panels_bytes(context) : 0;
        for (int term = 0; term < TERM_COUNT; term++)
            survey.terms[term] += summary->terms[term];
        survey.centres += summary->centres;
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
}

static void score(const TaskContext *context, const Records *records, MetricRow *row)
{
    Survey survey = survey_of(context, records);
    add_precisions(&survey, context->dataset->class_count, context->dataset->classes, row);
    double loss = survey.count > 0 ? 0 : NAN;
    for (int term = 0; term < TERM_COUNT; term++) {
        survey.terms[term] /= fmax(1, survey.centres);
        loss += term_weight(context, term) * survey.terms[term];
    }
    metric_row_scalar(row, "val/loss", loss);
    for (int term = 0; term < TERM_COUNT; term++) {
        bool has_truth = term == TERM_HEAT ? survey.count > 0 : survey.centres > 0;
        metric_row_scalar(row, TERMS[term].tag, has_truth ? survey.terms[term] : NAN);
    }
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

const Task detect_task = {
    .best_tag = "val/map50",
    .meters = {"loss", "heat_loss", "offset_loss", "size_loss"},
    .build = build,
    .models = (const Model *const[]){&hourglass_model, NULL},
    .record = record,
    .score = score,
    .score_trivial = score_trivial,
    .predictor_open = results_open,
    .predict = results_add,
    .predictor_close = results_close,
    .show = panels_show_batch,
    .finish_onnx = detections_finish_onnx,
};
