/* The matrix product under our own convolutions, products and attention, on one thread. Callers keep the
 * operands in cache. */
#ifndef TRAINER_CPU_KERNELS_GEMM_H
#define TRAINER_CPU_KERNELS_GEMM_H

#include <stdbool.h>

#include "trainer/cpu/kernels/prefetch.h"

/* The piece of c that is held in registers. */
enum { TILE_ROWS = 6, TILE_VECTORS = LANES == 16 ? 4 : 2, PANEL = TILE_VECTORS * LANES };

enum { PREFETCHES = 2 };

/* c [rows, columns] = a [rows, depth] times b [depth, columns] + bias?. The rows of b are whole vectors.
 * Strides are in elements. */
typedef struct {
    int rows;
    int columns;
    int depth;
    const void *a;
    int64_t a_row;
    int64_t a_depth;
    int64_t a_tile; /* from one TILE_ROWS rows to the next */
    const float *b;
    int64_t b_depth;
    int64_t b_panel; /* from one PANEL columns to the next */
    float *c;
    int64_t c_row;
    bool accumulate;
    const float *bias;
    uint16_t
        *rounded; /* if given, the result goes here as bf16, which needs HAS_BF16, and c is at most read */
    int64_t rounded_row;
    bool pairs;         /* each element of a and b is two in bf16, which needs HAS_BF16 */
    Prefetch *upcoming; /* PREFETCHES of them, fetched bit by bit while the multipliers are busy; or NULL */
} Gemm;

void gemm(const Gemm *product);

/* to [columns, rows] = the transpose of from [rows, columns]. Both are multiples of LANES. */
void transpose(const float *from, int64_t from_stride, int rows, int columns, float *to, int64_t to_stride);

#endif
