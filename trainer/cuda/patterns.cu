/* Making up operands for a trial, and measuring how far two results differ, without leaving the device. */
#include "trainer/cuda/launch.cuh"

#include "base/random.h"
#include "trainer/calls/elementary.h"

namespace
{

/* As on a surface in voxels: one tap in three has a neighbour, and it is stored not far away. */
constexpr int TAPS_PER_NEIGHBOUR = 3;
constexpr int NEIGHBOURHOOD = 1024;

struct Draw {
    void *y;
    int64_t count;
    Pattern pattern;
    uint64_t key;
};

struct DrawFloats : Draw {
    template <typename P> DEVICE void at(int64_t i) const
    {
        auto steps = static_cast<float>(pattern.limit);
        store<P>(y, i, {{rintf((2 * random_unit(random_at(key, i)) - 1) * steps) / steps}});
    }
};

template <typename Integer> struct DrawIntegers : Draw {
    template <typename P> DEVICE void at(int64_t i) const
    {
        auto draw = static_cast<int64_t>(random_at(key, i) >> 1);
        int64_t value = draw % pattern.limit;
        if (pattern.kind == PATTERN_ENDS)
            value = (i + 1) * pattern.limit / count;
        if (pattern.kind == PATTERN_NEIGHBOURS)
            value = draw / NEIGHBOURHOOD % TAPS_PER_NEIGHBOUR
                        ? -1
                        : (i * pattern.limit / count + draw % NEIGHBOURHOOD) % pattern.limit;
        static_cast<Integer *>(y)[i] = static_cast<Integer>(value);
    }
};

/* Two ways of rounding may give a NaN different bits. All of them are set only where nothing was written. */
template <typename P> DEVICE bool is_computed_nan(const P &element)
{
    return std::isnan(unpack(element)[0]) && element.bits(0) != ~0U >> (32 - 8 * P::ELEMENT_BYTES);
}

struct Compare {
    const void *actual;
    const void *expected;
    int64_t count;
    int64_t threads;
    bool exact;
    Deviation *deviation;

    /* The bits of floats that are not negative are ordered as the floats are. */
    template <typename P> DEVICE void at(int64_t thread) const
    {
        float largest = 0;
        float error = 0;
        for (int64_t i = thread; i < count; i += threads) {
            P ours = fetch<P>(actual, i);
            P theirs = fetch<P>(expected, i);
            float wanted = unpack(theirs)[0];
            float difference = fabsf(unpack(ours)[0] - wanted);
            if (float_is_finite(wanted))
                largest = fmaxf(largest, fabsf(wanted));
            if (ours.bits(0) != theirs.bits(0) &&
                (exact || !is_computed_nan(ours) || !is_computed_nan(theirs)))
                error = exact || !float_is_finite(difference) ? INFINITY : fmaxf(error, difference);
        }
        atomicMax(&deviation->largest, __float_as_uint(largest));
        atomicMax(&deviation->error, __float_as_uint(error));
    }
};

} // namespace

Status gpu_generate(Backend *backend, const Tensor *y, Pattern pattern, uint64_t key)
{
    Draw draw = {y->data, tensor_count(y), pattern, key};
    if (y->type == DTYPE_U8)
        return launch_singly(backend, draw.count, DrawIntegers<uint8_t>{draw});
    if (y->type == DTYPE_I32)
        return launch_singly(backend, draw.count, DrawIntegers<int32_t>{draw});
    if (y->type == DTYPE_I64)
        return launch_singly(backend, draw.count, DrawIntegers<int64_t>{draw});
    return launch_elements(backend, y->type, draw.count, DrawFloats{draw});
}

Status gpu_deviation(Backend *backend, const Tensor *actual, const void *expected, size_t bytes,
                     Deviation *deviation)
{
    bool exact = actual->type == DTYPE_U8 || actual->type == DTYPE_I32 || actual->type == DTYPE_I64;
    DType type = exact ? DTYPE_F32 : actual->type;
    auto count = static_cast<int64_t>(bytes / dtype_bytes(type));
    int64_t threads = std::min(count, resident_threads(backend));
    return launch_elements(backend, type, threads,
                           Compare{actual->data, expected, count, threads, exact, deviation});
}
