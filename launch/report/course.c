/* The sections on a run's course: its curves, and its time and restarts. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "launch/report/html.h"
#include "launch/report/page.h"

enum { MOST_CHART_BYTES = 1000000, MOST_RESTARTS_LISTED = 20 };

/* ---- Curves ---- */

/* Counts that stand still, and means that the finer curves show anyway. */
static bool is_dull(const Curve *curve)
{
    bool varies = false;
    for (int i = 0; i < curve->count; i++)
        varies |=
            curve->points[i].least != curve->points[0].most || curve->points[i].most != curve->points[0].most;
    bool is_score = text_after(curve->tag, "val/") && strcmp(curve->tag, "val/samples") != 0 &&
                    strcmp(curve->tag, "val/left_out") != 0;
    return text_after(curve->tag, "epoch/") || !(varies || is_score);
}

static void add_line(Chart *chart, const Chronicle *chronicle, const char *tag, const char *name, int colour)
{
    const Curve *curve = curves_find(&chronicle->curves, tag);
    if (curve)
        chart->lines[chart->count++] = (ChartLine){curve, chronicle, name, colour};
}

/* One run's chart joins a figure's validation and training curves. Several runs get a line each. Tags that
 * have been `drawn` are passed over. */
static void add_chart(Text *page, const Dossier *dossier, const char *tag, json_t *drawn)
{
    const Comparison *comparison = dossier->comparison;
    const char *figure = strchr(tag, '/') ? strchr(tag, '/') + 1 : tag;
    Chart chart = {.title = tag, .is_cost = strstr(tag, "loss") || strstr(tag, "norm")};
    char *val = string_format("val/%s", figure);
    char *train = string_format("train/%s", figure);
    chart.of_one_run = comparison->count == 1;
    for (int i = 0; i < dossier->chronicle_count; i++)
        chart.steps = MAX(chart.steps, comparison->ranked[i]->step);
    if (chart.of_one_run && (strcmp(tag, val) == 0 || strcmp(tag, train) == 0)) {
        chart.title = figure;
        add_line(&chart, dossier->chronicles, val, "validation", 1);
        add_line(&chart, dossier->chronicles, train, "training", 0);
    } else {
        for (int i = 0; i < dossier->chronicle_count; i++)
            add_line(&chart, &dossier->chronicles[i], tag,
                     chart.of_one_run ? "" : comparison->ranked[i]->name, i);
    }
    if (!json_object_get(drawn, chart.title))
        chart_write(page, &chart);
    json_object_set_new_nocheck(drawn, chart.title, json_true());
    free(train);
    free(val);
}

void page_add_curves(Text *page, const Dossier *dossier)
{
    enum { MAIN_CHARTS = 3 };
    const char *const main_tags[] = {dossier->comparison->ranked[0]->best.tag, "train/loss", "val/loss",
                                     "train/lr", "perf/samples_per_s"};
    bool has_curves = false;
    bool has_restarts = false;
    for (int i = 0; i < dossier->chronicle_count; i++) {
        has_curves |= dossier->chronicles[i].curves.count > 0;
        has_restarts |= dossier->chronicles[i].restart_count > 0;
    }
    if (!has_curves)
        return;
    size_t start = page->length;
    json_t *drawn = json_object();
    html_add(page, "<section id=curves><h2>Curves <small>by step%s</small></h2><div class=charts>",
             has_restarts ? "; a dashed line is a restart" : "");
    for (size_t i = !main_tags[0][0]; i < COUNT_OF(main_tags) && json_object_size(drawn) < MAIN_CHARTS; i++)
        add_chart(page, dossier, main_tags[i], drawn);
    html_add(page, "</div><details><summary>All other curves</summary><div class=charts>");
    for (int run = 0; run < dossier->chronicle_count; run++) {
        const Curves *curves = &dossier->chronicles[run].curves;
        for (int i = 0; i < curves->count && page->length - start < MOST_CHART_BYTES; i++)
            if (!is_dull(curves->items[i]))
                add_chart(page, dossier, curves->items[i]->tag, drawn);
    }
    html_add(page, "</div></details></section>\n");
    json_decref(drawn);
}

