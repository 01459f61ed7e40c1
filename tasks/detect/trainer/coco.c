/* COCO's average precision and recall, with pycocotools' rules down to its ties and its rounding. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "ipc/stage/beat.h"
#include "tasks/detect/trainer/detect.h"
#include "trainer/outputs/outputs.h"

/* The overlaps run from 0.5 to 0.95, and the recalls from 0 to 1. */
enum { OVERLAPS = 10, OVERLAP_75 = 5, RECALLS = 101, MOST_GUESSES = 100 /* of a class in an image */ };
enum { LEFT, TOP, WIDTH, HEIGHT, BBOX };

typedef enum { SIZE_ALL, SIZE_SMALL, SIZE_MEDIUM, SIZE_LARGE, SIZES } Size;

/* Both ends belong to a range. */
static const double AREAS[SIZES][2] = {{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}};

typedef struct {
    float score;
    int32_t class_number;
    int32_t image_rank;
    int32_t place; /* among those of its class in its image */
    size_t arrival;
    uint16_t right[SIZES]; /* a bit for each overlap */
    uint16_t ignored[SIZES];
} Guess;

typedef struct {
    Guess *guesses;
    size_t count;
    size_t capacity;
    int64_t (*objects)[SIZES]; /* by class */
} Tally;

static double hundredths(float pixels)
{
    return round(100.0 * pixels) / 100;
}

void coco_round(Box box, double bbox[4])
{
    for (int axis = 0; axis < 2; axis++) {
        bbox[LEFT + axis] = hundredths(box.low[axis]);
        bbox[WIDTH + axis] = hundredths(box.high[axis] - box.low[axis]);
    }
}

/* ---- One image ---- */

/* With a crowd, it is the part of the detection that lies within it. */
static double overlap_with(const double bbox[BBOX], Object object)
{
    double common = 1;
    for (int axis = 0; axis < 2; axis++)
        common *= fmax(0, fmin(bbox[LEFT + axis] + bbox[WIDTH + axis], object.box.high[axis]) -
                              fmax(bbox[LEFT + axis], object.box.low[axis]));
    double own = bbox[WIDTH] * bbox[HEIGHT];
    return common > 0 ? common / (object.kind == OBJECT_CROWD ? own : own + box_area(object.box, 0) - common)
                      : 0;
}

static bool is_of_size(double area, Size size)
{
    return area >= AREAS[size][0] && area <= AREAS[size][1];
}

static bool counts(const Scene *scene, int32_t object, Size size)
{
    double stated = scene_facts(scene)->areas[object];
    return scene->objects[object].kind != OBJECT_CROWD &&
           is_of_size(stated < 0 ? box_area(scene->objects[object].box, 0) : stated, size);
}

/* An object of a detection's class that it overlaps by half or more. */
typedef struct {
    int32_t object;
    double overlap;
} Near;

typedef struct {
    const Scene *scene;
    uint16_t taken[BOXES_MOST][SIZES]; /* a bit for each overlap */
    Near near[BOXES_MOST];
    int32_t near_count;
} Matching;

/* The free object that is overlapped most, and of equals the last. One that does not count is taken only for
 * want of another. -1 if there is none. */
static int32_t match(const Matching *self, Size size, int level)
{
    for (int counted = 1; counted >= 0; counted--) {
        int32_t found = -1;
        double least = level * ((0.95 - 0.5) / (OVERLAPS - 1)) + 0.5;
        for (const Near *near = self->near; near < self->near + self->near_count; near++) {
            bool is_free = !(self->taken[near->object][size] >> level & 1) ||
                           self->scene->objects[near->object].kind == OBJECT_CROWD;
            if (is_free && near->overlap >= least && counts(self->scene, near->object, size) == counted) {
                found = near->object;
                least = near->overlap;
            }
        }
        if (found >= 0)
            return found;
    }
    return -1;
}

