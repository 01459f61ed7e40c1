/* Trials of a call's candidates on the card, at the call's own sizes, with made-up operands. */
#ifndef TRAINER_CUDA_TUNER_H
#define TRAINER_CUDA_TUNER_H

#include "trainer/cuda/candidates.h"

/* Gives the fastest candidate that agrees with the plain method, or NULL if the card has no room for a trial.
 * Unless it `competes`, the plain one is only the last resort.
 *
 * A candidate that disagrees is rejected. One that brings the device down is rejected for good, and the
 * failure is returned, since only a new process can go on. */
Status tuner_pick(Candidates *list, bool competes, Candidate **best);

/* Whether it runs at all, as an engine that builds need not. */
Status tuner_try(Candidates *list, Candidate *candidate, bool *runs);

#endif
