/* The launch's side of checkpoint.mirror: it takes the lease, brings a run back from there, and knows how far
 * the checkpointer has come. A run with no mirror never holds one, and then all this does nothing. */
#ifndef LAUNCH_SUPERVISOR_MIRRORING_H
#define LAUNCH_SUPERVISOR_MIRRORING_H

#include "launch/supervisor/lifecycle.h"
#include "storage/mirror/holdings.h"
#include "storage/mirror/lease.h"

typedef struct {
    Launch *launch;
    const Settings *settings;
    Lifecycle *run;

    bool is_held;
    Lease lease;
    Holdings found; /* when the lease was taken */
    bool has_reported;
    uint64_t sequence; /* of the newest snapshot that is there */
    int64_t step;
} Mirroring;

/* Waits out the lease of a run that has been lost, and refuses a live one's, or a mirror of another run.
 * `folder` is the run folder if this launch has locked one, and else NULL. `own` is the checkpoint there to
 * go on from, or NULL. */
Status mirroring_claim(Mirroring *self, const char *folder, const Checkpoint *own);

/* Whether the run should go on from the mirror instead. */
bool mirroring_is_ahead(const Mirroring *self, const Checkpoint *own);

/* Fills a locked folder that has no checkpoint. It may be repeated after a kill. */
Status mirroring_restore(const Mirroring *self, const char *folder);

/* Records in the folder that it is the mirror's run. */
Status mirroring_mark(const Mirroring *self, const char *folder);

/* Takes the checkpointer's `mirrored` or `evicted`. */
void mirroring_hear(Mirroring *self, const json_t *message);

/* Whether the mirror still lacks the snapshot of that sequence. */
bool mirroring_lags(const Mirroring *self, uint64_t durable);

/* Lets the lease go, once the checkpointer has ended. */
void mirroring_close(Mirroring *self);

#endif
