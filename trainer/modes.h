/* What a rank does in each of the supervisor's modes. */
#ifndef TRAINER_MODES_H
#define TRAINER_MODES_H

#include "trainer/stage/rank.h"

Status mode_train(Rank *rank); /* loop.c */
Status mode_eval(Rank *rank);
Status mode_predict(Rank *rank);
Status mode_check(Rank *rank);
Status mode_bench(Rank *rank);
Status mode_encode(Rank *rank); /* coding.c */
Status mode_decode(Rank *rank);

#endif
