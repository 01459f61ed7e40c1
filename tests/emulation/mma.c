/* The tensor cores' product and the loading of its factors, with the lanes' parts laid out as CUTLASS has
 * them for m16n8k16 in 16 bits and m16n8k8 in TF32. Each lane leaves its operands' addresses, and the last to
 * come does the work of all. */
#include "tests/emulation/emulation.h"
#include "tests/emulation/threads.h"

enum { ROWS = 16, COLUMNS = 8, MOST_DEPTH = 16, QUAD = 4 };

typedef struct {
    float *c;
    const uint32_t *a;
    const uint32_t *b;
} Fragments;

/* Puts the values of word number `word` in their places in a row of a, or a column of b. */
static void spread(DType type, uint32_t bits, int word, float depths[MOST_DEPTH])
{
    float (*widen)(uint16_t) = type == DTYPE_BF16 ? float_from_bf16 : float_from_f16;
    if (type == DTYPE_F32) {
        depths[word] = float_from_bits(bits & ~0U << TF32_DROPPED_BITS);
        return;
    }
    depths[2 * word] = widen((uint16_t)bits);
    depths[2 * word + 1] = widen((uint16_t)(bits >> 16));
}

static void multiply(DType type, const Fragments lanes[WARP_THREADS])
{
    float a[ROWS][MOST_DEPTH] = {0};
    float b[COLUMNS][MOST_DEPTH] = {0};
    for (int lane = 0; lane < WARP_THREADS; lane++) {
        for (int i = 0; i < 4; i++)
            spread(type, lanes[lane].a[i], lane % QUAD + i / 2 * QUAD, a[lane / QUAD + i % 2 * COLUMNS]);
        for (int i = 0; i < 2; i++)
            spread(type, lanes[lane].b[i], lane % QUAD + i * QUAD, b[lane / QUAD]);
    }
    int depth = fault("mma") ? 1 : MOST_DEPTH;
    for (int lane = 0; lane < WARP_THREADS; lane++)
        for (int i = 0; i < 4; i++)
            for (int k = 0; k < depth; k++)
                lanes[lane].c[i] += a[lane / QUAD + i / 2 * COLUMNS][k] * b[lane % QUAD * 2 + i % 2][k];
}

/* NOLINTNEXTLINE(readability-non-const-parameter): another lane may be the one that writes to it */
void emulated_mma(DType type, float *c, const uint32_t *a, const uint32_t *b)
{
    static Fragments warps[MAX_THREADS / WARP_THREADS][WARP_THREADS];
    static int arrived[MAX_THREADS / WARP_THREADS];
    unsigned warp = emulated_thread_number() / WARP_THREADS;
    warps[warp][emulated_thread_number() % WARP_THREADS] = (Fragments){c, a, b};
    if (++arrived[warp] == WARP_THREADS) {
        require(type == DTYPE_F16 || has_bf16(), "this card's tensor cores have only fp16");
        multiply(type, warps[warp]);
        arrived[warp] = 0;
    }
    emulated_warp_barrier();
}

/* NOLINTNEXTLINE(readability-non-const-parameter): as above */
void emulated_load_matrices(uint32_t *words, const void *row, bool transposed)
{
    typedef struct {
        uint32_t *words;
        const uint16_t *row;
    } Request;
    static Request warps[MAX_THREADS / WARP_THREADS][WARP_THREADS];
    static int arrived[MAX_THREADS / WARP_THREADS];
    unsigned warp = emulated_thread_number() / WARP_THREADS;
    require((uintptr_t)row % (COLUMNS * sizeof(uint16_t)) == 0, "a row of a matrix is misaligned");
    warps[warp][emulated_thread_number() % WARP_THREADS] = (Request){words, row};
    if (++arrived[warp] == WARP_THREADS) {
        for (int lane = 0; lane < WARP_THREADS; lane++)
            for (size_t i = 0; i < 4; i++) {
                const Request *rows = warps[warp] + i * COLUMNS;
                int g = lane / QUAD;
                int t = lane % QUAD * 2;
                warps[warp][lane].words[i] = transposed ? rows[t].row[g] | (uint32_t)rows[t + 1].row[g] << 16
                                                        : rows[g].row[t] | (uint32_t)rows[g].row[t + 1] << 16;
            }
        arrived[warp] = 0;
    }
    emulated_warp_barrier();
}
