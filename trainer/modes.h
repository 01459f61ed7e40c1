/* What a rank does in each of the supervisor's modes. */
#ifndef TRAINER_MODES_H
#define TRAINER_MODES_H

#include "trainer/stage/rank.h"

/* loop.c */
Status mode_train(Rank *rank);

/* inspect.c */
Status mode_eval(Rank *rank);
Status mode_predict(Rank *rank);
Status mode_check(Rank *rank);

/* bench.c */
Status mode_bench(Rank *rank);

#endif
