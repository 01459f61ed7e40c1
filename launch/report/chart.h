/* A chart of curves over the steps. Its lines are SVG that stretches, and its labels are text that does not.
 */
#ifndef LAUNCH_REPORT_CHART_H
#define LAUNCH_REPORT_CHART_H

#include "base/text.h"
#include "launch/study/chronicle.h"

/* style.css has a colour for each. */
enum { CHART_COLOURS = 10 };

typedef struct {
    const Curve *curve;
    const Chronicle *chronicle; /* whose restarts are marked */
    const char *name;
    int colour;
} ChartLine;

typedef struct {
    const char *title;
    ChartLine lines[CHART_COLOURS]; /* the first is drawn on top */
    int count;
    int64_t steps;   /* the end of the axis */
    bool is_cost;    /* such as a loss, which may fall by orders of magnitude */
    bool of_one_run; /* then it has a legend, and shows the spread within each point */
} Chart;

/* Nothing, if it has no lines. */
void chart_write(Text *page, const Chart *chart);

#endif
