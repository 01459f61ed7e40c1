/* model.arch = "fpn": a feature pyramid (Lin et al., CVPR 2017) on the maps of any backbone. */
#ifndef TRAINER_MODELS_PYRAMID_H
#define TRAINER_MODELS_PYRAMID_H

#include "trainer/models/models.h"

enum { PYRAMID_COARSEST_STRIDE = 32, PYRAMID_MAP_STRIDE = 4 };

/* That of all that is added to the backbone, a task's own head included. The backbone keeps its names. */
Scope pyramid_scope(Network *network);

/* A convolution to model.width channels, batch norm and ReLU. */
Value pyramid_block(Scope block, Value x, int kernel);

/* Replaces the backbone's features with a map of model.width channels at each stride from the finest to the
 * coarsest. Each has heard of the coarser ones. */
Status pyramid_mix(const ModelOrder *order, int finest_stride, Features *features);

/* The order's outputs at each place of a map, in fp32. */
Value pyramid_map(const ModelOrder *order, Value x);

#endif
