/* Stands in for the product's header of this name, whose instructions only a card has. */
#ifndef TESTS_EMULATION_INSTRUCTIONS_CUH
#define TESTS_EMULATION_INSTRUCTIONS_CUH

#include "trainer/cuda/device.cuh"

template <DType T> DEVICE uint32_t round_pair(float low, float high)
{
    return T == DTYPE_BF16 ? float_to_bf16(low) | uint32_t{float_to_bf16(high)} << 16
                           : float_to_f16(low) | uint32_t{float_to_f16(high)} << 16;
}

DEVICE float widen_half(uint16_t bits)
{
    return float_from_f16(bits);
}

DEVICE uint32_t round_to_tf32(float value)
{
    return (float_bits(value) + (std::isfinite(value) ? 1U << (TF32_DROPPED_BITS - 1) : 0)) &
           ~0U << TF32_DROPPED_BITS;
}

DEVICE float power_of_two(float x)
{
    return exp2f(x);
}

template <DType T> DEVICE void mma(Floats<4> &c, const uint32_t (&a)[4], const uint32_t (&b)[2])
{
    emulated_mma(T, c.values, a, b);
}

template <bool TRANSPOSED> DEVICE void load_matrices(uint32_t (&words)[4], const void *row)
{
    emulated_load_matrices(words, row, TRANSPOSED);
}

template <typename Room> DEVICE Room &shared_room()
{
    return *static_cast<Room *>(emulated_shared_room(sizeof(Room)));
}

DEVICE void copy_start(void *to, const void *from, bool exists)
{
    emulated_copy_start(to, exists ? from : nullptr);
}

DEVICE void copies_close()
{
    emulated_copies_close();
}

template <int PENDING> DEVICE void copies_await()
{
    emulated_copies_await(PENDING);
}

DEVICE char *advance(const char *base, int count, int bytes)
{
    return const_cast<char *>(base) + int64_t{count} * bytes;
}

DEVICE void prefetch(const void *)
{
}

#endif
