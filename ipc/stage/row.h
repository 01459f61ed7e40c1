/* A stage's row on the board: what it shows of itself, how it waits, and who is left to wait for. */
#ifndef IPC_STAGE_ROW_H
#define IPC_STAGE_ROW_H

#include "ipc/board.h"

int stage_row(void);
Board *stage_board(void);

/* Each of these also beats. */
void stage_set_step(int64_t step);
void stage_set_phase(Phase phase);
void stage_set_wait(Wait wait);

/* This stage's bell as it stands, to be read before looking for work. */
uint32_t stage_bell(void);

/* Sleeps, showing `wait` on the board, until the bell rings or a few hundredths of a second have passed. The
 * supervisor rings it after sending a message. */
void stage_sleep(uint32_t bell, Wait wait);

/* Whether the supervisor has died. The stage should then save what it can and return; it is killed
 * after `run.grace_seconds`. What it prints meanwhile still reaches its log. */
bool stage_orphaned(void);

/* Whether the stage in `row` is gone for good: it has ended, and there is no supervisor to replace it. Every
 * wait for another stage asks this, and gives up with STATUS_INTERRUPTED. */
bool stage_gone(int row);

#endif
