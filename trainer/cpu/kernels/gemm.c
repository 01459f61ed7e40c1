/* The matrix product, tile by tile in registers, and the transpose that lays weights out for it. */
#include "trainer/cpu/kernels/gemm.h"

#include "trainer/cpu/kernels/convert.h"
#include "trainer/cpu/parallel.h"

/* Cache lines fetched ahead, and how often: about what one core can draw from memory meanwhile. */
enum { FETCHED_LINES = 16, STEPS_BETWEEN_FETCHES = 32 };

/* A product of so few vectors takes two tiles' rows at a time, to have enough sums under way. */
enum { NARROW_VECTORS = TILE_VECTORS / 2, TALL_ROWS = 2 * TILE_ROWS };

typedef float Word __attribute__((may_alias, aligned(sizeof(uint16_t))));

typedef struct {
    Vector of[TALL_ROWS][TILE_VECTORS];
} Sums;

/* Where a tile begins. */
typedef struct {
    const Word *a;
    const float *b;
    int64_t row;
    int column;
} Corner;

/* The instruction is written out, as the compiler would copy the sums from register to register. */
INLINE Vector add_products(bool pairs, Vector sums, float a, Vector b)
{
#ifdef __AVX512BF16__
    if (pairs) {
        __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(_mm512_set1_ps(a)), "v"(b));
        return sums;
    }
#endif
    (void)pairs;
    return sums + a * b;
}

INLINE void sum_tile(bool pairs, int rows, int vectors, const Gemm *product, Corner at, Sums *sums)
{
    const int64_t a_row = product->a_row;
    const int64_t a_tile = product->a_tile;
    const int64_t a_depth = product->a_depth;
    const int64_t b_depth = product->b_depth;
    for (int left = product->depth; left > 0; left -= STEPS_BETWEEN_FETCHES) {
        int steps = (int)lesser(left, STEPS_BETWEEN_FETCHES);
        for (int i = 0, lines = FETCHED_LINES; product->upcoming && i < PREFETCHES; i++)
            lines = product->upcoming[i].runs > 0 ? prefetch_some(&product->upcoming[i], lines) : lines;
        do {
            Vector across[TILE_VECTORS];
            FOR_UNROLLED (int j = 0; j < vectors; j++)
                across[j] = vector_load(at.b + j * LANES);
            FOR_UNROLLED (int i = 0; i < rows; i++)
                FOR_UNROLLED (int j = 0; j < vectors; j++)
                    sums->of[i][j] =
                        add_products(pairs, sums->of[i][j],
                                     at.a[i / TILE_ROWS * a_tile + i % TILE_ROWS * a_row], across[j]);
            at.a += a_depth;
            at.b += b_depth;
        } while (--steps > 0);
    }
}

/* `last` is the number of columns in the last vector. */
INLINE void store_tile(int rows, int vectors, int last, const Gemm *product, Corner at, Sums *sums)
{
    const int64_t c_row = product->c_row;
    if (product->accumulate) {
        const float *c = product->c + at.row * c_row + at.column;
        FOR_UNROLLED (int i = 0; i < rows; i++, c += c_row)
            FOR_UNROLLED (int j = 0; j < vectors; j++)
                sums->of[i][j] += floats_load(c + j * LANES, j + 1 < vectors ? LANES : last);
    }
    if (product->bias)
        FOR_UNROLLED (int j = 0; j < vectors; j++) {
            Vector bias = floats_load(product->bias + at.column + j * LANES, j + 1 < vectors ? LANES : last);
            FOR_UNROLLED (int i = 0; i < rows; i++)
                sums->of[i][j] += bias;
        }
    if (!HAS_BF16 || !product->rounded) {
        float *c = product->c + at.row * c_row + at.column;
        FOR_UNROLLED (int i = 0; i < rows; i++, c += c_row)
            FOR_UNROLLED (int j = 0; j < vectors; j++)
                floats_store(c + j * LANES, j + 1 < vectors ? LANES : last, sums->of[i][j]);
        return;
    }
    const int64_t rounded_row = product->rounded_row;
    uint16_t *rounded = product->rounded + at.row * rounded_row + at.column;
    FOR_UNROLLED (int i = 0; i < rows; i++, rounded += rounded_row)
        FOR_UNROLLED (int j = 0; j < vectors; j += 2) {
            int count = j + 2 < vectors ? 2 * LANES : (vectors - j - 1) * LANES + last;
            pairs_store(rounded + j * LANES, count,
                        pairs_along(sums->of[i][j], sums->of[i][lesser(j + 1, vectors - 1)]));
        }
}

