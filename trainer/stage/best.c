/* Choosing the metric that ranks checkpoints, and comparing by it. */
#include "trainer/stage/best.h"

#include <math.h>

#include "base/memory.h"
#include "base/text.h"
#include "trainer/stage/journal.h"

static const double *find_scalar(const MetricRow *row, const char *tag)
{
    Metric metric;
    for (size_t cursor = 0; metric_row_next(row, &cursor, &metric);) {
        if (metric.kind == METRIC_SCALAR && strcmp(metric.tag, tag) == 0)
            return metric.data;
    }
    return NULL;
}

static Status refuse(const char *tag, const MetricRow *known)
{
    Text tags = {0};
    Metric metric;
    for (size_t cursor = 0; metric_row_next(known, &cursor, &metric);) {
        if (metric.kind == METRIC_SCALAR)
            text_add(&tags, "%s%s", tags.length ? ", " : "", metric.tag);
    }
    error_set("checkpoint.best: this run does not log \"%s\"; choose one of %s", tag, tags.data);
    text_free(&tags);
    return STATUS_BAD_INPUT;
}

Status best_resolve(const Rank *rank, const char **tag)
{
    bool validates = rank->context.dataset->val_samples > 0;
    *tag = rank->settings->checkpoint.best;
    if (!**tag) {
        const char *chosen = rank->task->choose_best_tag ? rank->task->choose_best_tag(rank->settings) : NULL;
        *tag = !validates ? "train/loss" : chosen ? chosen : rank->task->best_tag;
        return STATUS_OK;
    }
    /* Scoring nothing yields the tags. */
    MetricRow known = {0};
    if (validates)
        rank->task->score(&rank->context, &(Records){0}, &known);
    journal_add_means(&known, rank, "train", &(Sums){0});
    journal_add_means(&known, rank, "epoch", &(Sums){0});
    Status status = find_scalar(&known, *tag) ? STATUS_OK : refuse(*tag, &known);
    metric_row_free(&known);
    return status;
}

bool best_is_least(const char *tag)
{
    static const char *const COSTS[] = {"loss", "grad_norm", "bpp", "mse", "mae"};
    for (size_t i = 0; i < COUNT_OF(COSTS); i++)
        if (strstr(tag, COSTS[i]))
            return true;
    return false;
}

bool best_needs_validation(const char *tag)
{
    return text_after(tag, "val/") != NULL;
}

void best_consider(Progress *progress, const char *tag, const MetricRow *row)
{
    const double *score = find_scalar(row, tag);
    if (!score || isnan(*score))
        return;
    bool better = best_is_least(tag) ? *score < progress->best_score : *score > progress->best_score;
    if (better || progress->best_step == 0) {
        progress->best_step = progress->step;
        progress->best_score = *score;
    }
}