static void judge(Matching *self, Box box, Guess *guess)
{
    const Scene *scene = self->scene;
    double bbox[BBOX];
    coco_round(box, bbox);
    self->near_count = 0;
    for (int32_t i = 0; i < scene->count; i++) {
        double overlap =
            scene->objects[i].class_number == guess->class_number ? overlap_with(bbox, scene->objects[i]) : 0;
        if (overlap >= 0.5)
            self->near[self->near_count++] = (Near){i, overlap};
    }
    for (Size size = 0; size < SIZES; size++) {
        for (int level = 0; level < OVERLAPS; level++) {
            int32_t object = match(self, size, level);
            uint16_t bit = (uint16_t)(1U << level);
            if (object >= 0)
                self->taken[object][size] |= bit;
            if (object >= 0 ? !counts(scene, object, size) : !is_of_size(bbox[WIDTH] * bbox[HEIGHT], size))
                guess->ignored[size] |= bit;
            else if (object >= 0)
                guess->right[size] |= bit;
        }
    }
}

/* `places` has a 0 for each class, and is left so. */
static void tally_image(Tally *tally, const Finding *finding, Matching *matching, int32_t *places)
{
    const Scene *scene = matching->scene = finding->labelled;
    memset(matching->taken, 0, (size_t)scene->count * sizeof matching->taken[0]);
    for (int32_t i = 0; i < scene->count; i++)
        for (Size size = 0; size < SIZES; size++)
            tally->objects[scene->objects[i].class_number][size] += counts(scene, i, size);

    const Detection *end = finding->found.items + finding->found.count;
    for (const Detection *found = finding->found.items; found < end; found++) {
        Guess guess = {found->score, found->class_number, scene_facts(scene)->rank,
                       places[found->class_number]++, .arrival = tally->count};
        if (guess.place >= MOST_GUESSES)
            continue;
        judge(matching, found->box, &guess);
        tally->guesses = memory_grow(tally->guesses, &tally->capacity, tally->count + 1, sizeof guess);
        tally->guesses[tally->count++] = guess;
    }
    for (const Detection *found = finding->found.items; found < end; found++)
        places[found->class_number] = 0;
}

/* ---- One class ---- */

typedef struct {
    const Guess *guesses; /* best first */
    size_t count;
    const int64_t *objects; /* by size */
} Ranking;

/* The mean, over the recalls, of the best precision that is reached from each on. */
static double precision_of(Ranking ranking, Size size, int level)
{
    double best[RECALLS] = {0};
    double right = 0;
    double judged = 0;
    int reached = 0;
    for (const Guess *guess = ranking.guesses; guess < ranking.guesses + ranking.count; guess++) {
        judged += !(guess->ignored[size] >> level & 1);
        if (!(guess->right[size] >> level & 1))
            continue;
        right++;
        while (reached + 1 < RECALLS &&
               right / (double)ranking.objects[size] >= (reached + 1) * (1.0 / (RECALLS - 1)))
            reached++;
        best[reached] = fmax(best[reached], right / judged);
    }
    double sum = 0;
    double envelope = 0;
    for (int recall = RECALLS - 1; recall >= 0; recall--)
        sum += envelope = fmax(envelope, best[recall]);
    return sum / RECALLS;
}

static double recall_of(Ranking ranking, Size size, int level, int most_guesses)
{
    double right = 0;
    for (const Guess *guess = ranking.guesses; guess < ranking.guesses + ranking.count; guess++)
        right += guess->place < most_guesses && guess->right[size] >> level & 1;
    return right / (double)ranking.objects[size];
}

typedef struct {
    const char *tag;
    Size size;
    int first_level;
    int levels;
    int recall_within; /* so many guesses; 0: it is a precision */
} Figure;

static const Figure FIGURES[] = {
    {"val/coco_map", SIZE_ALL, 0, OVERLAPS, 0},
    {"val/coco_map50", SIZE_ALL, 0, 1, 0},
    {"val/coco_map75", SIZE_ALL, OVERLAP_75, 1, 0},
    {"val/coco_map_small", SIZE_SMALL, 0, OVERLAPS, 0},
    {"val/coco_map_medium", SIZE_MEDIUM, 0, OVERLAPS, 0},
    {"val/coco_map_large", SIZE_LARGE, 0, OVERLAPS, 0},
    {"val/coco_mar1", SIZE_ALL, 0, OVERLAPS, 1},
    {"val/coco_mar10", SIZE_ALL, 0, OVERLAPS, 10},
    {"val/coco_mar100", SIZE_ALL, 0, OVERLAPS, MOST_GUESSES},
    {"val/coco_mar_small", SIZE_SMALL, 0, OVERLAPS, MOST_GUESSES},
    {"val/coco_mar_medium", SIZE_MEDIUM, 0, OVERLAPS, MOST_GUESSES},
    {"val/coco_mar_large", SIZE_LARGE, 0, OVERLAPS, MOST_GUESSES},
};

