/* What life.c needs of the other files here to start and end a stage. Nothing else includes this. */
#ifndef IPC_STAGE_PARTS_H
#define IPC_STAGE_PARTS_H

#include "ipc/brief.h"

/* The longest that a stage sleeps between two beats. */
#define STAGE_NAP_SECONDS 0.04

/* ---- row.c ---- */

/* From now on the stage outlives the supervisor, by its grace. */
void stage_watch_supervisor(void);

/* `brief` must last as long as the process. */
Status stage_take_row(const Brief *brief, int row);

/* ---- channel.c ---- */

Status stage_connect(const char *endpoint);

/* Whether `finish` has come, even if nobody has taken it yet. */
bool stage_told_to_finish(void);

/* Returns once the supervisor has heard all that was sent, so that the exit cannot overtake it. */
void stage_take_leave(void);
void stage_disconnect(void);

#endif
