/* The cuBLASLt API. It reads matrices by columns, and so is asked for y' = b' a', whose rows have the bias.
 */
#include "trainer/cuda/epilogues.h"

#include "base/memory.h"

Status cublas_check(cublasStatus_t status, const char *action)
{
    if (status == CUBLAS_STATUS_SUCCESS)
        return STATUS_OK;
    return FAIL(STATUS_FAILED, "cuBLAS cannot %s: %s", action, nvidia.cublasGetStatusString(status));
}

static Status check_planning(cublasStatus_t status)
{
    return cublas_check(status, "plan a product");
}

EpilogueProblem epilogue_problem(const Call *call, bool tf32)
{
    static const cublasLtEpilogue_t epilogues[2][2] = {{CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_RELU},
                                                       {CUBLASLT_EPILOGUE_BIAS, CUBLASLT_EPILOGUE_RELU_BIAS}};
    const MatmulParams *params = &call->params.matmul;
    const Tensor *operands = call->operands;
    return (EpilogueProblem){
        matmul_sizes_of(operands),
        params->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N,
        params->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N,
        operands[MATMUL_A].type,
        operands[MATMUL_Y].type,
        cublas_arithmetic(tf32 && operands[MATMUL_A].type == DTYPE_F32),
        epilogues[tensor_present(&operands[MATMUL_BIAS])][params->activation == ACTIVATION_RELU]};
}

/* `rows` and `columns` are ours, after the operation. */
static Status describe_matrix(DType type, int64_t rows, int64_t columns, cublasOperation_t operation,
                              cublasLtMatrixLayout_t *layout)
{
    int64_t inner = operation == CUBLAS_OP_N ? columns : rows;
    int64_t outer = operation == CUBLAS_OP_N ? rows : columns;
    return check_planning(nvidia.cublasLtMatrixLayoutCreate(layout, cublas_type(type), (uint64_t)inner,
                                                            (uint64_t)outer, inner));
}

#define SET(Kind, descriptor, name, value) \
    check_planning(nvidia.cublasLtMatmul##Kind##SetAttribute(descriptor, name, &(value), sizeof(value)))

Status epilogue_describe(const EpilogueDevice *device, const EpilogueProblem *problem, EpiloguePlan *plan)
{
    MatmulSizes sizes = problem->sizes;
    TRY(describe_matrix(problem->factor_type, sizes.m, sizes.k, problem->a_operation, &plan->a));
    TRY(describe_matrix(problem->factor_type, sizes.k, sizes.n, problem->b_operation, &plan->b));
    TRY(describe_matrix(problem->y_type, sizes.m, sizes.n, CUBLAS_OP_N, &plan->y));

    TRY(check_planning(nvidia.cublasLtMatmulDescCreate(&plan->operation, problem->arithmetic, CUDA_R_32F)));
    TRY(SET(Desc, plan->operation, CUBLASLT_MATMUL_DESC_TRANSA, problem->b_operation));
    TRY(SET(Desc, plan->operation, CUBLASLT_MATMUL_DESC_TRANSB, problem->a_operation));
    TRY(SET(Desc, plan->operation, CUBLASLT_MATMUL_DESC_EPILOGUE, problem->epilogue));
    /* Until it runs, only the alignment of the bias counts. */
    if (problem->epilogue & CUBLASLT_EPILOGUE_BIAS)
        TRY(SET(Desc, plan->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, device->workspace));

    const uint64_t room = device->workspace_bytes;
    const uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    TRY(check_planning(nvidia.cublasLtMatmulPreferenceCreate(&plan->preference)));
    TRY(SET(Preference, plan->preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, room));
    return SET(Preference, plan->preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, reductions);
}

Status epilogue_choose(const EpilogueDevice *device, EpiloguePlan *plan)
{
    cublasLtMatmulHeuristicResult_t best;
    int found = 0;
    TRY(check_planning(nvidia.cublasLtMatmulAlgoGetHeuristic(device->handle, plan->operation, plan->b,
                                                             plan->a, plan->y, plan->y, plan->preference, 1,
                                                             &best, &found)));
    TRY(check_planning(found ? best.state : CUBLAS_STATUS_NOT_SUPPORTED));
    plan->algorithm = best.algo;
    return STATUS_OK;
}

void epilogue_free(EpiloguePlan *plan)
{
    const cublasLtMatrixLayout_t layouts[] = {plan->a, plan->b, plan->y};
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i])
            nvidia.cublasLtMatrixLayoutDestroy(layouts[i]);
    if (plan->operation)
        nvidia.cublasLtMatmulDescDestroy(plan->operation);
    if (plan->preference)
        nvidia.cublasLtMatmulPreferenceDestroy(plan->preference);
}

Status epilogue_run(const EpilogueDevice *device, const EpiloguePlan *plan, const Call *call,
                    const void *bias)
{
    const float alpha = 1;
    const float beta = 0;
    void *y = call->operands[MATMUL_Y].data;
    if (bias)
        TRY(SET(Desc, plan->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias));
    return cublas_check(
        nvidia.cublasLtMatmul(device->handle, plan->operation, &alpha, call->operands[MATMUL_B].data, plan->b,
                              call->operands[MATMUL_A].data, plan->a, &beta, y, plan->y, y, plan->y,
                              &plan->algorithm, device->workspace, device->workspace_bytes, device->stream),
        "multiply matrices");
}
