/* Scores that depend on order alone. */
#include <math.h>
#include <stdlib.h>

#include "trainer/tasks/tasks.h"

static int higher_first(const void *left, const void *right)
{
    float a = ((const Ranked *)left)->score;
    float b = ((const Ranked *)right)->score;
    return (a < b) - (a > b);
}

double ranking_average_precision(Ranked *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (isnan(items[i].score))
            return NAN;
    qsort(items, count, sizeof *items, higher_first);
    double sum = 0;
    size_t positives = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        size_t tied = 0;
        for (; end < count && items[end].score == items[first].score; end++)
            tied += items[end].positive;
        positives += tied;
        sum += (double)tied * (double)positives / (double)end;
    }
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
