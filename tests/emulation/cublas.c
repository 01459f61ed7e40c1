/* cuBLAS: matrix products, by columns, as its manual defines it. */
#include <cublas_v2.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tests/emulation/emulation.h"
#include "tests/emulation/products.h"

struct cublasContext {
    cudaStream_t stream;
    void *workspace;
};

static const void *advanced(const void *data, cudaDataType type, long long elements)
{
    return (const char *)data + elements * (type == CUDA_R_32F ? 4 : 2);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                          cublasOperation_t transb, int m, int n, int k, const void *alpha,
                                          const void *A, cudaDataType Atype, int lda, long long strideA,
                                          const void *B, cudaDataType Btype, int ldb, long long strideB,
                                          const void *beta, void *C, cudaDataType Ctype, int ldc,
                                          long long strideC, int batchCount, cublasComputeType_t computeType,
                                          cublasGemmAlgo_t algo)
{
    require(handle->workspace, "cuBLAS would allocate a workspace of its own");
    if (!product_is_supported(Atype, Btype, Ctype, computeType) || algo != CUBLAS_GEMM_DEFAULT)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    require(batchCount == 1 || strideC >= (long long)ldc * n, "the results of a batch overlap");
    for (int i = 0; i < batchCount; i++) {
        Product product = {matrix_of(advanced(A, Atype, i * strideA), Atype, transa, m, k, lda),
                           matrix_of(advanced(B, Btype, i * strideB), Btype, transb, k, n, ldb),
                           matrix_of(advanced(C, Ctype, i * strideC), Ctype, CUBLAS_OP_N, m, n, ldc),
                           .m = m,
                           .n = n,
                           .k = k,
                           .alpha = *(const float *)alpha,
                           .beta = *(const float *)beta};
        product_queue(handle->stream, product, computeType);
    }
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle)
{
    *handle = memory_new(1, sizeof **handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle)
{
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t streamId)
{
    *handle = (struct cublasContext){.stream = streamId};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void *workspace, size_t workspaceSizeInBytes)
{
    require(on_device(workspace, workspaceSizeInBytes), "cuBLAS's workspace is not within device memory");
    handle->workspace = workspace;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode)
{
    (void)handle;
    require(mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, "cuBLAS could round its sums early");
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetProperty(libraryPropertyType type, int *value)
{
    *value = type == MAJOR_VERSION ? CUBLAS_VER_MAJOR : 0;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status)
{
    return status == CUBLAS_STATUS_SUCCESS ? "success" : "not supported";
}
