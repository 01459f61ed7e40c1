/* A validation pass, sample by sample: for `launch report` and for the CSV file of `launch eval`.
 *
 * A task gives a verdict on each sample. The assessment writes them all down, keeps the worst and the most
 * doubted, and has only those drawn. */
#ifndef TRAINER_OUTPUTS_ASSESSMENT_H
#define TRAINER_OUTPUTS_ASSESSMENT_H

#include "trainer/outputs/confusion.h"
#include "trainer/outputs/plate.h"

enum { VERDICT_MOST_FACTS = 4 };

/* A text, a number, or a text that is `scored` by the number. Each is a column of the CSV file. */
typedef struct {
    const char *name;
    const char *text;
    double number;
    bool scored;
} Fact;

typedef struct {
    const char *path;
    double loss;
    double doubt;  /* above 0 if the label is likely to be wrong, and the more so the higher */
    int64_t group; /* of samples so alike that a few stand for all, such as a video's frames; 0: none */
    Fact facts[VERDICT_MOST_FACTS]; /* of the same names and kinds for every sample */
    /* Called at once or never. */
    void (*draw)(const void *subject, Plate *plate);
    const void *subject;
} Verdict;

/* ---- For a task's Assessor ---- */

void assessment_add(Assessment *assessment, const Verdict *verdict);
ConfusionMatrix *assessment_confusion(Assessment *assessment);

/* The task's own, from one batch to the next and to its conclusion. */
Records *assessment_notes(Assessment *assessment);

/* ---- For the trainer ---- */

/* `sheet` is the path of the CSV file, or "". */
Status assessment_open(const TaskContext *context, const char *sheet, Assessment **assessment);

/* Finishes the file as file_finish does, and frees the assessment. */
Status assessment_close(Assessment *assessment, Status status);

/* {worst: [CASE], doubted: [CASE], doubted_count, confusion (see confusion.h), colours: [0xRRGGBB by class]}
 * where a CASE is {path, loss, facts: [{name, text?, number?}], pictures? (see plate.h)}. */
json_t *assessment_to_json(Assessment *assessment, const Assessor *assessor);

#endif
