/* A run's metrics, thinned to a bounded number of points that still show every spike. */
#ifndef LAUNCH_STUDY_CURVES_H
#define LAUNCH_STUDY_CURVES_H

#include <jansson.h>
#include <stdint.h>

enum { CURVE_MOST_POINTS = 400, CURVES_MOST = 64 };

/* Of `count` successive values. */
typedef struct {
    double step; /* this and `value` are their means */
    double value;
    double least;
    double most;
    int64_t count;
} CurvePoint;

typedef struct {
    char *tag;
    int64_t stride; /* the values in each point but the last */
    int count;      /* at least 1 */
    CurvePoint points[CURVE_MOST_POINTS];
} Curve;

/* Zero it to begin. */
typedef struct {
    Curve *items[CURVES_MOST]; /* in the order of their first values */
    int count;
} Curves;

/* Takes the row's finite values. */
void curves_add_row(Curves *curves, int64_t step, json_t *row);

/* NULL if there is none. */
const Curve *curves_find(const Curves *curves, const char *tag);
void curves_free(Curves *curves);

#endif
