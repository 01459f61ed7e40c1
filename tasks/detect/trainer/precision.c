/* Average precision by the rules of the Pascal VOC challenge, and COCO's rule for crowds. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "ipc/stage/beat.h"
#include "tasks/detect/trainer/detect.h"

/* VOC's corners name pixels, so a side is one longer than their distance. */
static const double BORDER = 1;

typedef enum { VERDICT_WRONG, VERDICT_RIGHT, VERDICT_IGNORED } Verdict;

typedef struct {
    float score;
    int32_t class_number;
    size_t arrival; /* settles ties */
    bool right;
} Guess;

/* A detection answers to the object of its class that it overlaps most, even if a better one took that. */
static Verdict judge(const Scene *scene, Detection detection, double least_overlap, bool *taken)
{
    int32_t nearest = 0;
    double most = -1;
    bool in_crowd = false;
    for (int32_t i = 0; i < scene->count; i++) {
        Object object = scene->objects[i];
        if (object.class_number != detection.class_number)
            continue;
        double overlap = box_overlap(detection.box, object.box, BORDER);
        if (object.kind == OBJECT_CROWD) {
            in_crowd |= box_intersection(detection.box, object.box, BORDER) >=
                        least_overlap * box_area(detection.box, BORDER);
        } else if (overlap > most) {
            nearest = i;
            most = overlap;
        }
    }
    if (most >= least_overlap && scene->objects[nearest].kind == OBJECT_DIFFICULT)
        return VERDICT_IGNORED;
    if (most < least_overlap || taken[nearest])
        return in_crowd ? VERDICT_IGNORED : VERDICT_WRONG;
    taken[nearest] = true;
    return VERDICT_RIGHT;
}

static int by_class_then_score(const void *left, const void *right)
{
    const Guess *a = left;
    const Guess *b = right;
    if (a->class_number != b->class_number)
        return a->class_number - b->class_number;
    if (a->score != b->score)
        return a->score < b->score ? 1 : -1;
    return (a->arrival > b->arrival) - (a->arrival < b->arrival);
}

/* Each right guess adds the best precision that is reached from it on. */
static double sum_envelope(const Guess *guesses, size_t count)
{
    size_t right = 0;
    for (size_t i = 0; i < count; i++)
        right += guesses[i].right;
    double sum = 0;
    double envelope = 0;
    for (size_t rank = count; rank > 0; rank--) {
        if (guesses[rank - 1].right) {
            envelope = fmax(envelope, (double)right-- / (double)rank);
            sum += envelope;
        }
    }
    return sum;
}

void precision_by_class(const Finding *findings, size_t count, double least_overlap, double *precisions,
                        int classes)
{
    int64_t *objects = memory_new((size_t)classes, sizeof *objects);
    size_t capacity = 0;
    Guess *guesses = memory_grow(NULL, &capacity, 1, sizeof *guesses);
    size_t guess_count = 0;
    for (const Finding *finding = findings; finding < findings + count; finding++) {
        const Scene *scene = finding->scene;
        for (int32_t i = 0; i < scene->count; i++)
            objects[scene->objects[i].class_number] += scene->objects[i].kind == OBJECT_PLAIN;
        bool taken[BOXES_MOST] = {0};
        guesses =
            memory_grow(guesses, &capacity, guess_count + (size_t)finding->found.count, sizeof *guesses);
        for (int32_t i = 0; i < finding->found.count; i++) {
            Detection detection = finding->found.items[i];
            Verdict verdict = judge(scene, detection, least_overlap, taken);
            guesses[guess_count] =
                (Guess){detection.score, detection.class_number, guess_count, verdict == VERDICT_RIGHT};
            guess_count += verdict != VERDICT_IGNORED;
        }
        stage_beat();
    }
    qsort(guesses, guess_count, sizeof *guesses, by_class_then_score);
    size_t end = 0;
    for (int k = 0; k < classes; k++) {
        size_t first = end;
        while (end < guess_count && guesses[end].class_number == k)
            end++;
        precisions[k] =
            objects[k] > 0 ? sum_envelope(guesses + first, end - first) / (double)objects[k] : NAN;
    }
    free(guesses);
    free(objects);
}
