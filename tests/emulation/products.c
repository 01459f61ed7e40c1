/* Matrix products in plain loops. */
#include "tests/emulation/products.h"

#include <stdlib.h>

#include "tests/emulation/emulation.h"
#include "tests/emulation/threads.h"
#include "trainer/selftest/cases.h"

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
    size_t depth = (size_t)product->k;
    float *rows = memory_new((size_t)product->m * depth, sizeof *rows);
    float *down = memory_new(depth, sizeof *down);
    for (int row = 0; row < product->m; row++)
        for (int i = 0; i < product->k; i++)
            rows[row * depth + i] = entry(&product->a, row, i);
    for (int column = 0; column < product->n; column++) {
        for (int i = 0; i < product->k; i++)
            down[i] = entry(&product->b, i, column);
        for (int row = 0; row < product->m; row++) {
            float sum = 0;
            for (size_t i = 0; i < depth; i++)
                sum += rows[row * depth + i] * down[i];
            float kept = product->beta != 0 ? product->beta * entry(&product->c, row, column) : 0;
            float bias = product->bias.elements.data ? entry(&product->bias, row, 0) : 0;
            float value = product->alpha * sum + kept + bias;
            element_set(&product->c.elements, place(&product->c, row, column),
                        product->relu && value < 0 ? 0 : value);
        }
    }
    free(down);
    free(rows);
    return true;
}

Matrix matrix_of(const void *data, cudaDataType type, cublasOperation_t operation, int rows, int columns,
                 int leading)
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

bool product_is_supported(cudaDataType a, cudaDataType b, cudaDataType c, cublasComputeType_t arithmetic)
{
    return a == b && (c == a || c == CUDA_R_32F) &&
           (arithmetic == CUBLAS_COMPUTE_32F ||
            (arithmetic == CUBLAS_COMPUTE_32F_FAST_TF32 && a == CUDA_R_32F));
}

void product_queue(cudaStream_t stream, Product product, cublasComputeType_t arithmetic)
{
    bool tf32 = arithmetic == CUBLAS_COMPUTE_32F_FAST_TF32;
    if (tf32)
        product.a.kept_bits = product.b.kept_bits = ~0U << TF32_DROPPED_BITS;
    stream_queue(stream, multiply, &product, sizeof product, tf32 ? 1 : 2);
}
