/* What all device code starts from. Kernels that are compiled at run time (compiler.h) can include this and
 * what builds on it, up to but not including launch.cuh. */
#ifndef TRAINER_CUDA_DEVICE_CUH
#define TRAINER_CUDA_DEVICE_CUH

#include <cuda_runtime.h>

#include "base/dtype.h"

#define DEVICE __device__ __forceinline__

/* Unrolled, or the arrays that `index` goes into could not stay in registers. */
#ifdef __CUDACC__
#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)
#else
#define EACH(index, count) for (int index = 0; index < (count); index++)
#endif

constexpr int LANES = 32;    /* of a warp */
constexpr int THREADS = 256; /* of the usual block */

/* These two are for blocks of one axis. */
DEVICE int lane()
{
    return static_cast<int>(threadIdx.x % LANES);
}

DEVICE int warp()
{
    return static_cast<int>(threadIdx.x / LANES);
}

template <int N> struct Floats {
    float values[N];

    DEVICE float &operator[](int i)
    {
        return values[i];
    }
    DEVICE float operator[](int i) const
    {
        return values[i];
    }
};

/* Divides numbers below 2^31 with a multiplication and a shift. */
struct Divisor {
    uint32_t value;
    uint32_t multiplier;
    uint32_t shift;

    static Divisor of(int64_t value)
    {
        uint32_t shift = 0;
        while (int64_t{1} << shift < value)
            shift++;
        return {static_cast<uint32_t>(value),
                static_cast<uint32_t>((((int64_t{1} << shift) - value) << 32) / value + 1), shift};
    }

    DEVICE uint32_t quotient(uint32_t number) const
    {
        return (static_cast<uint32_t>(uint64_t{number} * multiplier >> 32) + number) >> shift;
    }

    /* Leaves the quotient in `number`. */
    DEVICE int take_remainder(uint32_t &number) const
    {
        uint32_t whole = number;
        number = quotient(whole);
        return static_cast<int>(whole - number * value);
    }
};

/* Gives each run of so many lanes, a power of two, the total of theirs. All get the same bits. */
DEVICE float warp_total(float own, int lanes = LANES)
{
    for (int distance = lanes / 2; distance > 0; distance /= 2)
        own += __shfl_xor_sync(~0U, own, distance);
    return own;
}

DEVICE float warp_greatest(float own, int lanes = LANES)
{
    for (int distance = lanes / 2; distance > 0; distance /= 2)
        own = fmaxf(own, __shfl_xor_sync(~0U, own, distance));
    return own;
}

#endif
