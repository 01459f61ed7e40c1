/* Stands in for the toolkit's header when kernels are compiled as C++ for the host. */
#ifndef TESTS_EMULATION_CUDA_RUNTIME_H
#define TESTS_EMULATION_CUDA_RUNTIME_H

#include <cuda_runtime_api.h>

#include <cmath>
#include <cstring>
#include <utility>

extern "C" {
#include "base/dtype.h"
#include "tests/emulation/threads.h"
}

/* One block runs at a time, so its shared memory can be static. */
#undef __shared__
#undef __launch_bounds__
#undef __grid_constant__
#define __shared__ static
#define __launch_bounds__(...)
#define __grid_constant__

#define __syncthreads emulated_barrier
#define __threadfence() /* one thread runs at a time */
#define __syncwarp emulated_warp_barrier
#define __shfl_xor_sync emulated_exchange
#define __uint_as_float float_from_bits
#define __float_as_uint float_bits

static const uint3 &threadIdx = emulated_thread.thread;
static const uint3 &blockIdx = emulated_thread.block;
static const uint3 &blockDim = emulated_thread.block_size;
static const uint3 &gridDim = emulated_thread.grid_size;

/* Threads take turns only at barriers. There is none for floats, whose order of addition would show. */
inline int atomicAdd(int *address, int value)
{
    int old = *address;
    *address += value;
    return old;
}

inline void atomicMax(unsigned *address, unsigned value)
{
    *address = value > *address ? value : *address;
}

template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               Arguments... arguments)
{
    auto call = [=] { kernel(arguments...); };
    using Closure = decltype(call);
    auto body = [](const void *closure) { (*static_cast<const Closure *>(closure))(); };
    return emulated_launch(config, body, &call, sizeof call);
}

template <typename... Parameters, size_t... INDICES>
cudaError_t emulated_launch_listed(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                                   void **arguments, std::index_sequence<INDICES...>)
{
    return cudaLaunchKernelEx(config, kernel, *static_cast<Parameters *>(arguments[INDICES])...);
}

/* As the driver takes its arguments: by their addresses. */
template <typename... Parameters>
cudaError_t emulated_launch_listed(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                                   void **arguments)
{
    return emulated_launch_listed(config, kernel, arguments, std::index_sequence_for<Parameters...>{});
}

#endif
