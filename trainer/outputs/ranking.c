/* Scores that depend on order alone. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/outputs/outputs.h"

/* A score that some positive has. */
typedef struct {
    float score;
    int64_t positives; /* that have it */
    int64_t items;     /* that reach it, and no higher threshold */
} Threshold;

static int higher_first(const void *left, const void *right)
{
    float a = ((const Threshold *)left)->score;
    float b = ((const Threshold *)right)->score;
    return (a < b) - (a > b);
}

/* The first of the falling thresholds that `score` reaches, which must be at least the last. */
static Threshold *highest_reached(Threshold *thresholds, size_t count, float score)
{
    for (; count > 1; count -= count / 2)
        thresholds += thresholds[count / 2 - 1].score > score ? count / 2 : 0;
    return thresholds;
}

/* Only the positives are sorted. Every item is then counted at its place among them. */
double ranking_average_precision(const float *scores, const float *targets, size_t count)
{
    Threshold *thresholds = NULL;
    size_t capacity = 0;
    size_t positives = 0;
    bool ordered = true;
    for (size_t i = 0; i < count; i++) {
        ordered &= targets[i] < 0 || !isnan(scores[i]);
        if (targets[i] > 0) {
            thresholds = memory_grow(thresholds, &capacity, positives + 1, sizeof *thresholds);
            thresholds[positives++] = (Threshold){.score = scores[i]};
        }
    }
    if (!ordered || positives == 0) {
        free(thresholds);
        return NAN;
    }

    qsort(thresholds, positives, sizeof *thresholds, higher_first);
    for (size_t i = 0; i < count; i++) {
        if (targets[i] < 0 || scores[i] < thresholds[positives - 1].score)
            continue;
        Threshold *threshold = highest_reached(thresholds, positives, scores[i]);
        threshold->positives += targets[i] > 0;
        threshold->items++;
    }

    double sum = 0;
    Threshold above = {0};
    for (const Threshold *threshold = thresholds; threshold < thresholds + positives; threshold++) {
        above.positives += threshold->positives;
        above.items += threshold->items;
        sum += (double)threshold->positives * (double)above.positives / (double)above.items;
    }
    free(thresholds);
    return sum / (double)positives;
}

void ranking_top(const float *values, int count, int *places, int wanted)
{
    for (int i = 0; i < count; i++) {
        int at = i < wanted ? i : wanted;
        for (; at > 0 && values[i] > values[places[at - 1]]; at--)
            if (at < wanted)
                places[at] = places[at - 1];
        if (at < wanted)
            places[at] = i;
    }
}
