/* The tasks' host code at its edges: awkward names, samples left out, no samples, NaN, and pictures. */
#include "tests/support/scratch.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "trainer/task.h"

typedef struct {
    Settings settings;
    Dataset dataset;
    TaskContext context;
    const Task *task;
    Batch batch;
    void *payload;
    Inference inference;
} Rig;

static Rig *rig_open(const char *toml, Dataset dataset, int64_t samples, const float *logits)
{
    Rig *rig = memory_new(1, sizeof *rig);
    EXPECT_OK(settings_parse(toml, "test", &rig->settings));
    rig->dataset = dataset;
    rig->context = (TaskContext){&rig->settings, &rig->dataset, 0, 1, NULL};
    rig->task = task_find(rig->settings.run.task);
    rig->batch = batch_layout(&rig->settings, &rig->dataset, SPLIT_VAL, samples);
    rig->payload = memory_new(rig->batch.bytes, 1);
    rig->inference = (Inference){.batch = &rig->batch,
                                 .payload = rig->payload,
                                 .output_count = 1,
                                 .outputs = {{"logits", SHAPE(samples, dataset.class_count), logits}}};
    return rig;
}

static void rig_close(Rig *rig)
{
    free(rig->payload);
    free(rig);
}

static void leave_out(Rig *rig, int row)
{
    ((int64_t *)batch_data(&rig->batch, rig->payload, "sample"))[row] = -1;
}

static const void *find(const MetricRow *row, const char *tag)
{
    Metric metric;
    for (size_t cursor = 0; metric_row_next(row, &cursor, &metric);)
        if (strcmp(metric.tag, tag) == 0)
            return metric.data;
    fail_msg("there is no %s", tag);
    abort();
}

static double scalar(const MetricRow *row, const char *tag)
{
    return *(const double *)find(row, tag);
}

static MetricRow score(const Rig *rig)
{
    Records records = {0};
    MetricRow row = {0};
    rig->task->record(&rig->context, &rig->inference, &records);
    rig->task->score(&rig->context, &records, &row);
    free(records.data);
    return row;
}

static void assert_predictions(const char *toml, const char *expected)
{
    static const float logits[] = {0, 0, 9, 9, -INFINITY, 0, 0, 0};
    static const char *const paths[] = {"a,b.jpg", "unreadable", " +1\n.png", "plain;=2"};
    Dataset dataset = {.class_count = 2, .classes = (char *[]){"=cmd()", "say \"hi\""}, .unlabelled = true};
    Rig *rig = rig_open(toml, dataset, COUNT_OF(paths), logits);
    for (size_t row = 0; row < COUNT_OF(paths); row++)
        snprintf((char *)batch_data(&rig->batch, rig->payload, "path") + row * PATH_MAX, PATH_MAX, "%s",
                 paths[row]);
    leave_out(rig, 1);
    for (int abandon = 0; abandon < 2; abandon++) {
        Predictor *predictor = NULL;
        EXPECT_OK(rig->task->predictor_open(&rig->context, "out", &predictor));
        for (int batch = 0; batch <= abandon; batch++)
            EXPECT_OK(rig->task->predict(predictor, &rig->inference));
        EXPECT_OK(rig->task->predictor_close(predictor, abandon));

        char *text = NULL;
        EXPECT_OK(file_read("out/predictions.csv", PATH_MAX, &text, NULL));
        assert_string_equal(text, expected);
        assert_string_equal(scratch_names("out"), "predictions.csv");
        free(text);
    }
    rig_close(rig);
}

static void predictions_stay_text_and_survive_an_abandoned_pass(void **state)
{
    (void)state;
    assert_predictions("", "path,class,score,class_2,score_2\n"
                           "\"a,b.jpg\",'=cmd(),0.5,\"say \"\"hi\"\"\",0.5\n"
                           "\"' +1\n.png\",\"say \"\"hi\"\"\",1,'=cmd(),0\n"
                           "\"plain;=2\",'=cmd(),0.5,\"say \"\"hi\"\"\",0.5\n");
    assert_predictions("run.task = 'multilabel'", "path,'=cmd(),\"say \"\"hi\"\"\"\n"
                                                  "\"a,b.jpg\",0.5,0.5\n"
                                                  "\"' +1\n.png\",0,0.5\n"
                                                  "\"plain;=2\",0.5,0.5\n");
}

