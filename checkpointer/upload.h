/* Brings the mirror up to date with the run folder, one round at a time.
 *
 * Files go in the order in which they became durable here: the metrics, `best`, and last the step file. So at
 * every moment the mirror is a run folder as a kill might have left it, and needs no manifest. */
#ifndef CHECKPOINTER_UPLOAD_H
#define CHECKPOINTER_UPLOAD_H

#include <jansson.h>

#include "base/settings.h"
#include "storage/mirror/lease.h"

typedef struct {
    const char *folder; /* the run's */
    const CheckpointSettings *policy;
    const Lease *lease;

    json_t *sent; /* by name: the state that each file was sent in, by this process */
    bool is_swept;
    bool is_lost; /* another launch has taken the mirror over */
} Uploads;

/* Sends the newest checkpoint, whatever older ones it has missed. `*step` is that one's, or 0. */
Status upload_round(Uploads *uploads, int64_t *step);

#endif
