/* Where a rank's state comes from when it starts. */
#ifndef TRAINER_STAGE_RESTORE_H
#define TRAINER_STAGE_RESTORE_H

#include "trainer/stage/progress.h"
#include "trainer/stage/rank.h"

typedef enum { ORIGIN_NEW, ORIGIN_CHECKPOINT, ORIGIN_SNAPSHOT } Origin;

/* Gives the learner its memory and, on rank 0, its state: the newest snapshot, else the brief's checkpoint,
 * else initial weights. It comes before rank_start, so that a wrong file is reported before anything is
 * written. */
Status restore_state(Rank *rank, Progress *progress, Origin *origin);

/* After rank_start: gives the other ranks that state. */
Status restore_other_ranks(Rank *rank, Progress *progress);

#endif