static const Dataset PAIR = {.class_count = 2, .classes = (char *[]){"cat", "dog"}};

static void no_samples_give_no_score(void **state)
{
    (void)state;
    static const char *const tasks[] = {"run.task = 'classify'", "run.task = 'multilabel'"};
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        Rig *rig = rig_open(tasks[i], PAIR, 1, (float[]){0, 0});
        leave_out(rig, 0);
        MetricRow rows[2] = {score(rig)};
        rig->task->score_trivial(&rig->context, &(Records){0}, &rows[1]);
        for (MetricRow *row = rows; row < rows + 2; row++) {
            assert_true(isnan(scalar(row, rig->task->best_tag)));
            assert_true(isnan(scalar(row, "val/loss")));
            assert_true(scalar(row, "val/samples") == 0);
            metric_row_free(row);
        }
        rig_close(rig);
    }
}

static void ties_go_to_the_first_class_and_nan_to_none(void **state)
{
    (void)state;
    Rig *rig = rig_open("", PAIR, 4, (float[]){1, 1, 1, 1, NAN, NAN, 0, 2});
    memcpy(batch_data(&rig->batch, rig->payload, "label"), (int32_t[]){0, 1, 0, 1}, 4 * sizeof(int32_t));
    MetricRow row = score(rig);
    assert_true(scalar(&row, "val/top1") == 0.5);
    assert_true(scalar(&row, "val/top5") == 0.75);
    assert_true(scalar(&row, "val_class/top1/dog") == 0.5);
    metric_row_free(&row);
    rig_close(rig);
}

/* The definition, in quadratic time: NaN without a positive. */
static double plain_precision(const float *logits, const float *targets, int count, int stride)
{
    double sum = 0;
    double positives = 0;
    for (int i = 0; i < count * stride; i += stride) {
        double reached = 0;
        double right = 0;
        for (int j = 0; j < count * stride; j += stride) {
            reached += targets[j] >= 0 && logits[j] >= logits[i];
            right += targets[j] > 0 && logits[j] >= logits[i];
        }
        sum += targets[i] > 0 ? right / reached : 0;
        positives += targets[i] > 0;
    }
    return sum / positives;
}

enum { GRID_SAMPLES = 70, GRID_CLASSES = 291 };

/* With ties, infinities and unknown targets, and classes from rare to nearly everywhere. */
static Rig *random_grid(float logits[GRID_SAMPLES * GRID_CLASSES])
{
    static const float LOGITS[] = {-INFINITY, -2, -0.0F, 0, 1e-30F, 1, 1 + FLT_EPSILON, 7, INFINITY};
    static ShortText names[GRID_CLASSES];
    static char *classes[GRID_CLASSES];
    for (int k = 0; k < GRID_CLASSES; k++) {
        names[k] = text_count(k);
        classes[k] = names[k].text;
    }
    Dataset dataset = {.class_count = GRID_CLASSES, .classes = classes};
    Rig *rig = rig_open("run.task = 'multilabel'", dataset, GRID_SAMPLES, logits);
    float *targets = batch_data(&rig->batch, rig->payload, "target");
    unsigned seed = 1;
    for (int i = 0; i < GRID_SAMPLES * GRID_CLASSES; i++) {
        logits[i] = LOGITS[rand_r(&seed) % COUNT_OF(LOGITS)];
        bool positive = i % GRID_SAMPLES == 0 || rand_r(&seed) % GRID_CLASSES < i % GRID_CLASSES;
        targets[i] = rand_r(&seed) % 10 == 0 ? -1 : (float)positive;
    }
    return rig;
}

