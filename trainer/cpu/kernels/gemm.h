/* The matrix product under our own convolutions, products and attention, on one thread. Callers keep the
 * operands in cache. */
#ifndef TRAINER_CPU_KERNELS_GEMM_H
#define TRAINER_CPU_KERNELS_GEMM_H

#include <stdbool.h>

#include "trainer/cpu/kernels/vector.h"

/* The piece of c that is held in registers. */
enum { TILE_ROWS = 6, TILE_VECTORS = LANES == 16 ? 4 : 2, PANEL = TILE_VECTORS * LANES };

enum { PREFETCHES = 2 };

/* Memory that will be needed soon. Products fetch it into the L2 cache bit by bit as they go, so that the
 * memory bus and the multipliers are busy at the same time. */
typedef struct {
    const float *from;
    int64_t count;
} Prefetch;

/* c [rows, columns] = a [rows, depth] times b [depth, columns]. Strides are in elements. */
typedef struct {
    int rows;
    int columns; /* a multiple of LANES */
    int depth;
    const float *a;
    int64_t a_row;
    int64_t a_depth;
    int64_t a_tile; /* from one TILE_ROWS rows to the next */
    const float *b;
    int64_t b_depth;
    int64_t b_panel; /* from one PANEL columns to the next */
    float *c;
    int64_t c_row;
    bool accumulate;
    bool pairs;         /* each element of a and b is two in bf16, which needs AVX512_BF16 */
    Prefetch *upcoming; /* PREFETCHES of them, which shrink as they are fetched; or NULL */
} Gemm;

void gemm(const Gemm *product);

/* to [columns, rows] = the transpose of from [rows, columns]. `rows` is a multiple of 4. */
void transpose(const float *from, int64_t from_stride, int rows, int columns, float *to, int64_t to_stride);

#endif
