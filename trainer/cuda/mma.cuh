/* The tensor cores' instructions. All 32 lanes of a warp must come to each together.
 *
 * mma<T> adds to a 16 x 8 matrix c the product of a (16 rows) and b (8 columns), 8 words deep. A word holds
 * two 16-bit values, or one of fp32 that has been rounded to TF32. With g = lane / 4 and t = lane % 4, a lane
 * holds
 *
 *     a: word t of rows g and g + 8, then word t + 4 of those rows
 *     b: words t and t + 4 of column g
 *     c: columns 2t and 2t + 1 of row g, then of row g + 8
 *
 * Before Ampere only fp16 has an instruction, of half the depth. */
#ifndef TRAINER_CUDA_MMA_CUH
#define TRAINER_CUDA_MMA_CUH

#include "trainer/cuda/launch.cuh"

#define MMA_SUMS "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
#define MMA(shape, type)                                                           \
    asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "   \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : MMA_SUMS                                                        \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

template <DType T> DEVICE void mma(Floats<4> &c, const uint32_t (&a)[4], const uint32_t (&b)[2])
{
#if __CUDA_ARCH__ >= 800
    if constexpr (T == DTYPE_F32)
        MMA("m16n8k8", "tf32");
    else if constexpr (T == DTYPE_BF16)
        MMA("m16n8k16", "bf16");
    else
        MMA("m16n8k16", "f16");
#else
    if constexpr (T != DTYPE_F16)
        __trap();
    EACH (half, 2)
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                     "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                     : MMA_SUMS
                     : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b[half]));
#endif
}

/* To nearest. The cores themselves would cut the bits off, which draws every product towards zero. */
DEVICE uint32_t round_to_tf32(float value)
{
    uint32_t word = 0;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(value));
#endif
    return word;
}

#endif
