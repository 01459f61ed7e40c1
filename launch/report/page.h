/* The page of `launch report`. It has no script and fetches nothing, and each of its sections bounds its own
 * size. */
#ifndef LAUNCH_REPORT_PAGE_H
#define LAUNCH_REPORT_PAGE_H

#include "ipc/dataset.h"
#include "launch/report/chart.h"
#include "launch/study/comparison.h"

/* What the checkpoint of the first-ranked run made of the data. */
typedef struct {
    const char *checkpoint;   /* its file's name */
    const Dataset *dataset;   /* for its classes */
    const char *scored_by;    /* "class", or what else `by_class` is by */
    const json_t *validation; /* the trainer's result of an eval with an assessment, or NULL */
    const json_t *by_class;   /* {SCORE: {CLASS: number}} */
    const json_t *training;   /* the same result for the training samples, or NULL */
    bool doubts_labels;
    const char *excuse; /* why either is missing, or NULL */
} Evidence;

typedef struct {
    const Comparison *comparison;
    Chronicle chronicles[CHART_COLOURS]; /* of the first-ranked runs */
    int chronicle_count;
    Evidence evidence;
} Dossier;

void page_write(Text *page, const Dossier *dossier);

/* ---- The sections. One that has nothing to show writes nothing. ---- */

/* runs.c */
void page_add_runs(Text *page, const Dossier *dossier);
void page_add_settings(Text *page, const Dossier *dossier);

/* course.c */
void page_add_curves(Text *page, const Dossier *dossier);
void page_add_time(Text *page, const Dossier *dossier);

/* classes.c */
void page_add_scores(Text *page, const Evidence *evidence);
void page_add_confusion(Text *page, const Evidence *evidence);

/* samples.c */
void page_add_worst(Text *page, const Evidence *evidence);
void page_add_doubted(Text *page, const Evidence *evidence);

#endif
