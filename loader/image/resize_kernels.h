/* The two inner loops of a resize, which each instruction set supplies. */
#ifndef LOADER_IMAGE_RESIZE_KERNELS_H
#define LOADER_IMAGE_RESIZE_KERNELS_H

#include "loader/image/image.h"

enum {
    RESIZE_BITS = 14,
    RESIZE_HALF = 1 << (RESIZE_BITS - 1),
    RESIZE_GROUP = 4,  /* taps and output pixels are padded to a multiple of this */
    RESIZE_SLACK = 32, /* bytes past the padded end of a working row that a kernel may touch */
};

/* Output pixel i is the sum over t < counts[i] of weights[i * taps + t] * source[firsts[i] + t]. The weights
 * of a pixel add up to 1 << RESIZE_BITS, and all padding is zero. */
typedef struct {
    int outputs;
    int taps;
    int32_t *firsts;
    int32_t *counts;
    int16_t *weights;
} Filter;

typedef struct {
    /* Blends source rows into output row `y`, at the source's width. */
    void (*down)(const Filter *filter, int y, Image source, uint8_t *out);

    /* Filters two working rows along their length. */
    void (*across)(const Filter *filter, uint8_t *const in[2], uint8_t *const out[2]);
} ResizeKernels;

extern const ResizeKernels resize_portable_kernels;

/* NULL if this processor has no AVX2. */
const ResizeKernels *resize_avx2_kernels(void);

#endif
