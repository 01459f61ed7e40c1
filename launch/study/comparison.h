/* Several runs side by side: which is best, and in which settings they differ. */
#ifndef LAUNCH_STUDY_COMPARISON_H
#define LAUNCH_STUDY_COMPARISON_H

#include "launch/arguments.h"
#include "launch/study/summary.h"

/* Zero it to begin, and free it even after a failure. */
typedef struct {
    Summary *runs; /* in the order in which they were added */
    size_t count;
    size_t capacity;

    /* From comparison_settle. */
    const Summary **ranked; /* the best first. Runs that go by another tag than the first come later */
    json_t *keys;           /* an array of those that differ */
} Comparison;

/* One that is there already is passed over. */
Status comparison_add(Comparison *comparison, const char *name, const char *folder);
void comparison_settle(Comparison *comparison);

/* Both, for a command's operands. Each is a RUN, or a folder of run folders such as a sweep's. */
Status comparison_gather(const Arguments *arguments, Comparison *comparison);

void comparison_free(Comparison *comparison);

/* The tag that all runs with a best score go by. NULL if they differ in it, or none has one. */
const char *comparison_tag(const Comparison *comparison);

/* ---- comparison_print.c ---- */

/* A table with the best run first, or JSON in the order of `runs`. */
void comparison_print(const Comparison *comparison, bool as_json);

#endif