INLINE void multiply_tile(bool pairs, int rows, int vectors, const Gemm *product, Corner at)
{
    if (product->rounded) {
        const uint16_t *rounded = product->rounded + at.row * product->rounded_row + at.column;
        FOR_UNROLLED (int i = 0; i < rows; i++, rounded += product->rounded_row)
            FOR_UNROLLED (int j = 0; j < vectors; j += 2)
                __builtin_prefetch(rounded + j * LANES, 1);
    }
    if (!product->rounded || product->accumulate) {
        const float *c = product->c + at.row * product->c_row + at.column;
        FOR_UNROLLED (int i = 0; i < rows; i++, c += product->c_row)
            FOR_UNROLLED (int j = 0; j < vectors; j++)
                __builtin_prefetch(c + j * LANES, 1);
    }
    Sums sums;
    FOR_UNROLLED (int i = 0; i < rows; i++)
        FOR_UNROLLED (int j = 0; j < vectors; j++)
            sums.of[i][j] = (Vector){0};
    sum_tile(pairs, rows, vectors, product, at, &sums);
    store_tile(rows, vectors, (int)lesser(LANES, product->columns - at.column - (vectors - 1) * LANES),
               product, at, &sums);
}

/* Each shape of tile is a function of its own, which has the registers to itself. */
typedef void TileFunction(const Gemm *product, const Corner *at);

#define DEFINE_TILE(rows, vectors)                                                \
    static void tile_##rows##_by_##vectors(const Gemm *product, const Corner *at) \
    {                                                                             \
        if ((vectors) > ((rows) > TILE_ROWS ? NARROW_VECTORS : TILE_VECTORS))     \
            __builtin_unreachable();                                              \
        if (HAS_BF16 && product->pairs)                                           \
            multiply_tile(true, rows, vectors, product, *at);                     \
        else                                                                      \
            multiply_tile(false, rows, vectors, product, *at);                    \
    }
#define LIST_TILE(rows, vectors) [rows][(vectors)-1] = tile_##rows##_by_##vectors,
#define FOR_WIDTHS(TILE, rows) TILE(rows, 1) TILE(rows, 2) TILE(rows, 3) TILE(rows, 4)
/* clang-format off */
#define FOR_TILES(TILE)                                                                                  \
    FOR_WIDTHS(TILE, 1) FOR_WIDTHS(TILE, 2) FOR_WIDTHS(TILE, 3) FOR_WIDTHS(TILE, 4) FOR_WIDTHS(TILE, 5)  \
    FOR_WIDTHS(TILE, 6) TILE(12, 1) TILE(12, 2)
/* clang-format on */

FOR_TILES(DEFINE_TILE)

void gemm(const Gemm *product)
{
    static TileFunction *const tiles[TALL_ROWS + 1][4] = {FOR_TILES(LIST_TILE)};
    const bool narrow = product->columns <= NARROW_VECTORS * LANES;
    for (int row = 0, rows = 0; row < product->rows; row += rows) {
        int left = product->rows - row;
        rows = narrow && left >= TALL_ROWS ? TALL_ROWS : (int)lesser(left, TILE_ROWS);
        Corner at = {(const Word *)product->a + row / TILE_ROWS * product->a_tile, product->b, row, 0};
        for (; at.column < product->columns; at.column += PANEL, at.b += product->b_panel)
            tiles[rows][(lesser(product->columns - at.column, PANEL) - 1) / LANES](product, &at);
    }
}

void transpose(const float *from, int64_t from_stride, int rows, int columns, float *to, int64_t to_stride)
{
    for (int row = 0; row < rows; row += LANES)
        for (int column = 0; column < columns; column += LANES) {
            Vector square[LANES];
            FOR_UNROLLED (int i = 0; i < LANES; i++)
                square[i] = vector_load(from + (row + i) * from_stride + column);
            vector_transpose(square);
            FOR_UNROLLED (int i = 0; i < LANES; i++)
                vector_store(to + (column + i) * to_stride + row, square[i]);
        }
}
