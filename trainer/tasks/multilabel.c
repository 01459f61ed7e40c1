/* Any number of classes for each image: the two-way loss or BCE, and mean average precision both ways.
 *
 * A record is a sample's logits, then its targets. Validation takes all records as one batch, so that no
 * score depends on how they were dealt out. */
#include <stdlib.h>

#include "base/memory.h"
#include "ipc/stage.h"
#include "trainer/models/models.h"
#include "trainer/ops/loss.h"
#include "trainer/tasks/pictures.h"
#include "trainer/tasks/table.h"
#include "trainer/tasks/tasks.h"

static const float UNKNOWN = -1;

static Status build(Graph *graph, const TaskContext *context, Entry entry, const Batch *batch)
{
    (void)batch;
    Value logits = NULL;
    TRY(model_build(graph, &logits));
    output("logits", logits);
    if (entry != ENTRY_TRAIN)
        return STATUS_OK;
    Value targets = input(graph, "target");
    if (context->settings->loss.kind == LOSS_BCE) {
        minimize(binary_cross_entropy(logits, targets));
    } else {
        /* A class's term compares samples, so it needs those of the other ranks. */
        logits = gather_rows(logits, 0);
        targets = gather_rows(targets, UNKNOWN);
        minimize(two_way_loss(logits, targets, task_loss_params(context)));
    }
    return STATUS_OK;
}

/* ---- Validation ---- */

static void record(const TaskContext *context, const Inference *inference, Records *records)
{
    const float *targets = batch_data(inference->batch, inference->payload, "target");
    int64_t classes = context->dataset->class_count;
    size_t bytes = (size_t)classes * sizeof(float);
    for (int64_t row = 0; row < inference->batch->samples; row++) {
        if (!task_has_sample(inference, row))
            continue;
        memcpy(records_append(records, bytes), inference->outputs[0].data + row * classes, bytes);
        memcpy(records_append(records, bytes), targets + row * classes, bytes);
    }
}

/* The records seen as lines: one for each sample, or one for each class. */
typedef struct {
    const float *logits;
    const float *targets;
    int64_t count;
    int64_t line_stride;
    int64_t length;
    int64_t item_stride;
} Lines;

static Lines lines_by_sample(const Records *records, int64_t classes)
{
    const float *data = (const float *)records->data;
    int64_t samples = (int64_t)(records->bytes / sizeof(float)) / (2 * classes);
    if (!data)
        return (Lines){0};
    return (Lines){data, data + classes, samples, 2 * classes, classes, 1};
}

static Lines lines_by_class(Lines rows)
{
    return (Lines){rows.logits, rows.targets, rows.length, rows.item_stride, rows.count, rows.line_stride};
}

/* False for a line without a positive, which has no precision. */
static bool line_precision(const Lines *lines, int64_t line, Ranked *items, double *precision)
{
    size_t count = 0;
    bool any_positive = false;
    for (int64_t i = 0; i < lines->length; i++) {
        int64_t at = line * lines->line_stride + i * lines->item_stride;
        if (lines->targets[at] >= 0)
            items[count++] = (Ranked){lines->logits[at], lines->targets[at] > 0};
        any_positive |= lines->targets[at] > 0;
    }
    if (any_positive)
        *precision = ranking_average_precision(items, count);
    return any_positive;
}

/* Given `names`, it also adds each line's score to the row. */
static double mean_precision(const Lines *lines, char *const *names, MetricRow *row)
{
    Ranked *items = memory_new((size_t)lines->length, sizeof *items);
    double sum = 0;
    double counted = 0;
    for (int64_t line = 0; line < lines->count; line++) {
        double precision = 0;
        if (!line_precision(lines, line, items, &precision))
            continue;
        sum += precision;
        counted++;
        if (names)
            task_add_class_score(row, "ap", names[line], precision);
        stage_beat();
    }
    free(items);
    return sum / counted;
}

static double mean_two_way_loss(const Lines *lines, LossParams params)
{
    double sum = 0;
    double counted = 0;
    for (int64_t line = 0; line < lines->count; line++) {
        int64_t at = line * lines->line_stride;
        TwoWayLine term =
            two_way_line(params, lines->logits + at, lines->targets + at, lines->length, lines->item_stride);
        sum += term.loss;
        counted += term.counted;
    }
    return sum / counted;
}

static double mean_bce_loss(const Lines *rows)
{
    double sum = 0;
    bool has_truth = false;
    for (int64_t at = 0; at < rows->count * rows->line_stride; at += rows->line_stride) {
        for (int64_t k = 0; k < rows->length; k++) {
            sum += bce_loss(rows->logits[at + k], rows->targets[at + k]);
            has_truth |= rows->targets[at + k] != UNKNOWN;
        }
    }
    return has_truth ? sum / (double)(rows->count * rows->length) : NAN;
}

static void add_scores(const TaskContext *context, const Records *records, char *const *names, MetricRow *row)
{
    Lines rows = lines_by_sample(records, context->dataset->class_count);
    Lines columns = lines_by_class(rows);
    LossParams params = task_loss_params(context);
    metric_row_scalar(row, "val/map_class", mean_precision(&columns, names, row));
    metric_row_scalar(row, "val/map_sample", mean_precision(&rows, NULL, row));
    double loss = context->settings->loss.kind == LOSS_BCE
                      ? mean_bce_loss(&rows)
                      : mean_two_way_loss(&rows, params) + mean_two_way_loss(&columns, params);
    metric_row_scalar(row, "val/loss", rows.count > 0 ? loss : NAN);
    metric_row_scalar(row, "val/samples", (double)rows.count);
}

static void score(const TaskContext *context, const Records *records, MetricRow *row)
{
    add_scores(context, records, context->dataset->classes, row);
}

/* Gives every sample each class's log-odds. Half a sample on either side keeps them finite. */
static void score_trivial(const TaskContext *context, const Records *records, MetricRow *row)
{
    Records guesses = {0};
    if (records->bytes > 0)
        memcpy(records_append(&guesses, records->bytes), records->data, records->bytes);
    Lines columns = lines_by_class(lines_by_sample(records, context->dataset->class_count));
    int64_t end = columns.length * columns.item_stride;
    for (int64_t k = 0; k < columns.count; k++) {
        double positives = 0.5;
        double negatives = 0.5;
        for (int64_t at = k; at < end; at += columns.item_stride) {
            positives += columns.targets[at] > 0;
            negatives += columns.targets[at] == 0;
        }
        for (int64_t at = k; at < end; at += columns.item_stride)
            ((float *)guesses.data)[at] = (float)log(positives / negatives);
    }
    add_scores(context, &guesses, NULL, row);
    free(guesses.data);
}

/* ---- Prediction ---- */

/* One for each class: the sigmoid of its logit. */
static void score_columns(Predictor *table, const Dataset *dataset, const float *logits)
{
    for (int k = 0; k < dataset->class_count; k++) {
        if (logits)
            table_add_score(table, sigmoid(logits[k]));
        else
            table_add_text(table, dataset->classes[k]);
    }
}

static Status predictor_open(const TaskContext *context, const char *folder, Predictor **predictor)
{
    return table_open(context, folder, score_columns, predictor);
}

const Task multilabel_task = {
    .best_tag = "val/map_class",
    .meters = {"loss"},
    .build = build,
    .record = record,
    .score = score,
    .score_trivial = score_trivial,
    .predictor_open = predictor_open,
    .predict = table_predict,
    .predictor_close = table_close,
    .show = pictures_show_images,
};
