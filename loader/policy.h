/* RandAugment and TrivialAugment (its wide form), with torchvision's operations and magnitudes. */
#ifndef LOADER_POLICY_H
#define LOADER_POLICY_H

#include "base/random.h"
#include "base/settings.h"
#include "loader/image/image.h"

/* Applies augment.policy in place. Warps are bilinear, and bring `fill` in at the edges. */
Status policy_apply(const AugmentSettings *augment, Image image, Colour fill, Random *random,
                    Scratch *scratch);

#endif
