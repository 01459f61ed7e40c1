/* cuBLASLt: one product at a time, with a bias and a ReLU as its epilogue. As the real one may, it has no
 * algorithm for some problems: those whose result is a single row. */
#include <cublasLt.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tests/emulation/emulation.h"
#include "tests/emulation/products.h"

/* What marks an algorithm as one that the heuristic gave. */
enum { ALGORITHM = 0x4c74 };

typedef struct {
    cublasComputeType_t arithmetic;
    cublasOperation_t a_operation;
    cublasOperation_t b_operation;
    cublasLtEpilogue_t epilogue;
    const void *bias;
} Operation;

typedef struct {
    cudaDataType type;
    int rows;
    int columns;
    int leading;
} Layout;

typedef struct {
    uint64_t workspace_bytes;
    uint32_t reductions;
} Preference;

static void *copy_of(const void *contents, size_t bytes)
{
    return memcpy(memory_new(1, bytes), contents, bytes);
}

static cublasStatus_t release(void *memory)
{
    free(memory);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t set(void *field, size_t field_bytes, const void *value, size_t bytes)
{
    if (bytes != field_bytes)
        return CUBLAS_STATUS_INVALID_VALUE;
    memcpy(field, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

#define SET(field) set(&(field), sizeof(field), buf, sizeInBytes)

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle)
{
    *lightHandle = memory_new(1, 1);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle)
{
    return release(lightHandle);
}

/* ---- Descriptors ---- */

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc, cublasComputeType_t computeType,
                                        cudaDataType_t scaleType)
{
    require(scaleType == CUDA_R_32F, "only factors in fp32 are emulated");
    *matmulDesc =
        copy_of(&(Operation){computeType, .epilogue = CUBLASLT_EPILOGUE_DEFAULT}, sizeof(Operation));
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes)
{
    Operation *operation = (void *)matmulDesc;
    switch (attr) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
        return SET(operation->a_operation);
    case CUBLASLT_MATMUL_DESC_TRANSB:
        return SET(operation->b_operation);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
        return SET(operation->epilogue);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
        return SET(operation->bias);
    default:
        return CUBLAS_STATUS_NOT_SUPPORTED;
    }
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc)
{
    return release(matmulDesc);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type, uint64_t rows,
                                          uint64_t cols, int64_t ld)
{
    *matLayout = copy_of(&(Layout){type, (int)rows, (int)cols, (int)ld}, sizeof(Layout));
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout)
{
    return release(matLayout);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref)
{
    *pref = copy_of(&(Preference){0, CUBLASLT_REDUCTION_SCHEME_MASK}, sizeof(Preference));
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes)
{
    Preference *preference = (void *)pref;
    if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
        return SET(preference->workspace_bytes);
    return attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK ? SET(preference->reductions)
                                                              : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref)
{
    return release(pref);
}

/* ---- Products ---- */

/* With the sizes that it has after the operation. */
static Layout layout_of(cublasLtMatrixLayout_t description, cublasOperation_t operation)
{
    Layout layout = *(const Layout *)(void *)description;
    return operation == CUBLAS_OP_N ? layout
                                    : (Layout){layout.type, layout.columns, layout.rows, layout.leading};
}

static Matrix matrix_in(const void *data, Layout layout, cublasOperation_t operation)
{
    require((uintptr_t)data % TENSOR_ALIGNMENT == 0, "a matrix is less aligned than the heuristic was told");
    return matrix_of(data, layout.type, operation, layout.rows, layout.columns, layout.leading);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t lightHandle,
                                              cublasLtMatmulDesc_t operationDesc,
                                              cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
                                              cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
                                              cublasLtMatmulPreference_t preference, int requestedAlgoCount,
                                              cublasLtMatmulHeuristicResult_t heuristicResultsArray[],
                                              int *returnAlgoCount)
{
    const Operation *operation = (void *)operationDesc;
    const Preference *wishes = (void *)preference;
    Layout a = layout_of(Adesc, operation->a_operation);
    Layout b = layout_of(Bdesc, operation->b_operation);
    Layout d = layout_of(Ddesc, CUBLAS_OP_N);
    require(lightHandle && requestedAlgoCount > 0 && Cdesc == Ddesc && !capturing(),
            "the heuristic is misused");
    require((wishes->reductions & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0,
            "cuBLASLt could round its sums early");
    require(a.rows == d.rows && b.columns == d.columns && a.columns == b.rows,
            "the matrices do not fit together");
    *returnAlgoCount = d.rows > 1 && product_is_supported(a.type, b.type, d.type, operation->arithmetic);
    heuristicResultsArray[0] =
        (cublasLtMatmulHeuristicResult_t){.algo.data = {ALGORITHM, wishes->workspace_bytes}};
    return *returnAlgoCount ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *A, cublasLtMatrixLayout_t Adesc, const void *B,
                              cublasLtMatrixLayout_t Bdesc, const void *beta, const void *C,
                              cublasLtMatrixLayout_t Cdesc, void *D, cublasLtMatrixLayout_t Ddesc,
                              const cublasLtMatmulAlgo_t *algo, void *workspace, size_t workspaceSizeInBytes,
                              cudaStream_t stream)
{
    const Operation *operation = (void *)computeDesc;
    require(lightHandle && C == D && Cdesc == Ddesc, "only products in place are emulated");
    require(algo->data[0] == ALGORITHM && algo->data[1] <= workspaceSizeInBytes &&
                on_device(workspace, workspaceSizeInBytes),
            "an algorithm lacks its workspace");
    Layout a = layout_of(Adesc, operation->a_operation);
    Layout d = layout_of(Ddesc, CUBLAS_OP_N);
    Product product = {matrix_in(A, a, operation->a_operation),
                       matrix_in(B, layout_of(Bdesc, operation->b_operation), operation->b_operation),
                       matrix_in(D, d, CUBLAS_OP_N),
                       .m = d.rows,
                       .n = d.columns,
                       .k = a.columns,
                       .alpha = *(const float *)alpha,
                       .beta = *(const float *)beta,
                       .relu = operation->epilogue & CUBLASLT_EPILOGUE_RELU};
    if (operation->epilogue & CUBLASLT_EPILOGUE_BIAS)
        product.bias = matrix_in(operation->bias, (Layout){d.type, d.rows, 1, d.rows}, CUBLAS_OP_N);
    product.relu |= fault("epilogue");
    product_queue(stream, product, operation->arithmetic);
    return CUBLAS_STATUS_SUCCESS;
}
