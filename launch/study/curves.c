/* When a curve is full, its points are merged in pairs. */
#include "launch/study/curves.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* Beyond this, sums and the labels of axes could overflow. */
static const double MOST_VALUE = 1e100;

static CurvePoint merged(CurvePoint a, CurvePoint b)
{
    double share = (double)b.count / (double)(a.count + b.count);
    return (CurvePoint){a.step + share * (b.step - a.step), a.value + share * (b.value - a.value),
                        fmin(a.least, b.least), fmax(a.most, b.most), a.count + b.count};
}

static void add_value(Curve *curve, int64_t step, double value)
{
    CurvePoint point = {(double)step, value, value, value, 1};
    if (curve->count > 0 && curve->points[curve->count - 1].count < curve->stride) {
        curve->points[curve->count - 1] = merged(curve->points[curve->count - 1], point);
        return;
    }
    if (curve->count == CURVE_MOST_POINTS) {
        curve->count /= 2;
        curve->stride *= 2;
        for (int i = 0; i < curve->count; i++)
            curve->points[i] = merged(curve->points[2 * i], curve->points[2 * i + 1]);
    }
    curve->points[curve->count++] = point;
}

static int place_of(const Curves *curves, const char *tag)
{
    int place = 0;
    while (place < curves->count && strcmp(curves->items[place]->tag, tag) != 0)
        place++;
    return place;
}

void curves_add_row(Curves *curves, int64_t step, json_t *row)
{
    const char *tag = NULL;
    json_t *value = NULL;
    json_object_foreach (row, tag, value) {
        if (!strchr(tag, '/') || !json_is_number(value) || fabs(json_number_value(value)) > MOST_VALUE)
            continue;
        int place = place_of(curves, tag);
        if (place == CURVES_MOST)
            continue;
        if (place == curves->count) {
            Curve *curve = curves->items[curves->count++] = memory_new(1, sizeof *curve);
            curve->tag = string_copy(tag);
            curve->stride = 1;
        }
        add_value(curves->items[place], step, json_number_value(value));
    }
}

const Curve *curves_find(const Curves *curves, const char *tag)
{
    int place = place_of(curves, tag);
    return place < curves->count ? curves->items[place] : NULL;
}

void curves_free(Curves *curves)
{
    while (curves->count > 0) {
        free(curves->items[--curves->count]->tag);
        free(curves->items[curves->count]);
    }
}
