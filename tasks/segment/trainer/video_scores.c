/* Scores are means over a video's frames, and then over the videos, as in DAVIS 2016: all objects are one. */
#include "tasks/segment/trainer/video_scores.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/mask.h"
#include "base/path.h"
#include "base/text.h"
#include "tasks/segment/trainer/mask_scores.h"
#include "trainer/outputs/assessment.h"
#include "trainer/outputs/outputs.h"
#include "trainer/outputs/pictures.h"

enum { NAME_BYTES = 256, SHOWN_VIDEOS = 6 };
enum { PANELS = 3, PANEL_HEIGHT = 136, PANEL_WIDTH = 240, PANEL_PITCH = PANEL_WIDTH + MOSAIC_GUTTER };

#define LEAST_PROBABILITY 1e-7F /* about as near to 1 as a float gets */

typedef enum { SCORE_J, SCORE_F, SCORE_MAE, SCORE_LOSS, SCORES } Score;

static const char *const score_names[SCORES] = {"j", "f", "mae", "loss"};

typedef struct {
    int32_t video;
    int32_t frames;
    double sums[SCORES];
    double trivial_sums[SCORES];
    char name[NAME_BYTES];
    int32_t shown_frame;
    bool has_strip; /* which goes before this, so that the latest record is always the last bytes */
} Record;

/* A frame, its truth and the prediction, side by side. */
typedef struct {
    uint8_t pixels[PANEL_HEIGHT][PANELS * PANEL_PITCH][RGB];
} Strip;

_Static_assert(sizeof(Strip) % _Alignof(Record) == 0, "a strip leaves the next record aligned");

/* ---- Recording ---- */

static void add_pixel_scores(const Stitched *frame, Record *record)
{
    double error = 0;
    double loss = 0;
    double background = 0;
    double counted = 0;
    float latest = NAN;
    float latest_loss = NAN;
    for (size_t i = 0; i < clip_pixels(frame->clip); i++) {
        if (frame->truth[i] == MASK_IGNORED)
            continue;
        float right = frame->truth[i] == MASK_OBJECT ? frame->probabilities[i] : 1 - frame->probabilities[i];
        if (right != latest)
            latest_loss = -logf(right < LEAST_PROBABILITY ? LEAST_PROBABILITY : right);
        latest = right;
        error += 1 - right;
        loss += latest_loss;
        background += frame->truth[i] == MASK_BACKGROUND;
        counted++;
    }
    record->sums[SCORE_MAE] += error / counted;
    record->sums[SCORE_LOSS] += loss / counted;
    record->trivial_sums[SCORE_MAE] += background / counted;
}

static void add_mask_scores(const Stitched *frame, const uint8_t *predicted, double sums[SCORES])
{
    MaskPair pair = {predicted, frame->truth, frame->clip->size[0], frame->clip->size[1]};
    sums[SCORE_J] += mask_region_score(&pair);
    sums[SCORE_F] += mask_boundary_score(&pair);
}

static void draw_panel(const Stitched *frame, int panel, Canvas canvas)
{
    const Clip *clip = frame->clip;
    size_t plane = (size_t)(clip->length - clip->frames + frame->number) * clip_padded_pixels(clip);
    const uint8_t *image = (const uint8_t *)clip_part(clip, CLIP_IMAGE) + plane * RGB;
    for (int y = 0; y < canvas.height; y++)
        for (int x = 0; x < canvas.width; x++) {
            int line = clip_margin(clip->scaled[0]) + clip_nearest(y, canvas.height, clip->scaled[0]);
            size_t scaled =
                (size_t)line * (size_t)clip_padded(clip->scaled[1]) +
                (size_t)(clip_margin(clip->scaled[1]) + clip_nearest(x, canvas.width, clip->scaled[1]));
            size_t own = (size_t)clip_nearest(y, canvas.height, clip->size[0]) * (size_t)clip->size[1] +
                         (size_t)clip_nearest(x, canvas.width, clip->size[1]);
            const uint8_t marks[PANELS] = {MASK_BACKGROUND, frame->truth[own], frame->mask[own]};
            mask_tint(memcpy(canvas_at(canvas, x, y), image + scaled * RGB, RGB), marks[panel]);
        }
}

static void draw_strip(const Stitched *frame, Strip *strip)
{
    const int32_t *size = frame->clip->size;
    double zoom = fmin((double)PANEL_HEIGHT / size[0], (double)PANEL_WIDTH / size[1]);
    for (int panel = 0; panel < PANELS; panel++)
        draw_panel(frame, panel,
                   (Canvas){(uint8_t *)strip->pixels + (size_t)panel * PANEL_PITCH * RGB,
                            (int)(zoom * size[1]), (int)(zoom * size[0]), sizeof strip->pixels[0]});
}

/* With every pixel ignored, any prediction would be perfect. */
static bool is_scored(const Stitched *frame)
{
    return memchr(frame->truth, MASK_BACKGROUND, clip_pixels(frame->clip)) ||
           memchr(frame->truth, MASK_OBJECT, clip_pixels(frame->clip));
}

/* The record that ends at `end` bytes. */
static Record *record_before(const Records *records, size_t end)
{
    return (Record *)(records->data + end) - 1;
}

static Strip *strip_of(const Record *record)
{
    return (Strip *)record - 1;
}