/* ---- Time ---- */

static void add_limit(Text *page, const Chronicle *chronicle)
{
    static const double MUCH_WAITING = 0.1;
    static const double MUCH_VALIDATION = 0.3;
    double waiting = chronicle->seconds[SPENT_WAITING] / chronicle_stepping_seconds(chronicle);
    double validating = chronicle->seconds[SPENT_VALIDATING] / chronicle_working_seconds(chronicle);
    if (waiting > MUCH_WAITING)
        html_add(
            page,
            "<p id=limit><b>The loader limits this run:</b> steps wait for data for %s of their time. Try "
            "more <code>data.threads</code>, or a larger <code>data.cache</code>.</p>",
            html_percent(waiting).text);
    else if (validating > MUCH_VALIDATION)
        html_add(page,
                 "<p id=limit><b>Validation limits this run:</b> it takes %s of the time. Try a larger "
                 "<code>validate.every_epochs</code>.</p>",
                 html_percent(validating).text);
    else
        html_add(page,
                 "<p id=limit><b>The trainer limits this run:</b> steps wait for data for only %s of their "
                 "time, so a faster loader would gain little.</p>",
                 html_percent(waiting).text);
}

static void add_shares(Text *page, const Chronicle *chronicle)
{
    static const char *const NAMES[SPENT_PAUSED] = {
        [SPENT_FORWARD] = "forward",          [SPENT_BACKWARD] = "backward",
        [SPENT_REST] = "update and the rest", [SPENT_WAITING] = "waiting for data",
        [SPENT_VALIDATING] = "validation",
    };
    double all = chronicle_working_seconds(chronicle);
    html_add(page, "<div class=shares>");
    for (Spent kind = 0; kind < SPENT_PAUSED; kind++)
        html_add(page, "<i class=c%d style=\"width:%.2f%%\"></i>", (int)kind,
                 100 * chronicle->seconds[kind] / all);
    html_add(page, "</div><p class=keys>");
    for (Spent kind = 0; kind < SPENT_PAUSED; kind++)
        html_add(page, "<span class=\"key c%d\">%s <b>%s</b> %s</span>", (int)kind, NAMES[kind],
                 html_percent(chronicle->seconds[kind] / all).text,
                 text_duration(chronicle->seconds[kind]).text);
    html_add(page, "</p>");
}

static void add_restarts(Text *page, const Chronicle *chronicle)
{
    int listed = MIN(chronicle->restart_count, MOST_RESTARTS_LISTED);
    html_add(page, "<details id=restarts><summary>%s restart%s, and %s of pauses besides</summary><ul>",
             text_count(chronicle->all_restarts).text, chronicle->all_restarts == 1 ? "" : "s",
             text_duration(chronicle->seconds[SPENT_PAUSED]).text);
    for (const Restart *restart = chronicle->restarts; restart < chronicle->restarts + listed; restart++) {
        html_add(page, "<li>%s%s", restart->death ? restart->death : "",
                 restart->death && restart->resumes ? "; " : "");
        if (restart->resumes)
            html_add(page, "training went on from step %s", text_count(restart->step).text);
    }
    if (chronicle->all_restarts > listed)
        html_add(page, "<li>and more, which logs/launch.log has");
    html_add(page, "</ul></details>");
}

void page_add_time(Text *page, const Dossier *dossier)
{
    const Chronicle *chronicle = &dossier->chronicles[0];
    if (chronicle->timed_steps == 0)
        return;
    html_add(page, "<section id=time><h2>Where the time went</h2>");
    add_limit(page, chronicle);
    add_shares(page, chronicle);
    if (chronicle->restart_count > 0)
        add_restarts(page, chronicle);
    html_add(page, "</section>\n");
}
