/* Large matrix products on all threads, for linear layers and for convolutions. */
#ifndef TRAINER_CPU_KERNELS_BLOCKS_H
#define TRAINER_CPU_KERNELS_BLOCKS_H

#include "trainer/cpu/kernels/factors.h"
#include "trainer/cpu/kernels/scratch.h"
#include "trainer/cpu/kernels/windows.h"

/* A matrix for each of several products. */
typedef struct {
    Matrix matrix; /* of the first */
    int64_t step;  /* elements from one to the next */
    Orientation orientation;
    const Windows *windows; /* if given, the matrix has an image's pixels, and its windows are what counts */
} Matrices;

/* y = activation(a b + bias? + residual?). y is not transposed, and any windows of its own have one tap. */
typedef struct {
    MatmulSizes sizes;
    DType precision;
    Matrices a;
    Matrices b;
    Matrices y;
    Tensor bias;     /* n numbers, or n for each product */
    Tensor residual; /* laid out like y */
    bool accumulate; /* y is the residual */
    Activation activation;
} Products;

/* Takes its memory from `scratch`, and stops there if that only measures. */
void blocks_multiply(const Products *products, Scratch *scratch);

/* Only oneDNN drives matrix units, which are many times faster than vectors, and it knows other processors.
 */
bool blocks_suit(DType precision);

#endif
