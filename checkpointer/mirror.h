/* Keeps checkpoint.mirror up to date, on threads of its own, so that no checkpoint waits for the network.
 *
 * It tells the supervisor how far it has come (ipc/control.h). Every function takes NULL, for a run with no
 * mirror. */
#ifndef CHECKPOINTER_MIRROR_H
#define CHECKPOINTER_MIRROR_H

#include "ipc/brief.h"

typedef struct Mirror Mirror;

/* Begins with what the run folder holds already. `durable` is snapshots_durable. */
Status mirror_start(const Brief *brief, uint64_t durable, Mirror **mirror);

/* Says that there are new files. */
void mirror_offer(Mirror *mirror, uint64_t durable);

/* Either makes one more try at all that has been offered, or breaks off and leaves that to a successor. */
void mirror_stop(Mirror *mirror, bool catches_up);

#endif
