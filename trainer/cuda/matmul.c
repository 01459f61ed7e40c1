/* Matrix products, by cuBLAS. */
#include <limits.h>
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/cuda/kernels.h"
#include "trainer/cuda/libraries.h"

/* Without a workspace of ours, cuBLAS would allocate one inside each captured graph. */
enum { WORKSPACE_BYTES = 4 << 20 };

struct Cublas {
    cublasHandle_t handle;
    void *workspace;
};

static Status check(cublasStatus_t status, const char *action)
{
    if (status == CUBLAS_STATUS_SUCCESS)
        return STATUS_OK;
    return FAIL(STATUS_FAILED, "cuBLAS cannot %s: %s", action, nvidia.cublasGetStatusString(status));
}

Status cublas_open(Gpu *gpu)
{
    Cublas *cublas = gpu->cublas = memory_new(1, sizeof *cublas);
    TRY(gpu_allocate(&gpu->backend, WORKSPACE_BYTES, &cublas->workspace));
    TRY(check(nvidia.cublasCreate_v2(&cublas->handle), "start"));
    /* In this order: setting the stream forgets the workspace. The default mode has no TF32. */
    TRY(check(nvidia.cublasSetStream_v2(cublas->handle, gpu->streams[STREAM_COMPUTE]), "start"));
    TRY(check(nvidia.cublasSetWorkspace_v2(cublas->handle, cublas->workspace, WORKSPACE_BYTES), "start"));
    return check(nvidia.cublasSetMathMode(cublas->handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
                 "start");
}

void cublas_close(Gpu *gpu)
{
    Cublas *cublas = gpu->cublas;
    if (!cublas)
        return;
    if (cublas->handle)
        nvidia.cublasDestroy_v2(cublas->handle);
    gpu_release(&gpu->backend, cublas->workspace);
    free(cublas);
}

/* cuBLAS reads matrices by columns, and so sees ours transposed: it is asked for y' = b' a'. */
static Status multiply(Backend *backend, const Job *job, cublasComputeType_t arithmetic)
{
    static const cudaDataType types[] = {
        [DTYPE_F32] = CUDA_R_32F, [DTYPE_BF16] = CUDA_R_16BF, [DTYPE_F16] = CUDA_R_16F};
    const MatmulParams *params = &job->call.params.matmul;
    const Tensor *a = &job->call.operands[MATMUL_A];
    const Tensor *b = &job->call.operands[MATMUL_B];
    const Tensor *y = &job->call.operands[MATMUL_Y];
    MatmulSizes sizes = matmul_sizes_of(job->call.operands);
    if (sizes.count > INT_MAX || sizes.m > INT_MAX || sizes.n > INT_MAX || sizes.k > INT_MAX)
        return FAIL(STATUS_BAD_INPUT, "a matrix is too large for cuBLAS; lower data.batch");
    int m = (int)sizes.m;
    int n = (int)sizes.n;
    int k = (int)sizes.k;
    const float alpha = 1;
    const float beta = params->accumulate ? 1 : 0;
    return check(nvidia.cublasGemmStridedBatchedEx(
                     gpu_of(backend)->cublas->handle, params->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N,
                     params->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N, n, m, k, &alpha, b->data,
                     types[b->type], params->transpose_b ? k : n, sizes.k * n, a->data, types[a->type],
                     params->transpose_a ? m : k, sizes.k * m, &beta, y->data, types[y->type], n, sizes.m * n,
                     (int)sizes.count, arithmetic, CUBLAS_GEMM_DEFAULT),
                 "multiply matrices");
}

Status gpu_product(Backend *backend, const Job *job)
{
    return multiply(backend, job, CUBLAS_COMPUTE_32F);
}

bool gpu_product_tf32_takes(const Gpu *gpu, const Call *call)
{
    return gpu->backend.tf32 && call_precision(call) == DTYPE_F32;
}

Status gpu_product_tf32(Backend *backend, const Job *job)
{
    return multiply(backend, job, CUBLAS_COMPUTE_32F_FAST_TF32);
}

/* Both methods leave out the bias. */
Status gpu_matmul(Backend *backend, const Job *job)
{
    const Tensor *operands = job->call.operands;
    TRY(gpu_run_chosen(backend, job));
    return gpu_finish_output(backend, &operands[MATMUL_Y], &operands[MATMUL_BIAS], &(Tensor){0},
                             ACTIVATION_NONE);
}
