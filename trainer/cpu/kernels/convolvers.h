/* The ways to convolve that multiply in fp32, and leave conversions and the last pass to products.c.
 *
 * Each orders its sums by shape alone, so the number of threads cannot change a result. */
#ifndef TRAINER_CPU_KERNELS_CONVOLVERS_H
#define TRAINER_CPU_KERNELS_CONVOLVERS_H

#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/scratch.h"
#include "trainer/cpu/kernels/span.h"

/* Takes its memory from `scratch`, and stops there if that only measures. */
typedef void Convolver(const Convolution *conv, const ConvolutionData *data, Scratch *scratch);

Convolver plain_convolve, grouped_convolve, winograd_convolve, polyphase_convolve;
CpuTakes grouped_takes, winograd_takes, polyphase_takes;
bool winograd_applies(const Convolution *conv);

/* It treats `scratch` as a convolver does. */
void plain_multiply(const MatrixProduct *product, Scratch *scratch);

/* products.c makes a whole kernel of a convolver. */
size_t measure_convolver(Convolver *convolver, const Call *call);
Status run_convolver(Convolver *convolver, const Job *job);

#endif
