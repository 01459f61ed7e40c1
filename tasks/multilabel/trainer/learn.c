/* Any number of classes for each image: the two-way loss or BCE, and mean average precision both ways. */
#include <stdlib.h>

#include "base/memory.h"
#include "ipc/stage/beat.h"
#include "tasks/multilabel/task.h"
#include "tasks/multilabel/trainer/tags.h"
#include "trainer/calls/loss_maths.h"
#include "trainer/models/models.h"
#include "trainer/onnx/export.h"
#include "trainer/outputs/outputs.h"
#include "trainer/outputs/pictures.h"
#include "trainer/outputs/table.h"

static const float UNKNOWN = -1;

static LossParams two_way_params(const TaskContext *context)
{
    const MultilabelLoss *loss = &context->settings->tasks.multilabel.loss;
    return (LossParams){.positive_temperature = (float)loss->positive_temperature,
                        .negative_temperature = (float)loss->negative_temperature};
}

static Status build(Network *network, const TaskContext *context)
{
    ModelOrder order = {input_image(network), .outputs = context->dataset->class_count};
    Value logits = NULL;
    TRY(model_logits(&order, &logits));
    output("logits", logits);
    if (!network_trains(network))
        return STATUS_OK;
    Value targets = input(network, "target");
    if (settings_loss_is(context->settings, "bce")) {
        minimize(binary_cross_entropy(logits, targets));
    } else {
        /* A class's term compares samples, so it needs those of the other ranks. */
        logits = gather_rows(logits, 0);
        targets = gather_rows(targets, UNKNOWN);
        minimize(two_way_loss(logits, targets, two_way_params(context)));
    }
    return STATUS_OK;
}

/* ---- Validation. It takes all records as one batch, so no score depends on how they were dealt out. ---- */

static Line line_of(const TaskContext *context, const Inference *inference, int64_t row)
{
    const float *targets = batch_data(inference->batch, inference->payload, "target");
    int64_t classes = context->dataset->class_count;
    return (Line){inference->outputs[0].data + row * classes, targets + row * classes, classes};
}

static void record(const TaskContext *context, const Inference *inference, Records *records)
{
    for (int64_t row = 0; row < inference->batch->samples; row++)
        if (task_has_sample(inference, row))
            grades_append(records, line_of(context, inference, row));
}

typedef struct {
    double sum;
    double count;
} Mean;

/* Over the samples, or over the classes. */
typedef struct {
    const TaskContext *context;
    char *const *names; /* if given, each line's precision is added to the row */
    MetricRow *row;
    Mean precision;
    Mean loss;
    bool has_truth; /* that the loss can go by */
} Tally;

static bool has_positive(Line line)
{
    for (int64_t i = 0; i < line.length; i++)
        if (line.targets[i] > 0)
            return true;
    return false;
}

/* A line without a positive has neither a precision nor a term of the two-way loss. */
static void tally_line(void *state, int64_t number, Line line)
{
    Tally *tally = state;
    stage_beat();
    if (!has_positive(line))
        return;
    double precision = ranking_average_precision(line.logits, line.targets, (size_t)line.length);
    tally->precision.sum += precision;
    tally->precision.count++;
    if (tally->names)
        task_add_class_score(tally->row, "ap", tally->names[number], precision);
    if (settings_loss_is(tally->context->settings, "two_way")) {
        TwoWayLine term =
            two_way_line(two_way_params(tally->context), line.logits, line.targets, line.length, 1);
        tally->loss.sum += term.loss;
        tally->loss.count += term.counted;
        tally->has_truth |= term.counted > 0;
    }
}

static void tally_sample(void *state, int64_t number, Line line)
{
    Tally *tally = state;
    tally_line(tally, number, line);
    if (settings_loss_is(tally->context->settings, "bce")) {
        for (int64_t k = 0; k < line.length; k++) {
            tally->loss.sum += bce_loss(line.logits[k], line.targets[k]);
            tally->has_truth |= line.targets[k] >= 0;
        }
        tally->loss.count += (double)line.length;
    }
}

static double mean_loss(const Tally *tally)
{
    return tally->loss.count > 0 ? tally->loss.sum / tally->loss.count : 0;
}

static void add_scores(const TaskContext *context, const Grades *grades, char *const *names, MetricRow *row)
{
    Tally classes = {.context = context, .names = names, .row = row};
    Tally samples = {.context = context};
    grades_by_class(grades, tally_line, &classes);
    grades_by_sample(grades, tally_sample, &samples);
    metric_row_scalar(row, "val/map_class", classes.precision.sum / classes.precision.count);
    metric_row_scalar(row, "val/map_sample", samples.precision.sum / samples.precision.count);
    metric_row_scalar(row, "val/loss", samples.has_truth ? mean_loss(&samples) + mean_loss(&classes) : NAN);
    metric_row_scalar(row, "val/samples", (double)grades->samples);
}

static void score(const TaskContext *context, const Records *records, MetricRow *row)
{
    Grades grades = grades_of(records, context->dataset->class_count);
    add_scores(context, &grades, context->dataset->classes, row);
}

/* Half a sample on either side keeps them finite. */
static void note_log_odds(void *log_odds, int64_t number, Line line)
{
    double positives = 0.5;
    double negatives = 0.5;
    for (int64_t i = 0; i < line.length; i++) {
        positives += line.targets[i] > 0;
        negatives += line.targets[i] == 0;
    }
    ((float *)log_odds)[number] = (float)log(positives / negatives);
    stage_beat();
}

/* Gives every sample each class's log-odds. */
static void score_trivial(const TaskContext *context, const Records *records, MetricRow *row)
{
    Grades grades = grades_of(records, context->dataset->class_count);
    float *log_odds = memory_new((size_t)grades.classes, sizeof *log_odds);
    grades_by_class(&grades, note_log_odds, log_odds);
    grades.guesses = log_odds;
    add_scores(context, &grades, NULL, row);
    free(log_odds);
}

/* A sample's loss is the part that needs no other sample. */
static void assess(const TaskContext *context, const Inference *inference, Assessment *assessment)
{
    for (int64_t row = 0; row < inference->batch->samples; row++) {
        if (!task_has_sample(inference, row))
            continue;
        Line line = line_of(context, inference, row);
        Tally alone = {.context = context};
        tally_sample(&alone, 0, line);
        tags_assess(context, inference, row, line, mean_loss(&alone), assessment);
    }
}

/* ---- Prediction ---- */

/* One for each class: the sigmoid of its logit. */
static void score_columns(Spreadsheet *sheet, const Dataset *dataset, const float *logits)
{
    for (int k = 0; k < dataset->class_count; k++) {
        if (logits)
            spreadsheet_number(sheet, sigmoid(logits[k]));
        else
            spreadsheet_text(sheet, dataset->classes[k]);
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
    .assessor = {.assess = assess},
    .predictor_open = predictor_open,
    .predict = table_predict,
    .predictor_close = table_close,
    .show = pictures_show_images,
    .finish_onnx = onnx_finish_classifier,
};
