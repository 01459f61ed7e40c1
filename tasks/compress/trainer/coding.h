/* The task's `encode` and `decode`. */
#ifndef TASKS_COMPRESS_TRAINER_CODING_H
#define TASKS_COMPRESS_TRAINER_CODING_H

#include "trainer/task.h"

Status coding_encode(Rank *rank);
Status coding_decode(Rank *rank);

#endif
