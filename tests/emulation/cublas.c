/* cuBLAS: matrix products, by columns, as its manual defines it. */
#include <cublas_v2.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tests/emulation/emulation.h"
#include "tests/emulation/threads.h"
#include "trainer/selftest/cases.h"

struct cublasContext {
    cudaStream_t stream;
    void *workspace;
};

typedef struct {
    Tensor elements; /* its shape is not used */
    int64_t row_step;
    int64_t column_step;
    uint32_t kept_bits;
} Matrix;

typedef struct {
    Matrix a, b, c;
    int m, n, k;
    float alpha, beta;
} Product;

static int64_t place(const Matrix *matrix, int row, int column)
{
    return row * matrix->row_step + column * matrix->column_step;
}

static float entry(const Matrix *matrix, int row, int column)
{
    float value = (float)element_get(&matrix->elements, place(matrix, row, column));
    return float_from_bits(float_bits(value) & matrix->kept_bits);
}

static bool multiply(void *arguments)
{
    const Product *product = arguments;
    for (int column = 0; column < product->n; column++) {
        for (int row = 0; row < product->m; row++) {
            float sum = 0;
            for (int i = 0; i < product->k; i++)
                sum += entry(&product->a, row, i) * entry(&product->b, i, column);
            float kept = product->beta != 0 ? product->beta * entry(&product->c, row, column) : 0;
            element_set(&product->c.elements, place(&product->c, row, column), product->alpha * sum + kept);
        }
    }
    return true;
}

/* `rows` and `columns` are those after the transpose. */
static Matrix matrix_of(const void *data, cudaDataType type, cublasOperation_t operation, int rows,
                        int columns, int leading)
{
    bool transposed = operation != CUBLAS_OP_N;
    DType narrow = type == CUDA_R_16BF ? DTYPE_BF16 : DTYPE_F16;
    Tensor elements = {.data = (void *)data, .type = type == CUDA_R_32F ? DTYPE_F32 : narrow};
    Matrix matrix = {elements, transposed ? leading : 1, transposed ? 1 : leading, ~0U};
    require(type != CUDA_R_16BF || has_bf16(), "cuBLAS has no bf16 on this card");
    require(leading >= (transposed ? columns : rows), "a leading dimension is too small");
    require(on_device(data, (size_t)(place(&matrix, rows - 1, columns - 1) + 1) * dtype_bytes(elements.type)),
            "a matrix is not within device memory");
    return matrix;
}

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
    bool tf32 = computeType == CUBLAS_COMPUTE_32F_FAST_TF32 && Atype == CUDA_R_32F;
    if (Atype != Btype || (Ctype != Atype && Ctype != CUDA_R_32F) ||
        (computeType != CUBLAS_COMPUTE_32F && !tf32) || algo != CUBLAS_GEMM_DEFAULT)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    require(batchCount == 1 || strideC >= (long long)ldc * n, "the results of a batch overlap");
    for (int i = 0; i < batchCount; i++) {
        Product product = {matrix_of(advanced(A, Atype, i * strideA), Atype, transa, m, k, lda),
                           matrix_of(advanced(B, Btype, i * strideB), Btype, transb, k, n, ldb),
                           matrix_of(advanced(C, Ctype, i * strideC), Ctype, CUBLAS_OP_N, m, n, ldc),
                           m,
                           n,
                           k,
                           *(const float *)alpha,
                           *(const float *)beta};
        if (tf32)
            product.a.kept_bits = product.b.kept_bits = ~0U << TF32_DROPPED_BITS;
        stream_queue(handle->stream, multiply, &product, sizeof product, tf32 ? 1 : 2);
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
