/* What a mirror, or a run folder, holds of a run. The two are laid out alike. */
#ifndef STORAGE_MIRROR_HOLDINGS_H
#define STORAGE_MIRROR_HOLDINGS_H

#include "storage/contents.h"

typedef struct {
    Contents top;
    Contents checkpoints;
    int64_t *steps; /* that have a file, lowest first */
    size_t step_count;
    bool has_best;
} Holdings;

/* Free them whatever this returns. */
Status holdings_list(const char *place, Holdings *holdings);
void holdings_free(Holdings *holdings);

/* By its name within the place, such as RUN_BEST. NULL if it is not there. */
const ContentsItem *holdings_find(const Holdings *holdings, const char *name);

/* Whether a file at the top is one that a run needs to go on: its metrics, or its choices. */
bool holdings_is_record(const char *name);

static inline bool holdings_can_continue(const Holdings *holdings)
{
    return holdings->step_count > 0 || holdings->has_best;
}

/* -1 if there is none. */
static inline int64_t holdings_newest(const Holdings *holdings)
{
    return holdings->step_count > 0 ? holdings->steps[holdings->step_count - 1] : -1;
}

#endif
