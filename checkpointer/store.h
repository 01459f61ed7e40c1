/* The files of the checkpoints folder: step files, `last` and `best`.
 *
 * Each name is replaced in one rename, so a kill leaves every file whole, and every function here may be
 * repeated after a kill or a failure. */
#ifndef CHECKPOINTER_STORE_H
#define CHECKPOINTER_STORE_H

#include "base/checkpoint.h"
#include "base/settings.h"

typedef struct {
    const char *folder; /* the run's */
    const CheckpointSettings *policy;
    int64_t step;
    StateView state;
    const json_t *metadata;
} Deposit;

/* Clears away what a killed checkpointer left half written. */
void store_sweep(const char *folder);

/* Writes `best`, if the deposit has a score that beats the one in that file. */
Status store_best(const Deposit *deposit, bool *written);

/* Writes the step file, makes it `last`, and only then deletes the older ones that are not to be kept. */
Status store_step(const Deposit *deposit);

/* Of steps in rising order, the first of each period is spared. It stays the first, so the choice never
 * changes. */
bool store_is_spared(const int64_t *steps, size_t index, int64_t period);

#endif
