/* Products that add their bias and take their ReLU before they are stored, by cuBLASLt. */
#ifndef TRAINER_CUDA_EPILOGUES_H
#define TRAINER_CUDA_EPILOGUES_H

#include "trainer/calls/calls.h"
#include "trainer/cuda/libraries.h"

/* A failure reads "cuBLAS cannot ACTION: REASON". */
Status cublas_check(cublasStatus_t status, const char *action);

static inline cudaDataType cublas_type(DType type)
{
    return type == DTYPE_F32 ? CUDA_R_32F : type == DTYPE_BF16 ? CUDA_R_16BF : CUDA_R_16F;
}

static inline cublasComputeType_t cublas_arithmetic(bool tf32)
{
    return tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

/* All that a plan depends on. It has no padding, so that two can be compared as bytes. */
typedef struct {
    MatmulSizes sizes;
    cublasOperation_t a_operation;
    cublasOperation_t b_operation;
    DType factor_type;
    DType y_type; /* which the bias must have too */
    cublasComputeType_t arithmetic;
    cublasLtEpilogue_t epilogue;
} EpilogueProblem;

/* Of a CALL_MATMUL that does not accumulate. The epilogue leaves out any activation but a ReLU. */
EpilogueProblem epilogue_problem(const Call *call, bool tf32);

typedef struct {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a;
    cublasLtMatrixLayout_t b;
    cublasLtMatrixLayout_t y;
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulAlgo_t algorithm;
} EpiloguePlan;

typedef struct {
    cublasLtHandle_t handle;
    cudaStream_t stream;
    void *workspace;
    size_t workspace_bytes;
} EpilogueDevice;

/* The first fills a zeroed plan, and the second gives that cuBLASLt's favourite among the algorithms that sum
 * in fp32. It must be freed after a failure too. */
Status epilogue_describe(const EpilogueDevice *device, const EpilogueProblem *problem, EpiloguePlan *plan);
Status epilogue_choose(const EpilogueDevice *device, EpiloguePlan *plan);
void epilogue_free(EpiloguePlan *plan);

/* `bias` stands in for the call's own. */
Status epilogue_run(const EpilogueDevice *device, const EpiloguePlan *plan, const Call *call,
                    const void *bias);

#endif
