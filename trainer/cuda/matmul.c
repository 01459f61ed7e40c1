/* Matrix products, by cuBLAS and cuBLASLt. */
#include <limits.h>
#include <stdlib.h>

#include "base/memory.h"
#include "trainer/cuda/epilogues.h"
#include "trainer/cuda/kernels.h"

/* Without a workspace of ours, cuBLAS would allocate one inside each captured graph. These are the sizes
 * that its manual advises. */
static size_t workspace_bytes(const Gpu *gpu)
{
    enum { MANY_MULTIPROCESSORS = 100 };
    return (size_t)(gpu->architecture >= HOPPER && gpu->multiprocessors >= MANY_MULTIPROCESSORS ? 32 : 4)
           << 20;
}

typedef struct Planned {
    struct Planned *next;
    EpilogueProblem problem;
    EpiloguePlan plan;
    bool works;
} Planned;

struct Cublas {
    cublasHandle_t handle;
    void *workspace;
    EpilogueDevice lt;
    Planned *planned;
};

Status cublas_open(Gpu *gpu)
{
    Cublas *cublas = gpu->cublas = memory_new(1, sizeof *cublas);
    TRY(gpu_allocate(&gpu->backend, workspace_bytes(gpu), &cublas->workspace));
    cublas->lt =
        (EpilogueDevice){NULL, gpu->streams[STREAM_COMPUTE], cublas->workspace, workspace_bytes(gpu)};
    TRY(cublas_check(nvidia.cublasLtCreate(&cublas->lt.handle), "start"));
    TRY(cublas_check(nvidia.cublasCreate_v2(&cublas->handle), "start"));
    /* In this order: setting the stream forgets the workspace. The default mode has no TF32. */
    TRY(cublas_check(nvidia.cublasSetStream_v2(cublas->handle, gpu->streams[STREAM_COMPUTE]), "start"));
    TRY(cublas_check(nvidia.cublasSetWorkspace_v2(cublas->handle, cublas->workspace, workspace_bytes(gpu)),
                     "start"));
    return cublas_check(
        nvidia.cublasSetMathMode(cublas->handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "start");
}

void cublas_close(Gpu *gpu)
{
    Cublas *cublas = gpu->cublas;
    if (!cublas)
        return;
    while (cublas->planned) {
        Planned *planned = cublas->planned;
        cublas->planned = planned->next;
        epilogue_free(&planned->plan);
        free(planned);
    }
    if (cublas->lt.handle)
        nvidia.cublasLtDestroy(cublas->lt.handle);
    if (cublas->handle)
        nvidia.cublasDestroy_v2(cublas->handle);
    gpu_release(&gpu->backend, cublas->workspace);
    free(cublas);
}

/* cuBLAS reads matrices by columns, and so sees ours transposed: it is asked for y' = b' a'. */
Status gpu_multiply(Backend *backend, const Call *call, bool tf32)
{
    const MatmulParams *params = &call->params.matmul;
    const Tensor *a = &call->operands[MATMUL_A];
    const Tensor *b = &call->operands[MATMUL_B];
    const Tensor *y = &call->operands[MATMUL_Y];
    MatmulSizes sizes = matmul_sizes_of(call->operands);
    if (sizes.count > INT_MAX || sizes.m > INT_MAX || sizes.n > INT_MAX || sizes.k > INT_MAX)
        return FAIL(STATUS_BAD_INPUT, "a matrix is too large for cuBLAS; lower data.batch");
    int m = (int)sizes.m;
    int n = (int)sizes.n;
    int k = (int)sizes.k;
    const float alpha = 1;
    const float beta = params->accumulate ? 1 : 0;
    return cublas_check(nvidia.cublasGemmStridedBatchedEx(
                            gpu_of(backend)->cublas->handle, params->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N,
                            params->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N, n, m, k, &alpha, b->data,
                            cublas_type(b->type), params->transpose_b ? k : n, sizes.k * n, a->data,
                            cublas_type(a->type), params->transpose_a ? m : k, sizes.k * m, &beta, y->data,
                            cublas_type(y->type), n, sizes.m * n, (int)sizes.count, cublas_arithmetic(tf32),
                            CUBLAS_GEMM_DEFAULT),
                        "multiply matrices");
}

static Status multiply_and_finish(Backend *backend, const Call *call, bool tf32)
{
    TRY(gpu_multiply(backend, call, tf32));
    return gpu_finish_product(backend, &call->operands[MATMUL_Y], call->operands[MATMUL_BIAS].data,
                              call->params.matmul.activation);
}

Status gpu_product(Backend *backend, const Job *job)
{
    return multiply_and_finish(backend, &job->call, false);
}

Status gpu_product_tf32(Backend *backend, const Job *job)
{
    return multiply_and_finish(backend, &job->call, true);
}

/* ---- With an epilogue ---- */

/* Made at the first question, which comes before any step. NULL if cuBLASLt has no algorithm. */
static const EpiloguePlan *plan_for(const Gpu *gpu, const Call *call)
{
    Cublas *cublas = gpu->cublas;
    EpilogueProblem problem = epilogue_problem(call, gpu->backend.tf32);
    Planned *planned = cublas->planned;
    while (planned && memcmp(&planned->problem, &problem, sizeof problem) != 0)
        planned = planned->next;
    if (!planned) {
        planned = memory_new(1, sizeof *planned);
        *planned = (Planned){cublas->planned, .problem = problem};
        planned->works = epilogue_describe(&cublas->lt, &problem, &planned->plan) == STATUS_OK &&
                         epilogue_choose(&cublas->lt, &planned->plan) == STATUS_OK;
        cublas->planned = planned;
    }
    return planned->works ? &planned->plan : NULL;
}

bool gpu_epilogue_takes(const Gpu *gpu, const Call *call)
{
    EpilogueProblem problem = epilogue_problem(call, gpu->backend.tf32);
    return problem.epilogue != CUBLASLT_EPILOGUE_DEFAULT && problem.sizes.count == 1 &&
           !call->params.matmul.accumulate && plan_for(gpu, call);
}

/* The bias in y's type, for which the scratch is; absent if the call's own will do. */
static Tensor narrowed_bias(const Job *job)
{
    const Tensor *bias = &job->call.operands[MATMUL_BIAS];
    DType type = job->call.operands[MATMUL_Y].type;
    return tensor_present(bias) && bias->type != type ? (Tensor){job->scratch, type, bias->shape}
                                                      : (Tensor){0};
}

Status gpu_epilogue_prepare(Backend *backend, Job *job)
{
    (void)backend;
    Tensor bias = narrowed_bias(job);
    job->scratch_bytes = tensor_present(&bias) ? tensor_bytes(&bias) : 0;
    return STATUS_OK;
}

Status gpu_epilogue(Backend *backend, const Job *job)
{
    const Call *call = &job->call;
    const Gpu *gpu = gpu_of(backend);
    Tensor bias = narrowed_bias(job);
    if (tensor_present(&bias))
        TRY(gpu_copy(backend,
                     &(Job){.call.operands = {[COPY_X] = call->operands[MATMUL_BIAS], [COPY_Y] = bias}}));
    else
        bias = call->operands[MATMUL_BIAS];
    TRY(epilogue_run(&gpu->cublas->lt, plan_for(gpu, call), call, bias.data));
    Activation activation = call->params.matmul.activation;
    return gpu_finish_product(backend, &call->operands[MATMUL_Y], NULL,
                              activation == ACTIVATION_RELU ? ACTIVATION_NONE : activation);
}
