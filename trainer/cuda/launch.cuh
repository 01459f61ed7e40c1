/* Launching kernels: choosing the instance for a type, and the shapes of launch that several share.
 *
 * Include this, or a header that does, before any header of C: it gives their functions C linkage. */
#ifndef TRAINER_CUDA_LAUNCH_CUH
#define TRAINER_CUDA_LAUNCH_CUH

#include <cuda_runtime.h>

#include <algorithm>

extern "C" {
#include "base/memory.h"
#include "trainer/cuda/kernels.h"
}

#include "trainer/cuda/pack.cuh"

/* A kernel must be allowed to have more than this, and all cards from Ampere on can give it twice as much. */
constexpr size_t USUAL_SHARED_BYTES = 48 << 10;

struct Grid {
    dim3 blocks;
    dim3 threads;
    size_t shared_bytes = 0; /* for shared_room */
};

/* A block of THREADS for each of `count` items. */
inline Grid blocks_for(int64_t count)
{
    return {dim3(static_cast<unsigned>(count)), dim3(THREADS)};
}

/* A thread for each of `count` items. */
inline Grid threads_for(int64_t count)
{
    return blocks_for(divide_up(count, THREADS));
}

/* About as many threads as the card runs at once. */
inline int64_t resident_threads(Backend *backend)
{
    return int64_t{gpu_of(backend)->multiprocessors} * 1024;
}

DEVICE int64_t thread_index()
{
    return static_cast<int64_t>(blockIdx.x) * THREADS + threadIdx.x;
}

template <typename... Parameters, typename... Arguments>
Status launch(Backend *backend, void (*kernel)(Parameters...), Grid grid, Arguments... arguments)
{
    if (grid.blocks.x == 0)
        return STATUS_OK;
    if (grid.shared_bytes > USUAL_SHARED_BYTES)
        TRY(gpu_check(cudaFuncSetAttribute(reinterpret_cast<const void *>(kernel),
                                           cudaFuncAttributeMaxDynamicSharedMemorySize,
                                           2 * USUAL_SHARED_BYTES),
                      "give a kernel its shared memory"));
    cudaLaunchConfig_t config = {};
    config.dynamicSmemBytes = grid.shared_bytes;
    config.gridDim = grid.blocks;
    config.blockDim = grid.threads;
    config.stream = gpu_stream(backend);
    return gpu_check(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

template <typename Element = void> Element *operand(const Job *job, int index)
{
    return static_cast<Element *>(job->call.operands[index].data);
}

/* Hands out a job's scratch piece by piece. Before the job has any, it only adds up the sizes. */
struct Scratch {
    void *start;
    size_t bytes = 0;

    template <typename Element> Element *take(int64_t count)
    {
        size_t offset = bytes;
        bytes += round_up(static_cast<size_t>(count) * sizeof(Element), TENSOR_ALIGNMENT);
        return start ? reinterpret_cast<Element *>(static_cast<char *>(start) + offset) : nullptr;
    }
};

/* Where the number of live rows is in device memory; NULL unless the call is on sparse tensors. */
inline const int32_t *live_count(const Call *call)
{
    const Tensor *live = call_live(call);
    return live && live->data ? static_cast<const int32_t *>(live->data) + tensor_count(live) - 1 : nullptr;
}

/* Calls `function` with an empty pack of full width for the type. */
template <typename Function> Status with_type(DType type, Function function)
{
    switch (type) {
    case DTYPE_F32:
        return function(Pack<DTYPE_F32>{});
    case DTYPE_BF16:
        return function(Pack<DTYPE_BF16>{});
    case DTYPE_F16:
        return function(Pack<DTYPE_F16>{});
    default:
        return FAIL(STATUS_FAILED, "the GPU has no kernel for %s here", dtype_name(type));
    }
}

/* The same, but of width 1 unless the channels make whole packs. */
template <typename Function> Status with_channels(DType type, int64_t channels, Function function)
{
    return with_type(type, [&](auto pack) {
        using P = decltype(pack);
        return channels % P::WIDTH == 0 ? function(pack) : function(Single<P>{});
    });
}

/* Hands a number to a generic function as a constant. */
template <int N> struct Constant {
    static constexpr int VALUE = N;
};

/* ---- Element by element: an Operation has a method at<P>(i), which handles one pack ---- */

template <typename P, typename Operation>
__global__ void __launch_bounds__(THREADS)
    each_kernel(const __grid_constant__ Operation operation, int64_t count)
{
    int64_t first = thread_index() * P::WIDTH;
    if (first + P::WIDTH <= count) {
        operation.template at<P>(first);
        return;
    }
    for (int64_t i = first; P::WIDTH > 1 && i < count; i++)
        operation.template at<Single<P>>(i);
}

template <typename P, typename Operation>
Status launch_each(Backend *backend, int64_t count, Operation operation)
{
    return launch(backend, each_kernel<P, Operation>, threads_for(divide_up(count, P::WIDTH)), operation,
                  count);
}

/* For an Operation that has no use for packs: at(i) handles item i alone. */
template <typename Operation> Status launch_singly(Backend *backend, int64_t count, Operation operation)
{
    return launch_each<Pack<DTYPE_F32, 1>>(backend, count, operation);
}

/* For an Operation whose items are single elements of this type. */
template <typename Operation>
Status launch_elements(Backend *backend, DType type, int64_t count, Operation operation)
{
    return with_type(
        type, [&](auto pack) { return launch_each<Single<decltype(pack)>>(backend, count, operation); });
}

/* Over so many rows like the tensor's, in packs that never straddle two. */
template <typename Operation>
Status launch_rows(Backend *backend, const Tensor *tensor, int64_t rows, Operation operation)
{
    return with_channels(tensor->type, tensor_channels(tensor), [&](auto pack) {
        return launch_each<decltype(pack)>(backend, rows * tensor_channels(tensor), operation);
    });
}

/* Over the elements of `tensor`, in packs of its type. */
template <typename Operation> Status launch_over(Backend *backend, const Tensor *tensor, Operation operation)
{
    return with_type(tensor->type, [&](auto pack) {
        return launch_each<decltype(pack)>(backend, tensor_count(tensor), operation);
    });
}

/* ---- Reductions. A Total is zero when empty, unless said otherwise, and merge(a, b) joins two. ---- */

DEVICE float merge(float a, float b)
{
    return a + b;
}

/* Gives every thread of a block of THREADS the merger of all their totals, taken in a fixed order. */
template <typename Total> DEVICE Total merge_block(Total own)
{
    constexpr unsigned GROUPS = 16;
    __shared__ Total totals[THREADS];
    __shared__ Total all;
    totals[threadIdx.x] = own;
    __syncthreads();
    if (threadIdx.x < GROUPS) {
        for (unsigned other = threadIdx.x + GROUPS; other < THREADS; other += GROUPS)
            own = merge(own, totals[other]);
        totals[threadIdx.x] = own;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        for (unsigned group = 1; group < GROUPS; group++)
            own = merge(own, totals[group]);
        all = own;
    }
    __syncthreads();
    return all;
}

#endif
