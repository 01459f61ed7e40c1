/* One class for each image: cross-entropy, accuracy and the confusion matrix. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tasks/classify/task.h"
#include "trainer/models/models.h"
#include "trainer/onnx/export.h"
#include "trainer/outputs/assessment.h"
#include "trainer/outputs/outputs.h"
#include "trainer/outputs/pictures.h"
#include "trainer/outputs/table.h"

/* Beyond CONFUSION_SIDE classes, neighbours share a cell of the picture. */
enum { TOP = 5, CONFUSION_SIDE = 512 };

typedef struct {
    int32_t label;
    int32_t predicted;
    int32_t place; /* of the label among the classes by falling logit, from 0; TOP if it is not before that */
    float loss;
} Record;

static Status build(Network *network, const TaskContext *context)
{
    ModelOrder order = {input_image(network), .outputs = context->dataset->class_count};
    Value logits = NULL;
    TRY(model_logits(&order, &logits));
    output("logits", logits);
    if (network_trains(network)) {
        LossParams params = {.label_smoothing =
                                 (float)context->settings->tasks.classify.loss.label_smoothing};
        Value hits = NULL;
        Value targets = input(network, "target");
        minimize(targets ? soft_cross_entropy(logits, targets, input(network, "class_weight"), params, &hits)
                         : cross_entropy(logits, input(network, "label"), params, &hits));
        meter("top1", hits);
    }
    return STATUS_OK;
}

/* ---- Validation ---- */

static int top_count(const Dataset *dataset)
{
    return dataset->class_count < TOP ? dataset->class_count : TOP;
}

static double log_sum_exp(const float *logits, int count, double greatest)
{
    double sum = 0;
    for (int k = 0; k < count; k++)
        sum += exp(logits[k] - greatest);
    return greatest + log(sum);
}

static Record judge(const TaskContext *context, const float *logits, int32_t label)
{
    int classes = context->dataset->class_count;
    double smoothing = context->settings->tasks.classify.loss.label_smoothing;
    int top[TOP] = {0};
    ranking_top(logits, classes, top, TOP);
    double loss = log_sum_exp(logits, classes, logits[top[0]]) - (1 - smoothing) * logits[label];
    for (int k = 0; k < classes && smoothing > 0; k++)
        loss -= smoothing / classes * logits[k];

    Record record = {.label = label, .predicted = top[0], .place = TOP, .loss = (float)loss};
    for (int place = 0; place < top_count(context->dataset) && !isnan(loss); place++)
        if (top[place] == label)
            record.place = place;
    return record;
}

static void record(const TaskContext *context, const Inference *inference, Records *records)
{
    const int32_t *labels = batch_data(inference->batch, inference->payload, "label");
    for (int64_t row = 0; row < inference->batch->samples; row++) {
        if (!task_has_sample(inference, row) || labels[row] < 0)
            continue;
        const float *logits = inference->outputs[0].data + row * context->dataset->class_count;
        *(Record *)records_append(records, sizeof(Record)) = judge(context, logits, labels[row]);
    }
}

/* Sums over the samples of one class, or of all. */
typedef struct {
    double samples;
    double top1;
    double top5;
    double loss;
} Tally;

static void tally_add(Tally *tally, const Record *record, double samples)
{
    tally->samples += samples;
    tally->top1 += record->place == 0 ? samples : 0;
    tally->top5 += record->place < TOP ? samples : 0;
    tally->loss += record->loss * samples;
}

/* One tally for each class, then that of all. The caller frees them. */
static Tally *tally_records(const Records *records, int classes)
{
    const Record *items = (const Record *)records->data;
    Tally *tallies = memory_new((size_t)classes + 1, sizeof *tallies);
    for (size_t i = 0; i < records->bytes / sizeof *items; i++) {
        tally_add(&tallies[items[i].label], &items[i], 1);
        tally_add(&tallies[classes], &items[i], 1);
    }
    return tallies;
}

static void add_scores(MetricRow *row, const Tally *all)
{
    metric_row_scalar(row, "val/top1", all->top1 / all->samples);
    metric_row_scalar(row, "val/top5", all->top5 / all->samples);
    metric_row_scalar(row, "val/loss", all->loss / all->samples);
    metric_row_scalar(row, "val/samples", all->samples);
}

/* A row for each true class, shaded by the share of its samples that went to each column's class. */
static void add_confusion(MetricRow *row, const Records *records, int classes)
{
    const Record *items = (const Record *)records->data;
    int pooled = (classes + CONFUSION_SIDE - 1) / CONFUSION_SIDE;
    int side = (classes + pooled - 1) / pooled;
    float *cells = memory_new((size_t)side * (size_t)side, sizeof *cells);
    for (size_t i = 0; i < records->bytes / sizeof *items; i++)
        cells[items[i].label / pooled * side + items[i].predicted / pooled]++;
    for (float *line = cells; line < cells + side * side; line += side) {
        float samples = 0;
        for (int x = 0; x < side; x++)
            samples += line[x];
        for (int x = 0; x < side && samples > 0; x++)
            line[x] /= samples;
    }
    pictures_add_matrix(row, "val/confusion", cells, side);
    free(cells);
}

