/* A network from a file (base/network_file.h), held to the contracts of models/models.h. */
#ifndef TRAINER_IMPORTED_IMPORTED_H
#define TRAINER_IMPORTED_IMPORTED_H

#include "trainer/models/models.h"

Status imported_logits(const ModelOrder *order, Value *logits);

/* A map is at the level that is nearest to its stride. */
Status imported_features(const ModelOrder *order, Features *features);

/* Resized, if the network's own map has another stride. */
Status imported_map(const ModelOrder *order, int stride, Value *map);

#endif
