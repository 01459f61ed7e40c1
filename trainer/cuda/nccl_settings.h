/* NCCL is configured through the environment alone. */
#ifndef TRAINER_CUDA_NCCL_SETTINGS_H
#define TRAINER_CUDA_NCCL_SETTINGS_H

#include "trainer/backend.h"

/* Sets what neither the user's environment nor a site's nccl.conf has set. Call it before NCCL is first used.
 */
Status nccl_configure(const Membership *membership, bool deterministic);

#endif
