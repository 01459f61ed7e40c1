/* Scores from one confusion matrix of all labelled pixels.
 *
 * A record is a Summary, the cells of the sample's own matrix that are not zero and, for the first few
 * samples, a Strip. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "tasks/semantic/trainer/semantic.h"
#include "trainer/outputs/assessment.h"
#include "trainer/outputs/outputs.h"
#include "trainer/outputs/pictures.h"

enum { SHOWN_SAMPLES = 6, PANELS = 3, PANEL_HEIGHT = 192, PANEL_WIDTH = 256 };

typedef struct {
    double cost;
    int32_t cells;
    int32_t has_strip;
} Summary;

typedef struct {
    uint32_t place; /* truth * classes + prediction */
    uint32_t pixels;
} Cell;

/* The image, its truth and the prediction. */
typedef struct {
    uint8_t panels[PANELS][PANEL_HEIGHT][PANEL_WIDTH][RGB];
} Strip;

static Canvas panel_of(const Strip *strip, int panel, int width, int height)
{
    return (Canvas){(uint8_t *)strip->panels[panel], width, height, sizeof strip->panels[panel][0]};
}

static void tint_panel(const Segmentation *found, int panel, Canvas canvas)
{
    const Whole *whole = found->whole;
    const ClassMap maps[PANELS] = {
        {0}, {whole_full(whole), whole->width, whole->height}, segmentation_map(found)};
    if (maps[panel].classes)
        pixels_tint(maps[panel], canvas);
}

static void draw_strip(const Segmentation *found, Strip *strip)
{
    const Whole *whole = found->whole;
    double zoom = fmin((double)PANEL_WIDTH / whole->width, (double)PANEL_HEIGHT / whole->height);
    for (int panel = 0; panel < PANELS; panel++) {
        Canvas canvas = panel_of(strip, panel, (int)(zoom * whole->width), (int)(zoom * whole->height));
        pixels_copy(whole_scaled(whole), canvas);
        tint_panel(found, panel, canvas);
    }
}

/* The sample's own matrix, which the caller frees. `*cells` of it are not zero. */
static uint32_t *matrix_of(const Segmentation *found, uint32_t classes, int32_t *cells)
{
    const uint8_t *truth = whole_full(found->whole);
    uint32_t *matrix = memory_new((size_t)classes * classes, sizeof *matrix);
    for (size_t i = 0; i < (size_t)found->whole->width * (size_t)found->whole->height; i++)
        if (truth[i] != PIXEL_IGNORED)
            *cells += matrix[truth[i] * classes + found->classes[i]]++ == 0;
    return matrix;
}

void confusion_record(const TaskContext *context, const Inference *inference, Records *records)
{
    if (inference->batch->samples == 0 || !task_has_sample(inference, 0))
        return;
    const Segmentation *found = inference->findings;
    uint32_t classes = (uint32_t)context->dataset->class_count;
    int64_t sample = *(const int64_t *)batch_data(inference->batch, inference->payload, "sample");
    Summary summary = {found->cost, .has_strip = context->settings->log.images && sample < SHOWN_SAMPLES};
    uint32_t *matrix = matrix_of(found, classes, &summary.cells);
    *(Summary *)records_append(records, sizeof summary) = summary;
    for (uint32_t place = 0; place < classes * classes; place++)
        if (matrix[place] > 0)
            *(Cell *)records_append(records, sizeof(Cell)) = (Cell){place, matrix[place]};
    if (summary.has_strip)
        draw_strip(found, records_append(records, sizeof(Strip)));
    free(matrix);
}

static void draw_plate(const void *subject, Plate *plate)
{
    static const char *const captions[PANELS] = {"image", "truth", "prediction"};
    const Segmentation *found = subject;
    Canvas canvas = plate_blank(found->whole->scaled_width, found->whole->scaled_height);
    for (int panel = 0; panel < PANELS; panel++) {
        plate_fill(whole_scaled(found->whole), canvas);
        tint_panel(found, panel, canvas);
        plate_add(plate, captions[panel], canvas);
    }
    free(canvas.pixels);
}

/* An image with no labelled pixel gets no verdict. */
void confusion_assess(const TaskContext *context, const Inference *inference, Assessment *assessment)
{
    if (!task_has_sample(inference, 0))
        return;
    const Segmentation *found = inference->findings;
    uint32_t classes = (uint32_t)context->dataset->class_count;
    uint32_t *matrix = matrix_of(found, classes, &(int32_t){0});
    double pixels = 0;
    double hits = 0;
    Cell mistake = {0};
    for (uint32_t place = 0; place < classes * classes; place++) {
        if (matrix[place] == 0)
            continue;
        confusion_matrix_add(assessment_confusion(assessment), (int)(place / classes), (int)(place % classes),
                             matrix[place]);
        pixels += matrix[place];
        if (place / classes == place % classes)
            hits += matrix[place];
        else if (matrix[place] > mistake.pixels)
            mistake = (Cell){place, matrix[place]};
    }
    char *const *names = context->dataset->classes;
    char *words = string_format("%s as %s", names[mistake.place / classes], names[mistake.place % classes]);
    if (pixels > 0)
        assessment_add(assessment,
                       &(Verdict){.path = task_path(inference, 0),
                                  .loss = found->cost / pixels,
                                  .facts = {{"pixel_accuracy", .number = hits / pixels},
                                            {"main_mistake", .text = mistake.pixels ? words : ""}},
                                  .draw = draw_plate,
                                  .subject = found});
    free(words);
    free(matrix);
}

