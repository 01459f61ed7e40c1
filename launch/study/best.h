/* A run's best score, which is the one that its best checkpoint holds. */
#ifndef LAUNCH_STUDY_BEST_H
#define LAUNCH_STUDY_BEST_H

#include <jansson.h>

#include "base/settings.h"

typedef struct {
    int64_t step; /* 0: there is none */
    double score;
    char tag[SETTINGS_NAME_BYTES];
    bool least; /* a lower score is the better one */
} Best;

/* Reads only the file's header, and may be called while the run goes on. */
Best best_read(const char *folder);

/* Adds "best", "best_tag" and "best_step", which are null if there is none. */
void best_add_to_json(const Best *best, json_t *object);

static inline bool best_beats(const Best *best, double score, double other)
{
    return best->least ? score < other : score > other;
}

#endif
