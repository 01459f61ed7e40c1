/* Products of matrices of any type on one thread: their factors are laid out for gemm.h, and multiplied.
 *
 * A factor is made of 32-bit words. Where the processor multiplies bf16, a word holds two elements that
 * follow each other in depth; otherwise it holds one, in fp32. */
#ifndef TRAINER_CPU_KERNELS_FACTORS_H
#define TRAINER_CPU_KERNELS_FACTORS_H

#include "trainer/cpu/kernels/gemm.h"
#include "trainer/cpu/kernels/matrix.h"

/* Whether products in that precision take pairs. The factors are then rounded to it, if they are fp32. */
static inline bool factors_pair(DType precision)
{
    return HAS_BF16 && precision == DTYPE_BF16;
}

typedef struct {
    const void *words;
    bool pairs;
    int lines; /* the rows of a left factor, or the columns of a right one */
    int depth; /* in words */
    int64_t line_step;
    int64_t depth_step;
} Factor;

typedef enum { AS_IT_IS, TRANSPOSED } Orientation;

/* The floats that either factor takes, for a depth in elements. */
int64_t factor_room(int64_t lines, int64_t depth, bool pairs);

/* Whether the matrix serves as a left factor where it lies. */
bool factor_is_ready(const Matrix *matrix, bool pairs);

/* A factor may be the matrix itself, and otherwise lies in `room`. */
Factor factor_left(Matrix matrix, Orientation orientation, bool pairs, float *room);
Factor factor_right(Matrix matrix, Orientation orientation, bool pairs, float *room);

/* Their product, with nowhere to go yet. */
Gemm factors_product(const Factor *left, const Factor *right);

/* sums = left right, or += that. `sums` is as from matrix_in, and the room after each row gets zeros. */
void factors_multiply(const Factor *left, const Factor *right, Matrix sums, bool accumulate);

#endif