static Record *record_for(const TaskContext *context, const Stitched *frame, Records *records)
{
    if (records->bytes > 0 && record_before(records, records->bytes)->video == frame->clip->video)
        return record_before(records, records->bytes);
    bool has_strip = context->settings->log.images && frame->clip->video < SHOWN_VIDEOS;
    if (has_strip)
        records_append(records, sizeof(Strip));
    Record *record = records_append(records, sizeof *record);
    *record = (Record){.video = frame->clip->video, .shown_frame = -1, .has_strip = has_strip};
    const char *file = frame->file->path + frame->file->name;
    char *name = strchr(file, '/') ? path_folder(file) : path_stem(file);
    snprintf(record->name, sizeof record->name, "%s", name);
    free(name);
    return record;
}

void video_scores_record(const TaskContext *context, const Stitched *frame, Records *records)
{
    const Clip *clip = frame->clip;
    if (!is_scored(frame))
        return;
    Record *record = record_for(context, frame, records);
    record->frames++;
    add_pixel_scores(frame, record);
    add_mask_scores(frame, frame->mask, record->sums);
    uint8_t *everything = memset(memory_new(clip_pixels(clip), 1), MASK_OBJECT, clip_pixels(clip));
    add_mask_scores(frame, everything, record->trivial_sums);
    free(everything);

    /* The first frame stands in until one of the second half comes. */
    int number = clip->first + frame->number;
    int middle = clip->video_frames / 2;
    if (record->has_strip &&
        (record->shown_frame < 0 || (record->shown_frame < middle && number >= middle))) {
        draw_strip(frame, strip_of(record));
        record->shown_frame = number;
    }
}

/* ---- Verdicts ---- */

static void draw_plate(const void *subject, Plate *plate)
{
    static const char *const captions[PANELS] = {"frame", "truth", "prediction"};
    const Stitched *frame = subject;
    Canvas canvas = plate_blank(frame->clip->scaled[1], frame->clip->scaled[0]);
    for (int panel = 0; panel < PANELS; panel++) {
        draw_panel(frame, panel, canvas);
        plate_add(plate, captions[panel], canvas);
    }
    free(canvas.pixels);
}

void video_scores_assess(const Stitched *frame, Assessment *assessment)
{
    if (!is_scored(frame))
        return;
    Record alone = {0};
    add_pixel_scores(frame, &alone);
    add_mask_scores(frame, frame->mask, alone.sums);
    Verdict verdict = {.path = frame->file->path,
                       .loss = alone.sums[SCORE_LOSS],
                       .group = frame->clip->video + 1,
                       .draw = draw_plate,
                       .subject = frame};
    for (Score score = 0; score < SCORE_LOSS; score++)
        verdict.facts[score] = (Fact){score_names[score], .number = alone.sums[score]};
    assessment_add(assessment, &verdict);
}

/* ---- Scoring ---- */

/* In the order of the videos. The caller frees the list. */
static const Record **list_records(const Records *records, size_t *count)
{
    size_t most = records->bytes / sizeof(Record);
    const Record **list = memory_new(most + 1, sizeof(Record *));
    size_t first = most;
    for (size_t end = records->bytes; end > 0;
         end -= sizeof(Record) + (list[first]->has_strip ? sizeof(Strip) : 0))
        list[--first] = record_before(records, end);
    *count = most - first;
    return memmove(list, list + first, *count * sizeof(Record *));
}

static void add_means(MetricRow *row, const Record *const *videos, size_t count, bool trivial)
{
    for (Score score = 0; score < (trivial ? SCORE_LOSS : SCORES); score++) {
        double sum = 0;
        for (size_t i = 0; i < count; i++)
            sum += (trivial ? videos[i]->trivial_sums : videos[i]->sums)[score] / videos[i]->frames;
        char *tag = string_format("val/%s", score_names[score]);
        metric_row_scalar(row, tag, sum / (double)count);
        free(tag);
    }
    metric_row_scalar(row, "val/samples", (double)count);
}

static void add_strips(MetricRow *row, const Record *const *videos, size_t count)
{
    int strips = 0;
    while ((size_t)strips < count && videos[strips]->has_strip)
        strips++;
    if (strips == 0)
        return;
    Mosaic mosaic = mosaic_new(strips, 1, PANEL_HEIGHT, PANELS * PANEL_PITCH);
    for (int i = 0; i < strips; i++)
        memcpy(mosaic_tile(mosaic, i, 0).pixels, strip_of(videos[i]), sizeof(Strip));
    mosaic_add(mosaic, "val/frame_truth_prediction", row);
}

void video_scores_add(const TaskContext *context, const Records *records, MetricRow *row)
{
    (void)context;
    size_t count = 0;
    const Record **videos = list_records(records, &count);
    add_means(row, videos, count, false);
    for (size_t i = 0; i < count; i++) {
        char *name = text_printable(videos[i]->name);
        for (Score score = SCORE_J; score <= SCORE_F; score++)
            task_add_class_score(row, score_names[score], name, videos[i]->sums[score] / videos[i]->frames);
        free(name);
    }
    add_strips(row, videos, count);
    free(videos);
}

void video_scores_add_trivial(const TaskContext *context, const Records *records, MetricRow *row)
{
    (void)context;
    size_t count = 0;
    const Record **videos = list_records(records, &count);
    add_means(row, videos, count, true);
    free(videos);
}
