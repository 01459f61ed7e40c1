/* The instructions that C++ has no words for. The emulation has its own version of this file. */
#ifndef TRAINER_CUDA_INSTRUCTIONS_CUH
#define TRAINER_CUDA_INSTRUCTIONS_CUH

#include "trainer/cuda/device.cuh"

/* ---- Numbers ---- */

/* Two values, rounded to 16 bits, in one word. */
template <DType T> DEVICE uint32_t round_pair(float low, float high)
{
    uint32_t word = 0;
#if __CUDA_ARCH__ >= 800
    if constexpr (T == DTYPE_BF16)
        asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
    else
        asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
#else
    if constexpr (T == DTYPE_BF16)
        word = float_to_bf16(low) | uint32_t{float_to_bf16(high)} << 16;
    else
        asm("{ .reg .f16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, "
            "high}; }"
            : "=r"(word)
            : "f"(low), "f"(high));
#endif
    return word;
}

DEVICE float widen_half(uint16_t bits)
{
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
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

/* 2^x to two units in the last place, or 0 below 2^-126. */
DEVICE float power_of_two(float x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

/* ---- The tensor cores. All 32 lanes of a warp must come to each of these together. ---- */

#define MMA_SUMS "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
#define MMA(shape, type)                                                           \
    asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "   \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : MMA_SUMS                                                        \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

/* Adds to a 16 x 8 matrix c the product of a (16 rows) and b (8 columns), 8 words deep. A word holds two
 * 16-bit values, or one of fp32 that has been rounded to TF32. With g = lane / 4 and t = lane % 4, a lane
 * holds
 *
 *     a: word t of rows g and g + 8, then word t + 4 of those rows
 *     b: words t and t + 4 of column g
 *     c: columns 2t and 2t + 1 of row g, then of row g + 8
 *
 * Before Ampere only fp16 has an instruction, of half the depth. */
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

DEVICE uint32_t shared_address(const void *pointer)
{
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

#define LOAD_MATRICES(variant)                                                                 \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" variant ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])              \
                 : "r"(shared_address(row))                                                    \
                 : "memory")

/* Reads four 8 x 8 matrices of 16-bit values from shared memory. Lane 8i + r names row r of matrix i, and
 * words[i] gets word t of its row g, or of its column g. */
template <bool TRANSPOSED> DEVICE void load_matrices(uint32_t (&words)[4], const void *row)
{
    if constexpr (TRANSPOSED)
        LOAD_MATRICES(".trans");
    else
        LOAD_MATRICES("");
}

/* ---- Memory ---- */

/* What the launch has asked for as `shared_bytes`. */
template <typename Room> DEVICE Room &shared_room()
{
    extern __shared__ uint4 launch_room[];
    return *reinterpret_cast<Room *>(launch_room);
}

/* Starts to copy 16 bytes into shared memory, or zeros unless the source `exists`. A thread closes a group of
 * copies, and later waits until all but the latest so many groups have arrived. These need Ampere. */
DEVICE void copy_start(void *to, const void *from, bool exists)
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
                 "r"(exists ? 16 : 0)
                 : "memory");
#else
    __trap();
#endif
}

DEVICE void copies_close()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int PENDING> DEVICE void copies_await()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

/* base + count * bytes in one instruction, where the compiler would take three or four. */
DEVICE char *advance(const char *base, int count, int bytes)
{
    char *address;
    asm volatile("mad.wide.s32 %0, %1, %2, %3;" : "=l"(address) : "r"(bytes), "r"(count), "l"(base));
    __builtin_assume(__isGlobal(address));
    return address;
}

/* Has the L2 cache fetch that line. */
DEVICE void prefetch(const void *address)
{
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

#endif
