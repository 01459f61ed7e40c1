/* The page's frame and head, and the order of its sections. */
#include "launch/report/page.h"

#include "ipc/control.h"
#include "launch/commands/output.h"
#include "launch/report/html.h"

extern const char page_style[];
__asm__(".pushsection .rodata\n"
        "page_style: .incbin \"launch/report/style.css\"\n"
        ".byte 0\n"
        ".popsection");

static void add_card(Text *page, const char *heading, const char *figure)
{
    html_add(page, "<div class=card><small>%s</small><b>%s</b><small>", heading, figure);
}

static void add_best_card(Text *page, const Best *best, const Evidence *evidence)
{
    add_card(page, best->step ? best->tag : "score", best->step ? text_score(best->score).text : "none yet");
    const json_t *trivial = json_object_get(json_object_get(evidence->validation, "trivial"), best->tag);
    if (best->step)
        html_add(page, "the best, at step %s", text_count(best->step).text);
    if (json_is_number(trivial))
        html_add(page, "; %s without looking", html_number(json_number_value(trivial)).text);
    html_add(page, "</small></div>");
}

static void add_cards(Text *page, const Dossier *dossier)
{
    const Summary *run = dossier->comparison->ranked[0];
    const Chronicle *chronicle = &dossier->chronicles[0];
    html_add(page, "<div class=cards>");
    add_best_card(page, &run->best, &dossier->evidence);
    add_card(page, "steps", text_count(run->step).text);
    html_add(page, "of %s; %s</small></div>", text_count(run->total_steps).text, run->state);
    if (chronicle->timed_steps > 0) {
        double samples = (double)chronicle->timed_steps * output_number(run->settings, "data.batch");
        add_card(page, "time", text_duration(chronicle_working_seconds(chronicle)).text);
        html_add(page, "with %s restart%s</small></div>",
                 chronicle->all_restarts ? text_count(chronicle->all_restarts).text : "no",
                 chronicle->all_restarts == 1 ? "" : "s");
        add_card(page, "samples/s", text_rate(samples / chronicle_stepping_seconds(chronicle)).text);
        html_add(page, "%s</small></div>", chronicle->device ? chronicle->device : "");
    }
    html_add(page, "</div>\n");
    if (run->reason[0])
        html_add(page, "<p class=alert>%s</p>\n", run->reason);
    if (dossier->evidence.excuse)
        html_add(page, "<p class=alert>Samples could not be examined: %s</p>\n", dossier->evidence.excuse);
}

static void add_heading(Text *page, const Dossier *dossier)
{
    const Summary *run = dossier->comparison->ranked[0];
    const Chronicle *chronicle = &dossier->chronicles[0];
    if (dossier->comparison->count > 1)
        html_add(page, "<h2 id=first>The first of them: %s</h2><p class=lead>", run->name);
    else
        html_add(page, "<h1>%s</h1><p class=lead>", run->name);
    if (chronicle->model && chronicle->data)
        html_add(page, "%s<br>%s</p>\n", chronicle->model, chronicle->data);
    else
        html_add(page, "%s</p>\n", control_text(run->settings, "run.task"));
    add_cards(page, dossier);
}

void page_write(Text *page, const Dossier *dossier)
{
    bool is_several = dossier->comparison->count > 1;
    html_add(page,
             "<!DOCTYPE html>\n<html lang=en><meta charset=utf-8>\n"
             "<meta http-equiv=Content-Security-Policy "
             "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n"
             "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n"
             "<title>%s%s · Millrace</title><link rel=icon href=\"data:,\">\n",
             dossier->comparison->ranked[0]->name, is_several ? " and others" : "");
    text_add(page, "<style>\n%s</style>\n<main>\n", page_style);
    if (is_several) {
        page_add_runs(page, dossier);
        page_add_curves(page, dossier);
        add_heading(page, dossier);
    } else {
        add_heading(page, dossier);
        page_add_curves(page, dossier);
    }
    html_add(page, "<div class=pair>");
    page_add_scores(page, &dossier->evidence);
    page_add_confusion(page, &dossier->evidence);
    html_add(page, "</div>\n");
    page_add_worst(page, &dossier->evidence);
    page_add_doubted(page, &dossier->evidence);
    page_add_time(page, dossier);
    page_add_settings(page, dossier);
    html_add(page, "<footer>Millrace %s</footer></main></html>\n", MILLRACE_VERSION);
}
