/* Continuing from a checkpoint, and what has changed since it was written. */
#ifndef LAUNCH_SUPERVISOR_RESUME_H
#define LAUNCH_SUPERVISOR_RESUME_H

#include "launch/supervisor/lifecycle.h"

typedef struct {
    Launch *launch;
    Settings *settings;
    Lifecycle *run;

    json_t *checkpoint;    /* {path, step, classes, index_hash}; NULL if the run starts anew */
    Settings trained_with; /* that checkpoint's */
} Resume;

/* Takes the run to the checkpoint's step. Refuses changes of the settings that no run can take. */
Status resume_from(Resume *self, const Checkpoint *checkpoint);
void resume_free(Resume *self);

/* Once the data is indexed. */
Status resume_check_classes(const Resume *self);

/* These two need the ranks' description. The first says whether no step is left. The second lists the
 * changes, or refuses them if they are in vain. */
bool resume_is_idle(const Resume *self);
Status resume_review(const Resume *self, const char *folder_name);

#endif
