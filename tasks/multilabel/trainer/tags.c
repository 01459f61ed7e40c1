/* Which tags were missed, which were given in error, and whether that is so plain that the labels are in
 * doubt. */
#include "tasks/multilabel/trainer/tags.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/outputs/assessment.h"
#include "trainer/outputs/outputs.h"

/* In logits. With BCE it stands for odds of 20 to 1; the two-way loss spreads them wider. */
static double doubtful_margin(const Settings *settings)
{
    return settings_loss_is(settings, "bce") ? 3 : 5;
}

static int higher_first(const void *left, const void *right)
{
    float a = *(const float *)left;
    float b = *(const float *)right;
    return (a < b) - (a > b);
}

/* The logit above which a tag counts as given. The two-way loss only teaches an order, so it gives a sample
 * as many tags as that has. */
static double threshold_of(const Settings *settings, Line line)
{
    if (settings_loss_is(settings, "bce"))
        return 0;
    float *logits = memory_new((size_t)line.length, sizeof *logits);
    size_t known = 0;
    size_t tags = 0;
    for (int64_t k = 0; k < line.length; k++) {
        if (line.targets[k] >= 0 && !isnan(line.logits[k])) {
            logits[known++] = line.logits[k];
            tags += line.targets[k] > 0;
        }
    }
    qsort(logits, known, sizeof *logits, higher_first);
    double threshold = tags == 0       ? INFINITY
                       : tags == known ? -INFINITY
                                       : (logits[tags - 1] + logits[tags]) / 2;
    free(logits);
    return threshold;
}

static void add_name(Text *names, const char *name)
{
    text_add(names, "%s%s", names->length ? "; " : "", name);
}

static const char *or_empty(const Text *names)
{
    return names->length ? names->data : "";
}

void tags_assess(const TaskContext *context, const Inference *inference, int64_t row, Line line, double loss,
                 Assessment *assessment)
{
    double threshold = threshold_of(context->settings, line);
    Text truth = {0};
    Text missed = {0};
    Text extra = {0};
    double margin = 0;
    for (int64_t k = 0; k < line.length; k++) {
        bool has = line.targets[k] > 0;
        if (has)
            add_name(&truth, context->dataset->classes[k]);
        if (line.targets[k] >= 0 && has != (line.logits[k] > threshold)) {
            add_name(has ? &missed : &extra, context->dataset->classes[k]);
            margin = fmax(margin, fabs(line.logits[k] - threshold));
        }
    }
    Canvas image = plate_input(inference, row);
    assessment_add(assessment, &(Verdict){.path = task_path(inference, row),
                                          .loss = loss,
                                          .doubt = margin - doubtful_margin(context->settings),
                                          .facts = {{"truth", .text = or_empty(&truth)},
                                                    {"missed", .text = or_empty(&missed)},
                                                    {"extra", .text = or_empty(&extra)}},
                                          .draw = plate_draw_canvas,
                                          .subject = &image});
    text_free(&truth);
    text_free(&missed);
    text_free(&extra);
}