static double figure_of(const Figure *figure, Ranking ranking)
{
    double sum = 0;
    for (int level = figure->first_level; level < figure->first_level + figure->levels; level++)
        sum += figure->recall_within ? recall_of(ranking, figure->size, level, figure->recall_within)
                                     : precision_of(ranking, figure->size, level);
    return sum / figure->levels;
}

/* ---- All of them ---- */

static int by_score(const void *left, const void *right)
{
    const Guess *a = left;
    const Guess *b = right;
    if (a->score != b->score)
        return a->score < b->score ? 1 : -1;
    return a->image_rank != b->image_rank ? a->image_rank - b->image_rank
                                          : (a->arrival > b->arrival) - (a->arrival < b->arrival);
}

static int by_class_then_score(const void *left, const void *right)
{
    int32_t apart = ((const Guess *)left)->class_number - ((const Guess *)right)->class_number;
    return apart ? apart : by_score(left, right);
}

static void add_figures(Tally *tally, int classes, char *const *names, MetricRow *row)
{
    double sums[COUNT_OF(FIGURES)] = {0};
    double counted[COUNT_OF(FIGURES)] = {0};
    qsort(tally->guesses, tally->count, sizeof(Guess), by_class_then_score);
    Ranking ranking = {.guesses = tally->guesses};
    for (int k = 0; k < classes; k++) {
        ranking = (Ranking){ranking.guesses + ranking.count, 0, tally->objects[k]};
        while (ranking.guesses + ranking.count < tally->guesses + tally->count &&
               ranking.guesses[ranking.count].class_number == k)
            ranking.count++;
        for (size_t i = 0; i < COUNT_OF(FIGURES); i++) {
            if (ranking.objects[FIGURES[i].size] == 0)
                continue;
            double figure = figure_of(&FIGURES[i], ranking);
            sums[i] += figure;
            counted[i]++;
            if (i == 0 && names)
                task_add_class_score(row, "coco_ap", names[k], figure);
        }
        stage_beat();
    }
    for (size_t i = 0; i < COUNT_OF(FIGURES); i++)
        metric_row_scalar(row, FIGURES[i].tag, sums[i] / counted[i]);
}

/* Of all classes together, at an overlap of 0.5, for each score that could be the least to keep. */
static void add_best_f1(Tally *tally, int classes, MetricRow *row)
{
    double objects = 0;
    for (int k = 0; k < classes; k++)
        objects += (double)tally->objects[k][SIZE_ALL];
    qsort(tally->guesses, tally->count, sizeof(Guess), by_score);
    double best = objects > 0 ? 0 : NAN;
    double threshold = NAN;
    double right = 0;
    double judged = 0;
    for (const Guess *guess = tally->guesses, *end = guess + tally->count; guess < end; guess++) {
        right += guess->right[SIZE_ALL] & 1;
        judged += !(guess->ignored[SIZE_ALL] & 1);
        if ((guess + 1 == end || guess[1].score < guess->score) && 2 * right / (judged + objects) > best) {
            best = 2 * right / (judged + objects);
            threshold = guess->score;
        }
    }
    metric_row_scalar(row, "val/best_f1", best);
    metric_row_scalar(row, "val/best_f1_threshold", threshold);
}

void coco_add_scores(const Finding *findings, size_t count, int classes, char *const *names, MetricRow *row)
{
    Tally tally = {.objects = memory_new((size_t)classes, sizeof *tally.objects)};
    tally.guesses = memory_grow(NULL, &tally.capacity, 1, sizeof(Guess));
    Matching *matching = memory_new(1, sizeof *matching);
    int32_t *places = memory_new((size_t)classes, sizeof *places);
    for (const Finding *finding = findings; finding < findings + count; finding++) {
        tally_image(&tally, finding, matching, places);
        stage_beat();
    }
    add_figures(&tally, classes, names, row);
    add_best_f1(&tally, classes, row);
    free(places);
    free(matching);
    free(tally.objects);
    free(tally.guesses);
}
