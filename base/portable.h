/* Marks functions that compile both as C for the host and as CUDA for a device. */
#ifndef BASE_PORTABLE_H
#define BASE_PORTABLE_H

#ifdef __CUDACC__
#define PORTABLE static __host__ __device__ __forceinline__
#else
#define PORTABLE static inline __attribute__((always_inline))
#endif

#endif
