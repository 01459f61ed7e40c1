/* Successive halving: all trials make a part of their steps, and only the better half goes on.
 *
 * A pause changes no bit of a run, and each verdict goes by the metrics up to its own pause. So a sweep that
 * is continued comes to the same verdicts again. */
#ifndef LAUNCH_SWEEP_HALVING_H
#define LAUNCH_SWEEP_HALVING_H

#include "launch/sweep/crew.h"

enum { HALVING_MOST_ROUNDS = 10 };

/* The last round is at half of the steps, the one before at a quarter, and so on. It leaves the survivors
 * paused. */
Status halving_run(const Crew *crew, Trial *trials, size_t count, int rounds);

#endif
