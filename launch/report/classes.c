/* The sections on classes: their scores, and what is taken for what. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "ipc/control.h"
#include "launch/commands/output.h"
#include "launch/report/html.h"
#include "launch/report/page.h"

enum { ROWS_IN_SIGHT = 20, MOST_ROWS = 200, MOST_COUNTED_SIDE = 12 /* classes; more get shades alone */ };

static const json_t *confusion_of(const Evidence *evidence)
{
    return json_object_get(json_object_get(evidence->validation, "assessment"), "confusion");
}

static int64_t integer_at(const json_t *array, size_t index)
{
    return json_integer_value(json_array_get(array, index));
}

static const char *class_name(const Evidence *evidence, int64_t number)
{
    return number < evidence->dataset->class_count ? evidence->dataset->classes[number] : "(nothing)";
}

/* ---- Scores ---- */

typedef struct {
    const char *name;
    double score; /* the first */
    size_t order;
} Row;

static int lowest_first(const void *left, const void *right)
{
    const Row *a = left;
    const Row *b = right;
    if (a->score != b->score)
        return a->score < b->score ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

/* One with no score goes last. The caller frees them. */
static Row *rank_rows(json_t *scores)
{
    Row *rows = memory_new(json_object_size(scores), sizeof *rows);
    size_t count = 0;
    const char *name = NULL;
    json_t *score = NULL;
    json_object_foreach (scores, name, score) {
        rows[count] = (Row){name, json_is_number(score) ? json_number_value(score) : INFINITY, count};
        count++;
    }
    qsort(rows, count, sizeof *rows, lowest_first);
    return rows;
}

/* Of what the confusion matrix counts, how many are truly of that class. */
static double amount_of(const Evidence *evidence, const char *name)
{
    for (int k = 0; k < evidence->dataset->class_count; k++)
        if (strcmp(evidence->dataset->classes[k], name) == 0)
            return (double)integer_at(json_object_get(confusion_of(evidence), "totals"), (size_t)k);
    return NAN;
}

static void add_rows(Text *page, const Evidence *evidence, const Row *rows, size_t count, double full_bar)
{
    json_t *by_class = (json_t *)evidence->by_class;
    const char *score = NULL;
    json_t *values = NULL;
    html_add(page, "<div class=scroll><table class=scores><thead><tr><th>%s<th>", evidence->scored_by);
    json_object_foreach (by_class, score, values)
        html_add(page, "<th class=number>%s", score);
    if (confusion_of(evidence))
        html_add(page, "<th class=number>%s", control_text(confusion_of(evidence), "counted"));
    html_add(page, "<tbody>");
    for (const Row *row = rows; row < rows + count; row++) {
        html_add(page, "<tr><th>%s<td class=bar><i style=\"width:%.1f%%\"></i>", row->name,
                 isfinite(row->score) ? 100 * fmax(0, row->score) / full_bar : 0);
        json_object_foreach (by_class, score, values) {
            double value = output_number(values, row->name);
            html_add(page, "<td class=number>%s", isfinite(value) ? text_score(value).text : "–");
        }
        if (confusion_of(evidence))
            html_add(page, "<td class=number>%s", html_number(amount_of(evidence, row->name)).text);
    }
    html_add(page, "</table></div>");
}

static void add_by_class(Text *page, const Evidence *evidence)
{
    json_t *first = json_object_iter_value(json_object_iter((json_t *)evidence->by_class));
    size_t count = json_object_size(first);
    size_t in_sight = MIN(count, ROWS_IN_SIGHT);
    size_t shown = MIN(count, MOST_ROWS);
    Row *rows = rank_rows(first);
    double full_bar = 1;
    for (size_t i = 0; i < shown && isfinite(rows[i].score); i++)
        full_bar = fmax(full_bar, rows[i].score);
    add_rows(page, evidence, rows, in_sight, full_bar);
    if (shown > in_sight) {
        html_add(page, "<details><summary>The next %d</summary>", (int)(shown - in_sight));
        add_rows(page, evidence, rows + in_sight, shown - in_sight, full_bar);
        html_add(page, "</details>");
    }
    if (count > shown)
        html_add(page, "<p class=note>And %s more, which <code>launch eval</code> lists.</p>",
                 text_count((int64_t)(count - shown)).text);
    free(rows);
}

static void add_overall(Text *page, const Evidence *evidence, bool in_sight)
{
    const json_t *result = evidence->validation;
    html_add(page,
             "<details%s><summary>All scores of %s, from step %s</summary><table id=overall><thead><tr><th>"
             "<th class=number>model<th class=number>without looking<tbody>",
             in_sight ? " open" : "", evidence->checkpoint, text_count(control_integer(result, "step")).text);
    json_t *scores = json_object_get(result, "scores");
    const char *tag = NULL;
    json_t *value = NULL;
    json_object_foreach (scores, tag, value)
        html_add(page, "<tr><th>%s<td class=number>%s<td class=number>%s", tag,
                 html_number(output_number(scores, tag)).text,
                 html_number(output_number(json_object_get(result, "trivial"), tag)).text);
    html_add(page, "<tr><th>val/left_out<td class=number>%s<td></table></details>",
             text_count(control_integer(result, "left_out")).text);
}

void page_add_scores(Text *page, const Evidence *evidence)
{
    if (!evidence->validation)
        return;
    bool has_classes = json_object_size(evidence->by_class) > 0;
    if (has_classes) {
        html_add(page, "<section id=scores><h2>Scores by %s <small>the lowest first</small></h2>",
                 evidence->scored_by);
        add_by_class(page, evidence);
    } else {
        html_add(page, "<section id=scores><h2>Scores</h2>");
    }
    add_overall(page, evidence, !has_classes);
    html_add(page, "</section>\n");
}

/* ---- Confusion ---- */

/* A mistake is shaded by the root of its share, so that a small one shows. */
static void add_cell(Text *page, int64_t amount, int64_t total, bool is_right, bool with_number)
{
    static const int64_t MOST_WRITTEN = 9999;
    if (amount == 0) {
        html_add(page, "<td>");
        return;
    }
    double share = (double)amount / (double)total;
    html_add(page, "<td class=%s style=\"--share:%.2f\" title=\"%s, or %s\">", is_right ? "right" : "wrong",
             is_right ? share : sqrt(share), text_count(amount).text, html_percent(share).text);
    if (with_number && total <= MOST_WRITTEN)
        html_add(page, "%d", (int)amount);
    else if (with_number && share >= 0.005)
        html_add(page, "%.0f%%", 100 * share);
}

static void add_matrix(Text *page, const Evidence *evidence, const json_t *confusion)
{
    const json_t *shown = json_object_get(confusion, "shown");
    size_t side = json_array_size(shown);
    html_add(page, "<div class=scroll><table class=\"matrix %s\"><thead><tr><th>",
             side <= MOST_COUNTED_SIDE ? "few" : "many");
    for (size_t column = 0; column < side; column++)
        html_add(page, "<th><span>%s</span>", class_name(evidence, integer_at(shown, column)));
    html_add(page, "<tbody>");
    for (size_t row = 0; row < side; row++) {
        const json_t *cells = json_array_get(json_object_get(confusion, "cells"), row);
        int64_t total = integer_at(json_object_get(confusion, "totals"), (size_t)integer_at(shown, row));
        html_add(page, "<tr><th><span>%s</span>", class_name(evidence, integer_at(shown, row)));
        for (size_t column = 0; column < side; column++)
            add_cell(page, integer_at(cells, column), total, row == column, side <= MOST_COUNTED_SIDE);
    }
    html_add(page, "</table></div>");
}

static void add_commonest(Text *page, const Evidence *evidence, const json_t *confusion)
{
    html_add(page,
             "<details><summary>The commonest mistakes</summary><table id=commonest><thead><tr><th>truth"
             "<th>taken for<th class=number>%s<th class=number>of its class<tbody>",
             control_text(confusion, "counted"));
    size_t index = 0;
    const json_t *cell = NULL;
    json_array_foreach (json_object_get(confusion, "commonest"), index, cell) {
        int64_t total = integer_at(json_object_get(confusion, "totals"), (size_t)integer_at(cell, 0));
        html_add(page, "<tr><td>%s<td>%s<td class=number>%s<td class=number>%s",
                 class_name(evidence, integer_at(cell, 0)), class_name(evidence, integer_at(cell, 1)),
                 text_count(integer_at(cell, 2)).text,
                 html_percent((double)integer_at(cell, 2) / (double)total).text);
    }
    html_add(page, "</table></details>");
}

void page_add_confusion(Text *page, const Evidence *evidence)
{
    const json_t *confusion = confusion_of(evidence);
    if (!confusion)
        return;
    html_add(page, "<section id=confusion><h2>Confusion <small>of %s; a row for each true class</small></h2>",
             control_text(confusion, "counted"));
    add_matrix(page, evidence, confusion);
    int shown = (int)json_array_size(json_object_get(confusion, "shown"));
    if (shown < evidence->dataset->class_count)
        html_add(page, "<p class=note>These are the %d most confused of %s classes.</p>", shown,
                 text_count(evidence->dataset->class_count).text);
    if (json_array_size(json_object_get(confusion, "commonest")) > 0)
        add_commonest(page, evidence, confusion);
    html_add(page, "</section>\n");
}
