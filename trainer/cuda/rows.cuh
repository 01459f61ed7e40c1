/* Kernels in which a warp has a row to itself. Their operands' types are not compiled in: all threads take
 * the same branch for one, which costs nothing beside the memory's time. */
#ifndef TRAINER_CUDA_ROWS_CUH
#define TRAINER_CUDA_ROWS_CUH

#include "trainer/cuda/launch.cuh"

constexpr int RESIDENT_BLOCKS = 4; /* that a multiprocessor has registers for, at least */

/* Floating-point elements. `at` is a multiple of N. */
struct Elements {
    void *data;
    DType type;

    template <int N> DEVICE Floats<N> read(int64_t at) const
    {
        if (type == DTYPE_F32)
            return load<Pack<DTYPE_F32, N>>(data, at);
        return type == DTYPE_BF16 ? load<Pack<DTYPE_BF16, N>>(data, at) : load<Pack<DTYPE_F16, N>>(data, at);
    }

    template <int N> DEVICE void write(int64_t at, const Floats<N> &values) const
    {
        if (type == DTYPE_F32)
            store<Pack<DTYPE_F32, N>>(data, at, values);
        else if (type == DTYPE_BF16)
            store<Pack<DTYPE_BF16, N>>(data, at, values);
        else
            store<Pack<DTYPE_F16, N>>(data, at, values);
    }

    /* `read` in two halves, of which only the second waits for memory. */
    template <int N> DEVICE Pack<DTYPE_F32, N> fetch(int64_t at) const
    {
        using Full = Pack<DTYPE_F32, N>;
        return type == DTYPE_F32 ? ::fetch<Full>(data, at)
                                 : with_words_of<Full>(::fetch<Pack<DTYPE_BF16, N>>(data, at));
    }

    template <int N> DEVICE Floats<N> unpack(const Pack<DTYPE_F32, N> &fetched) const
    {
        if (type == DTYPE_F32)
            return ::unpack(fetched);
        return type == DTYPE_BF16 ? unpack_as<DTYPE_BF16>(fetched) : unpack_as<DTYPE_F16>(fetched);
    }

    /* As they would be read after being written. */
    template <int N> DEVICE Floats<N> rounded(const Floats<N> &values) const
    {
        if (type == DTYPE_F32)
            return values;
        return type == DTYPE_BF16 ? ::unpack(round_to<Pack<DTYPE_BF16, N>>(values))
                                  : ::unpack(round_to<Pack<DTYPE_F16, N>>(values));
    }

    DEVICE const void *address(int64_t at) const
    {
        return static_cast<const char *>(data) + at * (type == DTYPE_F32 ? 4 : 2);
    }

    DEVICE float get(int64_t at) const
    {
        return read<1>(at)[0];
    }

    DEVICE void set(int64_t at, float value) const
    {
        write<1>(at, {{value}});
    }
};

inline Elements elements_of(const Job *job, int index)
{
    return {job->call.operands[index].data, job->call.operands[index].type};
}

/* A lane's share of `count` columns, which it takes `width` at a time. */
#define FOR_OWN(column, count, width) \
    for (int64_t column = int64_t{lane()} * (width); (column) < (count); (column) += int64_t{LANES} * (width))

template <typename Operation>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    warps_kernel(const __grid_constant__ Operation operation, int64_t rows)
{
    int64_t row = thread_index() / LANES;
    if (row < rows)
        operation(row);
}

/* Has all lanes of a warp call operation(row), for each row. */
template <typename Operation> Status launch_warps(Backend *backend, int64_t rows, Operation operation)
{
    return launch(backend, warps_kernel<Operation>, threads_for(rows * LANES), operation, rows);
}

#endif
