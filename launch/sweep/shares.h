/* How the machine is divided among the runs that go at once. */
#ifndef LAUNCH_SWEEP_SHARES_H
#define LAUNCH_SWEEP_SHARES_H

#include "base/machine.h"
#include "base/settings.h"

typedef struct {
    int jobs;
    int gpus;      /* of the machine; 0: the runs take none */
    int64_t ranks; /* this and the next three take the place of "auto" in each run; 0: it stays */
    int64_t threads;
    int64_t decoders;
    int64_t cache;
    int gpus_each;
} Shares;

/* `jobs` may be 0, for a run on each GPU or on every few cores. It is never more than `runs`. */
Shares shares_divide(const Settings *settings, Machine machine, int gpus, int64_t jobs, size_t runs);

/* CUDA_VISIBLE_DEVICES for one of the jobs, given the sweep's own, which may be NULL. The caller frees it. */
char *shares_devices(const Shares *shares, int job, const char *visible);

#endif
