/* Kernels that NVRTC compiles for this card as the run starts. */
#ifndef TRAINER_CUDA_COMPILER_H
#define TRAINER_CUDA_COMPILER_H

#include "trainer/cuda/gpu.h"

/* What the source calls its kernel. It may include the headers that translate.c lists. */
#define COMPILED_KERNEL "compiled_kernel"

/* Compiles a source the first time that it is asked for. NULL without NVRTC, and after a failure, which the
 * user is told of. `rough` allows the card's fast division and elementary functions. */
const Compiled *compiler_find(Gpu *gpu, const char *source, bool rough);

/* On the compute stream. `arguments` has the address of each. */
Status compiled_launch(Gpu *gpu, const Compiled *kernel, dim3 blocks, dim3 threads, void **arguments);

/* translate.c: the machine code for a card, which the caller frees. This needs no driver. */
Status compiler_translate(const char *source, int architecture, bool rough, char **code);

#endif
