/* Packs: a few neighbouring elements that travel between memory and registers in one access. */
#ifndef TRAINER_CUDA_PACK_CUH
#define TRAINER_CUDA_PACK_CUH

#include "trainer/cuda/instructions.cuh"

#include "trainer/calls/activation.h"

constexpr int PACK_BYTES = 16;

constexpr int element_bytes(DType type)
{
    return type == DTYPE_F32 ? 4 : type == DTYPE_U8 ? 1 : 2;
}

/* The largest integer that so many bytes fill. */
template <int BYTES> struct WordOf {
    using Type = uint32_t;
};
template <> struct WordOf<2> {
    using Type = uint16_t;
};
template <> struct WordOf<1> {
    using Type = uint8_t;
};

/* It holds whole words, so that a pack on its way from memory takes no more registers than it must. */
template <DType T, int N = PACK_BYTES / element_bytes(T)>
struct alignas(N *element_bytes(T) < PACK_BYTES ? N * element_bytes(T) : PACK_BYTES) Pack {
    static constexpr DType TYPE = T;
    static constexpr int WIDTH = N;
    static constexpr int ELEMENT_BYTES = element_bytes(T);
    static constexpr int BYTES = N * ELEMENT_BYTES;
    using Word = typename WordOf<BYTES>::Type;

    Word words[BYTES / sizeof(Word)];

    DEVICE uint32_t bits(int i) const
    {
        return words[i * ELEMENT_BYTES / 4] >> (i * ELEMENT_BYTES % 4 * 8) &
               (~0U >> (32 - 8 * ELEMENT_BYTES));
    }
    /* The place must be zero. */
    DEVICE void set_bits(int i, uint32_t value)
    {
        words[i * ELEMENT_BYTES / 4] |= static_cast<Word>(value << (i * ELEMENT_BYTES % 4 * 8));
    }
};

template <typename P> using Values = Floats<P::WIDTH>;
template <typename P> using Single = Pack<P::TYPE, 1>;
template <typename P> using Wide = Pack<DTYPE_F32, P::WIDTH>;
template <typename P> using Bytes = Pack<DTYPE_U8, P::WIDTH>;

template <typename P> DEVICE Values<P> unpack(const P &pack)
{
    Values<P> values;
    EACH (i, P::WIDTH) {
        if constexpr (P::TYPE == DTYPE_F32)
            values[i] = __uint_as_float(pack.bits(i));
        else if constexpr (P::TYPE == DTYPE_BF16)
            values[i] =
                __uint_as_float(i % 2 ? pack.words[i / 2] & 0xffff0000U : uint32_t{pack.words[i / 2]} << 16);
        else
            values[i] = widen_half(static_cast<uint16_t>(pack.bits(i)));
    }
    return values;
}

/* As many of the words as the other has room for. */
template <typename To, typename From> DEVICE To with_words_of(const From &from)
{
    To to = {};
    EACH (i, ((To::BYTES < From::BYTES ? To::BYTES : From::BYTES) + 3) / 4)
        to.words[i] = static_cast<typename To::Word>(from.words[i]);
    return to;
}

/* Of a pack that was fetched before its type was looked at. */
template <DType T, typename P> DEVICE Values<P> unpack_as(const P &pack)
{
    return unpack(with_words_of<Pack<T, P::WIDTH>>(pack));
}

/* Here and below, `at` counts elements and is a multiple of the pack's width. */
template <typename P> DEVICE P fetch(const void *base, int64_t at)
{
    return *reinterpret_cast<const P *>(static_cast<const char *>(base) + at * P::ELEMENT_BYTES);
}

/* An absent operand reads as zeros. */
template <typename P> DEVICE P fetch_optional(const void *base, int64_t at)
{
    return base ? fetch<P>(base, at) : P{};
}

template <typename P> DEVICE void put(void *base, int64_t at, const P &pack)
{
    *reinterpret_cast<P *>(static_cast<char *>(base) + at * P::ELEMENT_BYTES) = pack;
}

template <typename P> DEVICE Values<P> load(const void *base, int64_t at)
{
    return unpack(fetch<P>(base, at));
}

template <typename P> DEVICE P round_to(const Values<P> &values)
{
    P pack;
    if constexpr (P::TYPE == DTYPE_F32) {
        EACH (i, P::WIDTH)
            pack.words[i] = __float_as_uint(values[i]);
    } else if constexpr (P::WIDTH == 1) {
        pack.words[0] = static_cast<uint16_t>(round_pair<P::TYPE>(values[0], 0));
    } else {
        EACH (i, P::WIDTH / 2)
            pack.words[i] = round_pair<P::TYPE>(values[2 * i], values[2 * i + 1]);
    }
    return pack;
}

template <typename P> DEVICE void store(void *base, int64_t at, const Values<P> &values)
{
    put(base, at, round_to<P>(values));
}

template <int N> DEVICE Floats<N> repeat(float value)
{
    Floats<N> values;
    EACH (i, N)
        values[i] = value;
    return values;
}

template <Activation A, int N, typename Function> DEVICE Floats<N> map_as(Function function)
{
    Floats<N> values;
    EACH (i, N)
        values[i] = function(A, i);
    return values;
}

/* The values function(activation, i). One branch serves the whole pack. */
template <int N, typename Function> DEVICE Floats<N> map_activation(Activation activation, Function function)
{
    switch (activation) {
    case ACTIVATION_RELU:
        return map_as<ACTIVATION_RELU, N>(function);
    case ACTIVATION_RELU6:
        return map_as<ACTIVATION_RELU6, N>(function);
    case ACTIVATION_SIGMOID:
        return map_as<ACTIVATION_SIGMOID, N>(function);
    case ACTIVATION_SILU:
        return map_as<ACTIVATION_SILU, N>(function);
    default:
        return map_as<ACTIVATION_NONE, N>(function);
    }
}

template <int N> DEVICE Floats<N> activate(Activation activation, const Floats<N> &x)
{
    return map_activation<N>(activation,
                             [&](Activation known, int i) { return activation_apply(known, x[i]); });
}

template <int N>
DEVICE Floats<N> slope_from_input(Activation activation, const Floats<N> &dy, const Floats<N> &x)
{
    return map_activation<N>(activation, [&](Activation known, int i) {
        return activation_backward_from_input(known, dy[i], x[i]);
    });
}

template <int N>
DEVICE Floats<N> slope_from_output(Activation activation, const Floats<N> &dy, const Floats<N> &y)
{
    return map_activation<N>(activation, [&](Activation known, int i) {
        return activation_backward_from_output(known, dy[i], y[i]);
    });
}

template <int N> DEVICE Floats<N> operator+(Floats<N> a, const Floats<N> &b)
{
    EACH (i, N)
        a[i] += b[i];
    return a;
}

template <int N> DEVICE Floats<N> operator*(Floats<N> a, const Floats<N> &b)
{
    EACH (i, N)
        a[i] *= b[i];
    return a;
}

#endif
