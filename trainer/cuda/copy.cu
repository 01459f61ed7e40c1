/* Filling, copying and converting. */
#include "trainer/cuda/launch.cuh"

#include "trainer/calls/elementary.h"

namespace
{

struct Fill {
    void *y;
    float value;

    template <typename P> DEVICE void at(int64_t i) const
    {
        store<P>(y, i, repeat<P::WIDTH>(value));
    }
};

struct Copy {
    const void *x;
    const float *when;
    void *y;

    DEVICE bool wanted() const
    {
        return !when || *when != 0;
    }

    template <typename P> DEVICE void at(int64_t i) const
    {
        if (wanted())
            put(y, i, fetch<P>(x, i));
    }
};

struct Narrow : Copy {
    template <typename P> DEVICE void at(int64_t i) const
    {
        if (wanted())
            store<P>(y, i, load<Wide<P>>(x, i));
    }
};

struct Widen : Copy {
    bool accumulate;

    template <typename P> DEVICE void at(int64_t i) const
    {
        if (wanted())
            store<Wide<P>>(y, i, accumulate ? load<P>(x, i) + load<Wide<P>>(y, i) : load<P>(x, i));
    }
};

struct CopyFinite {
    const void *x;
    void *y;
    float *flag;

    template <typename P> DEVICE void at(int64_t i) const
    {
        P pack = fetch<P>(x, i);
        put(y, i, pack);
        Values<P> values = unpack(pack);
        EACH (j, P::WIDTH)
            if (!float_is_finite(values[j]))
                *flag = 1; /* threads that race here all write the same */
    }
};

} // namespace

Status gpu_fill(Backend *backend, const Job *job)
{
    return launch_over(backend, &job->call.operands[FILL_Y],
                       Fill{operand(job, FILL_Y), job->call.params.value});
}

Status gpu_copy(Backend *backend, const Job *job)
{
    const Tensor *x = &job->call.operands[COPY_X];
    const Tensor *y = &job->call.operands[COPY_Y];
    Copy copy = {x->data, operand<float>(job, COPY_WHEN), y->data};
    if (x->type == y->type)
        return launch_each<Pack<DTYPE_U8>>(backend, static_cast<int64_t>(tensor_bytes(x)), copy);
    return y->type == DTYPE_F32 ? launch_over(backend, x, Widen{copy, false})
                                : launch_over(backend, y, Narrow{copy});
}

Status gpu_widen(Backend *backend, const void *x, DType type, const Tensor *y, bool accumulate)
{
    Tensor narrow = {nullptr, type, y->shape};
    return launch_over(backend, &narrow, Widen{{x, nullptr, y->data}, accumulate});
}

Status gpu_copy_finite(Backend *backend, const Job *job)
{
    const Tensor *x = &job->call.operands[COPY_FINITE_X];
    float *flag = operand<float>(job, COPY_FINITE_FLAG);
    TRY(launch_each<Pack<DTYPE_F32>>(backend, 1, Fill{flag, 0}));
    return launch_each<Pack<DTYPE_F32>>(backend, tensor_count(x),
                                        CopyFinite{x->data, operand(job, COPY_FINITE_Y), flag});
}
