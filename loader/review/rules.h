/* How a task takes part in the review: it examines files, and notes for each of its rules whether it holds.
 */
#ifndef LOADER_REVIEW_RULES_H
#define LOADER_REVIEW_RULES_H

#include "base/text.h"
#include "loader/fetcher.h"
#include "loader/review/likeness.h"

typedef struct Rule Rule;

/* What was noted for one rule. */
typedef struct {
    const Rule *rule;
    int64_t asked;
    int64_t held;
    /* Of those for which it held: the first file and its `high`, and the extremes of all. */
    int64_t file;
    double example;
    double low;
    double high;
} Tally;

/* Its message is "3 of 32 training THINGS SYMPTOM, as in FILE; REMEDY". */
struct Rule {
    const char *things;
    const char *symptom;
    const char *remedy;
    void (*advise)(const Tally *tally, Text *text); /* in its place, where it depends on the values */

    double doubtful; /* the share of things from which it draws a notice */
    const char *key; /* once this is set, it draws none; may be NULL */
    double hopeless; /* the share from which training is refused; 0: none */
    int fewest;      /* things, below which it does neither */
    bool unsampled;  /* it opens no files, and so is asked of all samples */
};

/* A file that is examined. */
typedef struct {
    const IndexSample *sample;
    int64_t file;
    /* Left by `examine` for `conclude`; 0: nothing. */
    uint64_t look;      /* equal for files that decode alike */
    int64_t picture;    /* the file that has that look */
    int64_t mark;       /* the task's own */
    Likeness *likeness; /* room for that picture's, if duplicates are sought */
} Subject;

enum { REVIEW_MAX_RULES = 24 };

/* Of one split. */
typedef struct {
    Source *source;
    Split split;
    Subject *subjects; /* in the index's order */
    int64_t count;
    bool sampled;
    pthread_mutex_t lock;
    Tally tallies[REVIEW_MAX_RULES];
    int tally_count;
    int64_t *class_counts; /* NULL unless they are wanted */
} Review;

typedef struct Reviewer {
    /* Which of a sample's files are subjects. NULL: all. */
    bool (*takes)(const Index *index, const IndexSample *sample, int64_t file);
    /* On any thread. It fails as the fetcher does. */
    Status (*examine)(Review *review, Fetcher *fetcher, Subject *subject);
    /* Notes what shows only between subjects. */
    void (*conclude)(Review *review);
} Reviewer;

/* ---- review.c ---- */

void review_note(Review *review, const Rule *rule, int64_t file, bool holds);
void review_note_values(Review *review, const Rule *rule, int64_t file, bool holds, double low, double high);

/* For a task whose classes show only in its files: one more sample has this one. */
void review_note_class(Review *review, int class_number);

/* The rule holds for subjects that have the look of another, or `across_labels` of one that is annotated
 * otherwise. */
void review_note_twins(Review *review, const Rule *rule, bool across_labels);

bool review_same_annotation(const Index *index, const IndexSample *a, const IndexSample *b);

/* ---- pictures.c: the rules of every task that has images ---- */

/* Examines the image in `file`, which becomes the subject's picture. */
Status pictures_examine(Review *review, Fetcher *fetcher, Subject *subject, int64_t file, ImageSize *size);
void pictures_conclude(Review *review);

extern const Reviewer picture_reviewer;
extern const Reviewer label_reviewer; /* for images with classes or tags */

#endif