static void score(const TaskContext *context, const Records *records, MetricRow *row)
{
    const Dataset *dataset = context->dataset;
    Tally *tallies = tally_records(records, dataset->class_count);
    add_scores(row, &tallies[dataset->class_count]);
    for (int k = 0; k < dataset->class_count; k++)
        if (tallies[k].samples > 0)
            task_add_class_score(row, "top1", dataset->classes[k], tallies[k].top1 / tallies[k].samples);
    if (context->settings->log.images)
        add_confusion(row, records, dataset->class_count);
    free(tallies);
}

/* The best that can be done without looking: always giving the labels' frequencies. */
static void score_trivial(const TaskContext *context, const Records *records, MetricRow *row)
{
    int classes = context->dataset->class_count;
    double smoothing = context->settings->tasks.classify.loss.label_smoothing;
    Tally *tallies = tally_records(records, classes);
    float *logits = memory_new((size_t)classes, sizeof *logits);
    for (int k = 0; k < classes; k++)
        logits[k] =
            (float)log((1 - smoothing) * tallies[k].samples / tallies[classes].samples + smoothing / classes);
    Tally all = {0};
    for (int k = 0; k < classes; k++) {
        if (tallies[k].samples > 0) {
            Record guess = judge(context, logits, k);
            tally_add(&all, &guess, tallies[k].samples);
        }
    }
    add_scores(row, &all);
    free(logits);
    free(tallies);
}

/* ---- Verdicts ---- */

/* A label is in doubt if another class is likelier by this much. */
static const double DOUBTFUL_MARGIN = 0.5;

static void assess(const TaskContext *context, const Inference *inference, Assessment *assessment)
{
    const Dataset *dataset = context->dataset;
    const int32_t *labels = batch_data(inference->batch, inference->payload, "label");
    for (int64_t row = 0; row < inference->batch->samples; row++) {
        if (!task_has_sample(inference, row) || labels[row] < 0)
            continue;
        const float *logits = inference->outputs[0].data + row * dataset->class_count;
        Record judged = judge(context, logits, labels[row]);
        double total = log_sum_exp(logits, dataset->class_count, logits[judged.predicted]);
        Fact truth = {"truth", dataset->classes[judged.label], exp(logits[judged.label] - total), true};
        Fact guess = {"prediction", dataset->classes[judged.predicted], exp(logits[judged.predicted] - total),
                      true};
        Canvas image = plate_input(inference, row);
        confusion_matrix_add(assessment_confusion(assessment), judged.label, judged.predicted, 1);
        assessment_add(assessment, &(Verdict){.path = task_path(inference, row),
                                              .loss = judged.loss,
                                              .doubt = guess.number - truth.number - DOUBTFUL_MARGIN,
                                              .facts = {truth, guess},
                                              .draw = plate_draw_canvas,
                                              .subject = &image});
    }
}

/* ---- Prediction ---- */

/* class, score, class_2, score_2, ...: the likeliest classes and their probabilities. */
static void columns(Spreadsheet *sheet, const Dataset *dataset, const float *logits)
{
    static const char *const headings[TOP][2] = {{"class", "score"},
                                                 {"class_2", "score_2"},
                                                 {"class_3", "score_3"},
                                                 {"class_4", "score_4"},
                                                 {"class_5", "score_5"}};
    if (!logits) {
        for (int place = 0; place < top_count(dataset); place++) {
            spreadsheet_text(sheet, headings[place][0]);
            spreadsheet_text(sheet, headings[place][1]);
        }
        return;
    }
    int top[TOP] = {0};
    ranking_top(logits, dataset->class_count, top, TOP);
    double total = log_sum_exp(logits, dataset->class_count, logits[top[0]]);
    for (int place = 0; place < top_count(dataset); place++) {
        spreadsheet_text(sheet, dataset->classes[top[place]]);
        spreadsheet_number(sheet, exp(logits[top[place]] - total));
    }
}

static Status predictor_open(const TaskContext *context, const char *folder, Predictor **predictor)
{
    return table_open(context, folder, columns, predictor);
}

const Task classify_task = {
    .best_tag = "val/top1",
    .meters = {"loss", "top1"},
    .build = build,
    .record = record,
    .score = score,
    .score_trivial = score_trivial,
    .assessor = {assess, .counted = "samples"},
    .predictor_open = predictor_open,
    .predict = table_predict,
    .predictor_close = table_close,
    .show = pictures_show_images,
    .finish_onnx = onnx_finish_classifier,
};
