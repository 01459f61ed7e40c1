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

#endif
