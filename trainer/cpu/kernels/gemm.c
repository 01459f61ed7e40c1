/* The matrix product, tile by tile in registers, and the transpose that lays weights out for it. */
#include "trainer/cpu/kernels/gemm.h"

#include "trainer/cpu/parallel.h"

/* Elements fetched for each step in depth: about what one core can draw from memory meanwhile. */
enum { FETCH_RATE = 4 };

/* Where a tile should fetch. With nothing left to fetch, that is its own `b`. */
INLINE const float *take_upcoming(const Gemm *product, const float *b)
{
    for (int i = 0; product->upcoming && i < PREFETCHES; i++) {
        Prefetch *prefetch = &product->upcoming[i];
        if (prefetch->count > 0) {
            const float *from = prefetch->from;
            int64_t taken = lesser(prefetch->count, product->depth * FETCH_RATE);
            *prefetch = (Prefetch){from + taken, prefetch->count - taken};
            return from;
        }
    }
    return b;
}

/* The instruction is written out, as the rest of this file must run on processors that lack it. */
INLINE Vector add_products(bool pairs, Vector sums, float a, Vector b)
{
#ifdef __AVX512F__
    if (pairs) {
        __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(_mm512_set1_ps(a)), "v"(b));
        return sums;
    }
#endif
    (void)pairs;
    return sums + a * b;
}

INLINE void multiply_tile(bool pairs, int rows, int vectors, const Gemm *product, const float *a,
                          const float *b, float *c)
{
    const int64_t a_row = product->a_row;
    const int64_t a_depth = product->a_depth;
    const int64_t b_depth = product->b_depth;
    const int64_t c_row = product->c_row;
    Vector sums[TILE_ROWS][TILE_VECTORS];
    FOR_UNROLLED (int i = 0; i < rows; i++)
        FOR_UNROLLED (int j = 0; j < vectors; j++) {
            __builtin_prefetch(c + i * c_row + j * LANES, 1);
            sums[i][j] = (Vector){0};
        }
    const float *upcoming = take_upcoming(product, b);
#pragma GCC unroll 2
    for (int k = product->depth; k > 0; k--, a += a_depth, b += b_depth, upcoming += FETCH_RATE) {
        __builtin_prefetch(upcoming, 0, 2);
        Vector across[TILE_VECTORS];
        FOR_UNROLLED (int j = 0; j < vectors; j++)
            across[j] = vector_load(b + j * LANES);
        FOR_UNROLLED (int i = 0; i < rows; i++)
            FOR_UNROLLED (int j = 0; j < vectors; j++)
                sums[i][j] = add_products(pairs, sums[i][j], a[i * a_row], across[j]);
    }
    if (product->accumulate)
        FOR_UNROLLED (int i = 0; i < rows; i++)
            FOR_UNROLLED (int j = 0; j < vectors; j++)
                sums[i][j] += vector_load(c + i * c_row + j * LANES);
    FOR_UNROLLED (int i = 0; i < rows; i++)
        FOR_UNROLLED (int j = 0; j < vectors; j++)
            vector_store(c + i * c_row + j * LANES, sums[i][j]);
}

INLINE void multiply_rows(bool pairs, int rows, const Gemm *product, const float *a, float *c)
{
    const float *b = product->b;
    int left = product->columns;
    for (; left >= PANEL; left -= PANEL, b += product->b_panel, c += PANEL)
        multiply_tile(pairs, rows, TILE_VECTORS, product, a, b, c);
    FOR_UNROLLED (int vectors = 1; vectors < TILE_VECTORS; vectors++)
        if (left == vectors * LANES)
            multiply_tile(pairs, rows, vectors, product, a, b, c);
}

INLINE void multiply_all(bool pairs, const Gemm *product)
{
    const float *a = product->a;
    float *c = product->c;
    int left = product->rows;
    for (; left >= TILE_ROWS; left -= TILE_ROWS, a += product->a_tile, c += TILE_ROWS * product->c_row)
        multiply_rows(pairs, TILE_ROWS, product, a, c);
    FOR_UNROLLED (int rows = 1; rows < TILE_ROWS; rows++)
        if (left == rows)
            multiply_rows(pairs, rows, product, a, c);
}

void gemm(const Gemm *product)
{
    if (LANES == 16 && product->pairs)
        multiply_all(true, product);
    else
        multiply_all(false, product);
}

enum { QUAD = 4 };
typedef float Quad __attribute__((vector_size(QUAD * sizeof(float)), aligned(sizeof(float))));

INLINE void transpose_quads(const float *from, int64_t from_stride, float *to, int64_t to_stride)
{
    Quad mixed[QUAD];
    for (int pair = 0; pair < QUAD; pair += 2) {
        Quad upper = *(const Quad *)(from + pair * from_stride);
        Quad lower = *(const Quad *)(from + (pair + 1) * from_stride);
        mixed[pair / 2] = (Quad){upper[0], lower[0], upper[1], lower[1]};
        mixed[pair / 2 + 2] = (Quad){upper[2], lower[2], upper[3], lower[3]};
    }
    for (int pair = 0; pair < QUAD; pair += 2) {
        Quad left = mixed[pair];
        Quad right = mixed[pair + 1];
        *(Quad *)(to + pair * to_stride) = (Quad){left[0], left[1], right[0], right[1]};
        *(Quad *)(to + (pair + 1) * to_stride) = (Quad){left[2], left[3], right[2], right[3]};
    }
}

void transpose(const float *from, int64_t from_stride, int rows, int columns, float *to, int64_t to_stride)
{
    for (int row = 0; row < rows; row += QUAD) {
        int column = 0;
        for (; column + QUAD <= columns; column += QUAD)
            transpose_quads(from + row * from_stride + column, from_stride, to + column * to_stride + row,
                            to_stride);
        for (; column < columns; column++)
            for (int i = row; i < row + QUAD; i++)
                to[column * to_stride + i] = from[i * from_stride + column];
    }
}
