/* cuDNN, cuBLAS, NVRTC and NCCL, found at run time so that a PyTorch installation's copies can serve. */
#ifndef TRAINER_CUDA_LIBRARIES_H
#define TRAINER_CUDA_LIBRARIES_H

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cudnn.h>
#include <nccl.h>
#include <nvrtc.h>
#include <stdbool.h>

#include "base/error.h"

/* clang-format off */
#define CUDNN_FUNCTIONS(F)                                                                          \
    F(cudnnGetVersion) F(cudnnGetErrorString) F(cudnnGetLastErrorString)                            \
    F(cudnnGetCudartVersion) F(cudnnCreate) F(cudnnDestroy) F(cudnnSetStream)                       \
    F(cudnnBackendCreateDescriptor) F(cudnnBackendDestroyDescriptor) F(cudnnBackendSetAttribute)    \
    F(cudnnBackendGetAttribute) F(cudnnBackendFinalize) F(cudnnBackendExecute)
#define CUBLAS_FUNCTIONS(F)                                                                         \
    F(cublasGetProperty) F(cublasGetStatusString) F(cublasCreate_v2) F(cublasDestroy_v2)            \
    F(cublasSetStream_v2) F(cublasSetWorkspace_v2) F(cublasSetMathMode) F(cublasGemmStridedBatchedEx)
#define CUBLASLT_FUNCTIONS(F)                                                                       \
    F(cublasLtCreate) F(cublasLtDestroy) F(cublasLtMatmul) F(cublasLtMatmulAlgoGetHeuristic)        \
    F(cublasLtMatmulDescCreate) F(cublasLtMatmulDescDestroy) F(cublasLtMatmulDescSetAttribute)      \
    F(cublasLtMatrixLayoutCreate) F(cublasLtMatrixLayoutDestroy) F(cublasLtMatmulPreferenceCreate)  \
    F(cublasLtMatmulPreferenceDestroy) F(cublasLtMatmulPreferenceSetAttribute)
#define NVRTC_FUNCTIONS(F)                                                                          \
    F(nvrtcCreateProgram) F(nvrtcDestroyProgram) F(nvrtcCompileProgram) F(nvrtcGetProgramLogSize)   \
    F(nvrtcGetProgramLog) F(nvrtcGetCUBINSize) F(nvrtcGetCUBIN)
#define DRIVER_FUNCTIONS(F) F(cuModuleLoadData) F(cuModuleUnload) F(cuModuleGetFunction) F(cuLaunchKernel)
#define NCCL_FUNCTIONS(F)                                                                           \
    F(ncclGetVersion) F(ncclGetErrorString) F(ncclGetLastError) F(ncclGetUniqueId)                  \
    F(ncclCommInitRank) F(ncclCommGetAsyncError) F(ncclCommDestroy) F(ncclCommAbort)                \
    F(ncclAllReduce) F(ncclAllGather) F(ncclBroadcast)

#define DECLARE_FUNCTION(name) __typeof__(name) *(name);
typedef struct {
    CUDNN_FUNCTIONS(DECLARE_FUNCTION)
    CUBLAS_FUNCTIONS(DECLARE_FUNCTION)
    CUBLASLT_FUNCTIONS(DECLARE_FUNCTION)
    NVRTC_FUNCTIONS(DECLARE_FUNCTION)
    DRIVER_FUNCTIONS(DECLARE_FUNCTION)
    NCCL_FUNCTIONS(DECLARE_FUNCTION)
    bool compiles; /* NVRTC is there, which it need not be */
} NvidiaFunctions;
/* clang-format on */

/* A library's functions are here once it has been loaded. */
extern NvidiaFunctions nvidia;

/* cuDNN and cuBLAS, with what they load in turn. Both functions may be called again. */
Status libraries_load_compute(void);
Status libraries_load_nccl(void);

#endif
