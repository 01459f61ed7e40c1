/* The length of a run that `launch init` plans for this machine. */
#ifndef LAUNCH_INIT_LENGTH_H
#define LAUNCH_INIT_LENGTH_H

#include "launch/init/init.h"

/* Of a step that trains every layer, against inference. */
enum { TRAINING_COST = 3 };

/* A way to train. */
typedef struct {
    const char *lines;
    double cost; /* of a sample, against inference */
    int least_epochs;
    int least_steps;
    int most_epochs; /* unless those steps take more */
} Regime;

typedef struct {
    const Regime *regime;
    double inferences_per_s; /* 0: unknown */
} Plan;

bool length_is_given(const Draft *draft);

/* Whether the regime's least fits the time. */
bool length_is_affordable(const Draft *draft, const Findings *found, Plan plan);

/* Chooses run.epochs and how often to validate, unless the user has given a length. */
Status length_choose(Draft *draft, Findings *found, Plan plan);

#endif
