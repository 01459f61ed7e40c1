/* The samples that have turned out bad: each is named once, and too many end the run. Any thread may add. */
#ifndef LOADER_BAD_SAMPLES_H
#define LOADER_BAD_SAMPLES_H

#include <pthread.h>

#include "ipc/brief.h"
#include "loader/datasets/names.h"
#include "loader/index.h"

typedef struct {
    Mode mode;
    int64_t totals[SPLIT_COUNT];
    int64_t allowed[SPLIT_COUNT];
    pthread_mutex_t lock;
    Names seen[SPLIT_COUNT]; /* the samples' numbers */
    char *listed[SPLIT_COUNT];
} BadSamples;

/* How many of `total` samples may be bad. A fraction above 0 lets a small set have a few, but never all. */
int64_t bad_samples_allowed(double fraction, int64_t total);

void bad_samples_init(BadSamples *bad, const Brief *brief, const Index *index);
void bad_samples_free(BadSamples *bad);

/* STATUS_BAD_INPUT, with a list, once there are too many. */
Status bad_samples_add(BadSamples *bad, Split split, int64_t sample, const char *path, const char *reason);

#endif