static void average_precision_follows_its_definition_both_ways(void **state)
{
    (void)state;
    static float logits[GRID_SAMPLES * GRID_CLASSES];
    Rig *rig = random_grid(logits);
    const float *targets = batch_data(&rig->batch, rig->payload, "target");
    MetricRow row = score(rig);
    for (int k = 0; k < GRID_CLASSES; k++) {
        double expected = plain_precision(logits + k, targets + k, GRID_SAMPLES, GRID_CLASSES);
        char *tag = string_format("val_class/ap/%d", k);
        assert_true(isnan(expected) || fabs(scalar(&row, tag) - expected) < 1e-12);
        free(tag);
    }
    double sum = 0;
    for (int at = 0; at < GRID_SAMPLES * GRID_CLASSES; at += GRID_CLASSES)
        sum += plain_precision(logits + at, targets + at, GRID_CLASSES, 1);
    assert_true(fabs(scalar(&row, "val/map_sample") - sum / GRID_SAMPLES) < 1e-12);
    metric_row_free(&row);
    rig_close(rig);
}

static void a_logit_and_its_target_take_33_bits(void **state)
{
    (void)state;
    static float logits[GRID_SAMPLES * GRID_CLASSES];
    Rig *rig = random_grid(logits);
    Records records = {0};
    rig->task->record(&rig->context, &rig->inference, &records);
    assert_true(records.bytes <= GRID_SAMPLES * (GRID_CLASSES * 33 / 8 + sizeof(float)));
    free(records.data);
    rig_close(rig);
}

static void no_nan_passes_for_an_unknown_target(void **state)
{
    (void)state;
    Rig *rig = rig_open("run.task = 'multilabel'", PAIR, 1, (float[]){1, float_from_bits(UINT32_MAX)});
    float *targets = batch_data(&rig->batch, rig->payload, "target");
    targets[0] = 1;
    for (int known = 0; known <= 1; known++) {
        targets[1] = known ? 0 : -1;
        MetricRow row = score(rig);
        assert_true(known ? isnan(scalar(&row, "val/map_sample")) : scalar(&row, "val/map_sample") == 1);
        metric_row_free(&row);
    }
    rig_close(rig);
}

static uint8_t red_at(const MetricPicture *picture, int y, int x)
{
    return picture->pixels[(y * picture->width + x) * 3];
}

static void the_confusion_matrix_has_true_classes_as_rows(void **state)
{
    (void)state;
    Rig *rig = rig_open("log.images = true", PAIR, 1, (float[]){0, 1});
    MetricRow row = score(rig);
    const MetricPicture *picture = find(&row, "val/confusion");
    int last = picture->width - 1;
    assert_true(red_at(picture, 0, last) < 50);
    assert_int_equal(red_at(picture, 0, 0) & red_at(picture, last, 0) & red_at(picture, last, last), 255);
    metric_row_free(&row);
    rig_close(rig);
}

static void the_grid_of_large_samples_is_small(void **state)
{
    (void)state;
    enum { SAMPLES = 5, HEIGHT = 1001, WIDTH = 300 };
    Rig *rig = rig_open("data.size = [1001, 300]", PAIR, SAMPLES, NULL);
    uint8_t *images = batch_data(&rig->batch, rig->payload, "image");
    for (size_t n = 0; n < SAMPLES; n++)
        memset(images + n * HEIGHT * WIDTH * 3, 10 + (int)n, HEIGHT * WIDTH * 3);
    MetricRow row = {0};
    rig->task->show(&rig->context, &rig->batch, rig->payload, &row);
    const MetricPicture *grid = find(&row, "train/samples");
    assert_true(grid->height < 520 && grid->width < 320);
    assert_int_equal(red_at(grid, 0, grid->width - 1), 13);
    assert_int_equal(red_at(grid, grid->height - 1, 0), 14);
    metric_row_free(&row);
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(predictions_stay_text_and_survive_an_abandoned_pass),
        cmocka_unit_test(no_samples_give_no_score),
        cmocka_unit_test(ties_go_to_the_first_class_and_nan_to_none),
        cmocka_unit_test(average_precision_follows_its_definition_both_ways),
        cmocka_unit_test(a_logit_and_its_target_take_33_bits),
        cmocka_unit_test(no_nan_passes_for_an_unknown_target),
        cmocka_unit_test(the_confusion_matrix_has_true_classes_as_rows),
        cmocka_unit_test(the_grid_of_large_samples_is_small),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
