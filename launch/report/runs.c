/* The table of several runs, and the settings of one. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/setting_json.h"
#include "ipc/control.h"
#include "launch/report/html.h"
#include "launch/report/page.h"

enum { MOST_TABLE_BYTES = 800000 };

static void add_value(Text *page, const json_t *value)
{
    char *text = value ? setting_json_text(value) : string_copy("–");
    html_add(page, "<td>%s", text);
    free(text);
}

static void add_run(Text *page, const Dossier *dossier, int place)
{
    const Comparison *comparison = dossier->comparison;
    const Summary *run = comparison->ranked[place];
    if (place < dossier->chronicle_count)
        html_add(page, "<tr><th class=\"key c%d\">%s", place, run->name);
    else
        html_add(page, "<tr><th>%s", run->name);
    html_add(page, "<td class=number>%s %s<td class=number>%s<td>%s",
             run->best.step ? text_score(run->best.score).text : "–",
             comparison_tag(comparison) ? "" : run->best.tag,
             run->best.step ? text_count(run->best.step).text : "–", run->state);
    if (!summary_is(run, "finished"))
        html_add(page, " at %s", text_count(run->step).text);
    size_t index = 0;
    const json_t *key = NULL;
    json_array_foreach (comparison->keys, index, key)
        add_value(page, json_object_get(run->settings, json_string_value(key)));
}

void page_add_runs(Text *page, const Dossier *dossier)
{
    const Comparison *comparison = dossier->comparison;
    const char *tag = comparison_tag(comparison);
    html_add(page, "<h1>%d runs</h1><p class=lead>The best comes first. %s", (int)comparison->count,
             json_array_size(comparison->keys) ? "Only the settings that differ are shown."
                                               : "They have the same settings.");
    if (comparison->count > (size_t)dossier->chronicle_count)
        html_add(page, " The curves are those of the first %d.", dossier->chronicle_count);
    html_add(page,
             "</p><div class=scroll><table id=runs><thead><tr><th>run<th class=number>%s"
             "<th class=number>at step<th>state",
             tag ? tag : "best");
    size_t index = 0;
    const json_t *key = NULL;
    json_array_foreach (comparison->keys, index, key)
        html_add(page, "<th>%s", json_string_value(key));
    html_add(page, "<tbody>");
    size_t shown = 0;
    for (size_t start = page->length; shown < comparison->count && page->length - start < MOST_TABLE_BYTES;)
        add_run(page, dossier, (int)shown++);
    html_add(page, "</table></div>\n");
    if (shown < comparison->count)
        html_add(page, "<p class=note>And %d more, which <code>launch compare</code> lists.</p>",
                 (int)(comparison->count - shown));
}

/* Those of a run.toml that names only the task. */
static json_t *defaults_for(const json_t *settings)
{
    char *least = string_format("run.task = \"%s\"", control_text(settings, "run.task"));
    Settings defaults;
    Status status = settings_parse(least, "the defaults", &defaults);
    free(least);
    char *toml = status == STATUS_OK ? settings_format(&defaults) : string_copy("");
    json_t *flat = settings_to_json(toml);
    free(toml);
    json_object_del(flat, "run.task");
    return flat;
}

static void add_settings(Text *page, json_t *settings, const json_t *defaults, bool the_default)
{
    html_add(page, "<dl class=settings>");
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (settings, key, value) {
        char *text = setting_json_text(value);
        if (json_equal(value, json_object_get(defaults, key)) == the_default)
            html_add(page, "<div><dt>%s<dd>%s</div>", key, text);
        free(text);
    }
    html_add(page, "</dl>");
}

void page_add_settings(Text *page, const Dossier *dossier)
{
    json_t *settings = dossier->comparison->ranked[0]->settings;
    json_t *defaults = defaults_for(settings);
    html_add(page, "<section id=settings><h2>Settings</h2>");
    add_settings(page, settings, defaults, false);
    html_add(page, "<details><summary>Those at their defaults</summary>");
    add_settings(page, settings, defaults, true);
    html_add(page, "</details></section>\n");
    json_decref(defaults);
}
