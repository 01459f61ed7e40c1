/* Trials of a call's candidates on the card, at the call's own sizes, with made-up operands. */
#ifndef TRAINER_CUDA_TUNER_H
#define TRAINER_CUDA_TUNER_H

#include "trainer/cuda/candidates.h"

typedef struct {
    Candidate *best; /* NULL if the card has no room for a trial */
    bool fair; /* all had room, and a fast one was in the race to the end: another day would say the same */
} Verdict;

/* Finds the fastest candidate that agrees with the plain method. Unless it `competes`, the plain one is only
 * the last resort.
 *
 * After a candidate has crashed or hung the device, only a new process can go on. It is turned off for good,
 * and then a crash is returned as a failure, and a hang kills the process, which could no longer even free
 * its memory. */
Status tuner_pick(Candidates *list, bool competes, Verdict *verdict);

/* Whether it runs at all, as an engine that builds need not. */
Status tuner_try(Candidates *list, Candidate *candidate, bool *runs);

#endif
