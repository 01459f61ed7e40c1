/* Picks the fastest of a convolution's engines by timing them. */
#ifndef TRAINER_CUDA_TUNER_H
#define TRAINER_CUDA_TUNER_H

#include "trainer/cuda/engines.h"
#include "trainer/cuda/gpu.h"

/* Leaves `*best` built. Where the device has no room for a trial, cuDNN's own ranking decides, so that a
 * batch that is too large still gets the plan that tells the user so. */
Status tuner_pick(Gpu *gpu, const ConvProblem *problem, Engines *engines, Engine **best);

#endif
