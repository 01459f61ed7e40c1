/* Small networks that meet the fusions and schemes of a GPU, and one step of them on any backend. */
#ifndef TESTS_SUPPORT_SMALL_STEP_H
#define TESTS_SUPPORT_SMALL_STEP_H

#include "trainer/learner.h"

typedef Status NetworkBuilder(Network *network, const TaskContext *context);

NetworkBuilder build_bottlenecks, build_stream;

typedef struct {
    NetworkBuilder *build;
    Backend *backend;
    Gate *gate;
    DType precision;
    bool recomputes;
} SmallStep;

typedef struct {
    float *values;
    size_t count;
} Numbers;

typedef struct {
    Numbers gradients;
    Numbers state; /* the weights and the stored statistics */
    Text listing;
} StepResults;

/* Forward and back in two micro-batches, so that the second adds to the first. */
StepResults small_step_take(SmallStep step);
void step_results_free(StepResults *results);

/* The greatest difference, as a part of the largest number that was expected. */
double numbers_distance(Numbers actual, Numbers expected);

#endif
