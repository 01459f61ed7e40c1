/* Stands in for the product's header of this name, whose instructions only a card has. */
#ifndef TESTS_EMULATION_MMA_CUH
#define TESTS_EMULATION_MMA_CUH

#include "trainer/cuda/launch.cuh"

template <DType T> DEVICE void mma(Floats<4> &c, const uint32_t (&a)[4], const uint32_t (&b)[2])
{
    emulated_mma(T, c.values, a, b);
}

DEVICE uint32_t round_to_tf32(float value)
{
    return (float_bits(value) + (std::isfinite(value) ? 1U << (TF32_DROPPED_BITS - 1) : 0)) &
           ~0U << TF32_DROPPED_BITS;
}

#endif
