/* Axes, lines and marks. */
#include "launch/report/chart.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "launch/report/html.h"

enum { SIDE = 1000 /* of the drawing */, MOST_TICKS = 5, MOST_DOTS = 40, MOST_MARKS = 60 };

/* A cost gets a logarithmic axis if its values are positive and further apart than this factor. */
static const double WIDE_RANGE = 30;

/* In the logarithms of the values, if it is logarithmic. */
typedef struct {
    double low;
    double high;
    double tick; /* from one to the next */
    bool logarithmic;
} Axis;

/* 1, 2 or 5 times a power of ten. */
static double tick_for(double range)
{
    double least = range / MOST_TICKS;
    double power = pow(10, floor(log10(least)));
    return power * (least > 5 * power ? 10 : least > 2 * power ? 5 : least > power ? 2 : 1);
}

static Axis step_axis(const Chart *chart)
{
    double high = fmax(1, (double)chart->steps);
    for (const ChartLine *line = chart->lines; line < chart->lines + chart->count; line++)
        high = fmax(high, line->curve->points[line->curve->count - 1].step);
    return (Axis){0, high, fmax(1, tick_for(high)), false};
}

static Axis value_axis(const Chart *chart)
{
    double least = INFINITY;
    double most = -INFINITY;
    for (const ChartLine *line = chart->lines; line < chart->lines + chart->count; line++) {
        for (const CurvePoint *at = line->curve->points; at < line->curve->points + line->curve->count;
             at++) {
            least = fmin(least, chart->of_one_run ? at->least : at->value);
            most = fmax(most, chart->of_one_run ? at->most : at->value);
        }
    }
    if (chart->is_cost && least > 0 && most > WIDE_RANGE * least) {
        double range = log10(most) - log10(least);
        return (Axis){log10(least) - range / 20, log10(most) + range / 20, fmax(0.5, tick_for(range)), true};
    }
    double range = fmax(most - least, fmax(fabs(most) / 100, FLT_MIN));
    double tick = most == 0 && least == 0 ? 1 : tick_for(range);
    double low = floor(least / tick) * tick;
    return (Axis){low, fmax(low + tick, ceil(most / tick) * tick), tick, false};
}

/* From 0 to 1. */
static double place_on(Axis axis, double value)
{
    return ((axis.logarithmic ? log10(value) : value) - axis.low) / (axis.high - axis.low);
}

static double x_of(Axis axis, double step)
{
    return SIDE * place_on(axis, step);
}

static double y_of(Axis axis, double value)
{
    return SIDE * (1 - place_on(axis, value));
}

static ShortText tick_label(double value)
{
    static const struct {
        double unit;
        const char *suffix;
    } UNITS[] = {{1e9, "G"}, {1e6, "M"}, {1e3, "k"}, {1, ""}};
    size_t i = 0;
    while (UNITS[i].unit > 1 && (fabs(value) < UNITS[i].unit || fabs(value) >= 1e12))
        i++;
    ShortText label;
    snprintf(label.text, sizeof label.text, "%.4g%s", value / UNITS[i].unit + 0.0, UNITS[i].suffix);
    return label;
}

static void write_ticks(Text *page, Axis axis, bool is_vertical)
{
    static const double SLACK = 1e-6;
    double first = ceil(axis.low / axis.tick - SLACK);
    for (int i = 0; (first + i) * axis.tick <= axis.high + SLACK * axis.tick; i++) {
        double value = (first + i) * axis.tick;
        if (axis.logarithmic) /* half way between two powers, 3 stands for the root of 10 */
            value = pow(10, floor(value)) * (value > floor(value) ? 3 : 1);
        html_add(page, "<span class=%s style=\"%s:%.1f%%\">%s</span>", is_vertical ? "y" : "x",
                 is_vertical ? "bottom" : "left", 100 * place_on(axis, value), tick_label(value).text);
    }
}

static void write_spread(Text *page, const Curve *curve, Axis steps, Axis values)
{
    html_add(page, "<path class=spread d=\"M");
    for (int i = 0; i < 2 * curve->count; i++) {
        const CurvePoint *point = &curve->points[i < curve->count ? i : 2 * curve->count - 1 - i];
        html_add(page, "%.0f %.0f ", x_of(steps, point->step),
                 y_of(values, i < curve->count ? point->most : point->least));
    }
    html_add(page, "Z\"/>");
}

static void write_restarts(Text *page, const Chronicle *chronicle, Axis steps)
{
    bool marked[MOST_MARKS + 1] = {0};
    for (int i = 0; i < chronicle->restart_count; i++) {
        double step = (double)chronicle->restarts[i].step;
        double place = place_on(steps, step);
        if (place < 0 || place > 1 || marked[(int)(place * MOST_MARKS)])
            continue;
        marked[(int)(place * MOST_MARKS)] = true;
        html_add(page, "<path class=restart d=\"M%.0f 0V%d\"><title>restart at step %s</title></path>",
                 x_of(steps, step), SIDE, html_number(step).text);
    }
}

static void write_line(Text *page, const Chart *chart, const ChartLine *line, Axis steps, Axis values)
{
    const Curve *curve = line->curve;
    const CurvePoint *end = curve->points + curve->count;
    html_add(page, "<g class=c%d><title>%s</title>", line->colour, line->name);
    if (chart->of_one_run && curve->stride > 1)
        write_spread(page, curve, steps, values);
    if (!chart->of_one_run)
        write_restarts(page, line->chronicle, steps);
    html_add(page, "<path class=line d=\"M");
    for (const CurvePoint *point = curve->points; point < end; point++)
        html_add(page, "%.0f %.0f ", x_of(steps, point->step), y_of(values, point->value));
    html_add(page, "\"/>");
    for (const CurvePoint *point = curve->count <= MOST_DOTS ? curve->points : end; point < end; point++)
        html_add(page, "<path class=dot d=\"M%.0f %.0fh.01\"><title>%s at step %s</title></path>",
                 x_of(steps, point->step), y_of(values, point->value), html_number(point->value).text,
                 html_number(point->step).text);
    html_add(page, "</g>");
}

void chart_write(Text *page, const Chart *chart)
{
    if (chart->count == 0)
        return;
    Axis steps = step_axis(chart);
    Axis values = value_axis(chart);
    html_add(page, "<figure class=chart><figcaption><b>%s</b>", chart->title);
    for (int i = 0; i < chart->count && chart->of_one_run; i++)
        html_add(page, "<span class=\"key c%d\">%s</span>", chart->lines[i].colour, chart->lines[i].name);
    html_add(page, "</figcaption><div class=plot>");
    write_ticks(page, values, true);
    write_ticks(page, steps, false);
    html_add(page, "<svg viewBox=\"0 0 %d %d\" preserveAspectRatio=none role=img aria-label=\"%s by step\">",
             SIDE, SIDE, chart->title);
    if (chart->of_one_run)
        write_restarts(page, chart->lines[0].chronicle, steps);
    for (int i = chart->count - 1; i >= 0; i--)
        write_line(page, chart, &chart->lines[i], steps, values);
    html_add(page, "</svg></div></figure>\n");
}
