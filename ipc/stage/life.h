/* The life of a stage process: its start-up and its end.
 *
 * The supervisor runs `PROGRAM ENDPOINT NAME ROW GENERATION`, for instance `trainer ipc://... trainer.0 3 7`.
 * It sets the parent-death signal to SIGKILL first, which the stage lifts once it knows its parent.
 * Terminating signals are ignored, so that the supervisor can end the stages in order.
 *
 * A process is one stage, so nothing in this folder takes a handle. Its functions may be called from any
 * thread, and those that report do nothing in a process that is no stage, such as a test. */
#ifndef IPC_STAGE_LIFE_H
#define IPC_STAGE_LIFE_H

#include "ipc/brief.h"

/* All of a stage's `main`: gets the brief, runs `work`, reports its failure and returns the exit code. */
int stage_main(int argc, char **argv, Status (*work)(const Brief *brief));

/* Sends the describe message, whose fields are `description` (taken over; may be NULL), and returns when
 * the segments may be opened. STATUS_INTERRUPTED if the stage is to end instead. */
Status stage_describe(json_t *description);

/* Sends `ready` and enters PHASE_WORKING. */
void stage_ready(int64_t step);

/* For the loader, logger and checkpointer: whether to write what is pending and return, because the
 * supervisor has said so, or has died and no trainer is left. Drops other messages. */
bool stage_should_finish(void);

/* Marks the failure about to be returned as one that a restart cannot help, and yields `status`.
 * STATUS_BAD_INPUT always is. */
Status stage_final(Status status);

#endif