/* The records, added up. */
typedef struct {
    int classes;
    double *matrix; /* a row for each true class */
    double truths[PIXEL_MOST_CLASSES];
    double pixels;
    double cost;
    int64_t samples;
    const Strip *strips[SHOWN_SAMPLES];
    int strip_count;
} Confusion;

static Confusion confusion_of(const TaskContext *context, const Records *records)
{
    int classes = context->dataset->class_count;
    Confusion sum = {classes, .matrix = memory_new((size_t)classes * (size_t)classes, sizeof(double))};
    for (size_t at = 0; at < records->bytes; sum.samples++) {
        const Summary *summary = (const Summary *)(records->data + at);
        const Cell *cells = (const Cell *)(summary + 1);
        for (const Cell *cell = cells; cell < cells + summary->cells; cell++) {
            sum.matrix[cell->place] += cell->pixels;
            sum.truths[cell->place / (uint32_t)classes] += cell->pixels;
            sum.pixels += cell->pixels;
        }
        sum.cost += summary->cost;
        if (summary->has_strip && sum.strip_count < SHOWN_SAMPLES)
            sum.strips[sum.strip_count++] = (const Strip *)(cells + summary->cells);
        at += sizeof *summary + (size_t)summary->cells * sizeof(Cell) +
              (summary->has_strip ? sizeof(Strip) : 0);
    }
    return sum;
}

/* Classes with no true pixel have no score. Given `names`, it also adds those of the others. */
static void add_scores(const Confusion *confusion, char *const *names, MetricRow *row)
{
    int classes = confusion->classes;
    double hits = 0;
    double overlaps = 0;
    double scored = 0;
    for (int k = 0; k < classes; k++) {
        if (confusion->truths[k] == 0)
            continue;
        double both = confusion->matrix[k * classes + k];
        double either = confusion->truths[k] - both;
        for (int truth = 0; truth < classes; truth++)
            either += confusion->matrix[truth * classes + k];
        hits += both;
        overlaps += both / either;
        scored++;
        if (names)
            task_add_class_score(row, "iou", names[k], both / either);
    }
    metric_row_scalar(row, "val/miou", overlaps / scored);
    metric_row_scalar(row, "val/pixel_accuracy", hits / confusion->pixels);
}

static void add_pictures(const Confusion *confusion, MetricRow *row)
{
    Mosaic mosaic = mosaic_new(confusion->strip_count, PANELS, PANEL_HEIGHT, PANEL_WIDTH);
    for (int i = 0; i < confusion->strip_count * PANELS; i++)
        pixels_copy(panel_of(confusion->strips[i / PANELS], i % PANELS, PANEL_WIDTH, PANEL_HEIGHT),
                    mosaic_tile(mosaic, i / PANELS, i % PANELS));
    mosaic_add(mosaic, "val/image_truth_prediction", row);

    int classes = confusion->classes;
    float *shares = memory_new((size_t)classes * (size_t)classes, sizeof *shares);
    for (int place = 0; place < classes * classes; place++)
        shares[place] = (float)(confusion->matrix[place] / fmax(1, confusion->truths[place / classes]));
    pictures_add_matrix(row, "val/confusion", shares, classes);
    free(shares);
}

void confusion_score(const TaskContext *context, const Records *records, MetricRow *row)
{
    Confusion confusion = confusion_of(context, records);
    add_scores(&confusion, context->dataset->classes, row);
    metric_row_scalar(row, "val/loss", confusion.cost / confusion.pixels);
    metric_row_scalar(row, "val/samples", (double)confusion.samples);
    if (confusion.strip_count > 0)
        add_pictures(&confusion, row);
    free(confusion.matrix);
}

/* Takes every pixel for the commonest class. */
void confusion_score_trivial(const TaskContext *context, const Records *records, MetricRow *row)
{
    Confusion confusion = confusion_of(context, records);
    int classes = confusion.classes;
    int commonest = 0;
    for (int k = 0; k < classes; k++)
        commonest = confusion.truths[k] > confusion.truths[commonest] ? k : commonest;
    for (int place = 0; place < classes * classes; place++)
        confusion.matrix[place] = place % classes == commonest ? confusion.truths[place / classes] : 0;
    add_scores(&confusion, NULL, row);
    free(confusion.matrix);
}
