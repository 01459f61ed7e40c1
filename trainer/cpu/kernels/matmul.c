/* The matrix product in blocks. */
#include "trainer/cpu/kernels/blocks.h"
#include "trainer/cpu/kernels/kernels.h"

static Matrices matrices_of(const Tensor *tensor, Orientation orientation)
{
    Matrix first = matrix_of_rows(tensor);
    first.rows = tensor->shape.dims[tensor->shape.rank - 2];
    return (Matrices){first, first.rows * first.columns, .orientation = orientation};
}

static void multiply(const Call *call, Scratch *scratch)
{
    const Tensor *operands = call->operands;
    MatmulParams params = call->params.matmul;
    blocks_multiply(&(Products){.sizes = matmul_sizes_of(operands),
                                .precision = operands[MATMUL_A].type,
                                .a = matrices_of(&operands[MATMUL_A], params.transpose_a),
                                .b = matrices_of(&operands[MATMUL_B], params.transpose_b),
                                .y = matrices_of(&operands[MATMUL_Y], AS_IT_IS),
                                .bias = operands[MATMUL_BIAS],
                                .accumulate = params.accumulate,
                                .activation = params.activation},
                    scratch);
}

bool blocked_matmul_takes(const Call *call)
{
    return blocks_suit(call_precision(call));
}

size_t measure_blocked_matmul(const Call *call)
{
    Scratch scratch = {0};
    multiply(call, &scratch);
    return scratch.used;
}

Status run_blocked_matmul(const Job *job)
{
    multiply(&job->call, &(Scratch){job->scratch, 0});
    return STATUS_OK;
}
