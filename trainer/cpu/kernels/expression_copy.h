/* Copying a box of elements from one layout to another, bit for bit. */
#ifndef TRAINER_CPU_KERNELS_EXPRESSION_COPY_H
#define TRAINER_CPU_KERNELS_EXPRESSION_COPY_H

#include "base/dtype.h"

typedef struct {
    void *start;
    const int64_t *strides; /* in elements, by axis */
    int64_t ahead;          /* elements from here to a box that will soon be wanted; or 0 */
} Strided;

/* An element has 1, 2 or 4 `bytes`. The two sides share none. */
void strided_copy(const Shape *box, int64_t bytes, Strided to, Strided from);

/* Of two bytes or more. At the size of a tile, memcpy may turn to string instructions, which start slowly. */
void dense_copy(void *to, const void *from, int64_t bytes);

#endif
