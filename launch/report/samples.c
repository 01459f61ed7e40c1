/* The sections on single samples: the worst, and those whose labels are in doubt. They show whatever facts
 * and pictures the task has given (trainer/outputs/assessment.h). */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "ipc/control.h"
#include "launch/commands/output.h"
#include "launch/report/html.h"
#include "launch/report/page.h"

enum { MOST_PICTURES = 36, MOST_IN_SIGHT = 30, MOST_GALLERY_BYTES = 1400000, MOST_LIST_BYTES = 300000 };

static const json_t *part_of(const json_t *result, const char *name)
{
    return json_object_get(json_object_get(result, "assessment"), name);
}

/* The file and its folder, which is often its class. */
static const char *end_of(const char *path)
{
    const char *name = path_name(path);
    const char *start = name > path ? name - 1 : path;
    while (start > path && start[-1] != '/')
        start--;
    return start;
}

static void add_mark(Text *page, const json_t *mark)
{
    double box[4];
    for (size_t i = 0; i < 4; i++)
        box[i] = 100 * fmin(1, fmax(0, json_number_value(json_array_get(json_object_get(mark, "box"), i))));
    html_add(page, "<i class=%s style=\"inset:%.1f%% %.1f%% %.1f%% %.1f%%\">",
             control_flag(mark, "fault") ? "wrong" : "right", box[1], 100 - box[2], 100 - box[3], box[0]);
    if (*control_text(mark, "label"))
        html_add(page, "<span class=%s>%s</span>", box[0] + box[2] > 100 ? "east" : "west",
                 control_text(mark, "label"));
    html_add(page, "</i>");
}

static void add_picture(Text *page, const json_t *picture, const char *path)
{
    size_t bytes = 0;
    char *file = control_read_bytes(json_object_get(picture, "file"), &bytes);
    html_add(page, "<div><div class=picture>");
    html_add_image(page, file, bytes, path_name(path));
    free(file);
    size_t index = 0;
    const json_t *mark = NULL;
    json_array_foreach (json_object_get(picture, "marks"), index, mark)
        add_mark(page, mark);
    html_add(page, "</div><small>%s</small></div>", control_text(picture, "caption"));
}

static void add_fact(Text *page, const json_t *fact)
{
    double number = output_number(fact, "number");
    if (!json_object_get(fact, "text"))
        html_add(page, "%s", html_number(number).text);
    else if (json_object_get(fact, "number"))
        html_add(page, "%s <small>%s</small>", control_text(fact, "text"), html_percent(number).text);
    else
        html_add(page, "%s", control_text(fact, "text"));
}

static void add_case(Text *page, const json_t *sample)
{
    const char *path = control_text(sample, "path");
    size_t index = 0;
    const json_t *item = NULL;
    html_add(page, "<figure class=case><div class=plate>");
    json_array_foreach (json_object_get(sample, "pictures"), index, item)
        add_picture(page, item, path);
    html_add(page, "</div><figcaption><dl>");
    json_array_foreach (json_object_get(sample, "facts"), index, item) {
        if (!*control_text(item, "text") && !json_object_get(item, "number"))
            continue;
        html_add(page, "<div><dt>%s<dd>", control_text(item, "name"));
        add_fact(page, item);
        html_add(page, "</div>");
    }
    html_add(page, "<div><dt>loss<dd>%s</div></dl><code title=\"%s\">%s</code></figcaption></figure>\n",
             html_number(output_number(sample, "loss")).text, path, end_of(path));
}

static void add_gallery(Text *page, const json_t *cases)
{
    size_t each = json_array_size(json_object_get(json_array_get(cases, 0), "pictures"));
    size_t start = page->length;
    html_add(page, "<div class=\"gallery of%d\">", (int)each);
    size_t index = 0;
    const json_t *sample = NULL;
    json_array_foreach (cases, index, sample)
        if (json_object_get(sample, "pictures") && index * each < MOST_PICTURES &&
            page->length - start < MOST_GALLERY_BYTES)
            add_case(page, sample);
    html_add(page, "</div>");
}

static void add_legend(Text *page, const Evidence *evidence)
{
    size_t index = 0;
    const json_t *colour = NULL;
    html_add(page, "<p class=keys>");
    json_array_foreach (part_of(evidence->validation, "colours"), index, colour) {
        text_add(page, "<span class=key style=\"--colour:#%06x\">", (unsigned)json_integer_value(colour));
        html_add(page, "%s</span>", evidence->dataset->classes[index]);
    }
    html_add(page, "</p>");
}

void page_add_worst(Text *page, const Evidence *evidence)
{
    const json_t *cases = part_of(evidence->validation, "worst");
    if (json_array_size(cases) == 0)
        return;
    html_add(page, "<section id=worst><h2>The worst validation samples <small>by loss</small></h2>");
    if (json_array_size(part_of(evidence->validation, "colours")) > 0)
        add_legend(page, evidence);
    add_gallery(page, cases);
    html_add(page, "</section>\n");
}

static void add_list(Text *page, const json_t *cases, int64_t all, bool in_sight)
{
    size_t index = 0;
    const json_t *fact = NULL;
    html_add(page,
             "<details%s><summary>As a list</summary><div class=scroll><table class=list><thead><tr><th>path",
             in_sight ? " open" : "");
    json_array_foreach (json_object_get(json_array_get(cases, 0), "facts"), index, fact)
        html_add(page, "<th>%s", control_text(fact, "name"));
    html_add(page, "<tbody>");
    size_t listed = 0;
    for (size_t start = page->length;
         listed < json_array_size(cases) && page->length - start < MOST_LIST_BYTES;) {
        const json_t *sample = json_array_get(cases, listed++);
        html_add(page, "<tr><td><code>%s</code>", path_brief(control_text(sample, "path")));
        json_array_foreach (json_object_get(sample, "facts"), index, fact) {
            html_add(page, "<td>");
            add_fact(page, fact);
        }
    }
    html_add(page, "</table></div>");
    if (all > (int64_t)listed)
        html_add(page,
                 "<p class=note>And %s more. <code>launch eval --out FILE.csv</code> lists every sample.</p>",
                 text_count(all - (int64_t)listed).text);
    html_add(page, "</details>");
}

static void add_split(Text *page, const json_t *result, const char *split, bool with_pictures)
{
    if (!result)
        return;
    int64_t doubted = json_integer_value(part_of(result, "doubted_count"));
    html_add(page, "<div id=doubted-%s><h3>%s of %s %s samples</h3>", split, text_count(doubted).text,
             html_number(output_number(json_object_get(result, "scores"), "val/samples")).text, split);
    if (doubted > 0 && with_pictures)
        add_gallery(page, part_of(result, "doubted"));
    if (doubted > 0)
        add_list(page, part_of(result, "doubted"), doubted, !with_pictures && doubted <= MOST_IN_SIGHT);
    html_add(page, "</div>");
}

void page_add_doubted(Text *page, const Evidence *evidence)
{
    if (!evidence->doubts_labels || !(evidence->training || evidence->validation))
        return;
    html_add(page,
             "<section id=doubted><h2>Likely wrong labels <small>the likeliest first</small></h2>"
             "<p class=note>Here the network is sure of something other than the label. It may be the one "
             "that is wrong, and it does not doubt a training label that it has learned by heart.</p>");
    add_split(page, evidence->training, "training", true);
    /* Most of these have been shown, as the worst. */
    add_split(page, evidence->validation, "validation", false);
    html_add(page, "</section>\n");
}
