/* The arithmetic behind the emulated cuBLAS and cuBLASLt. Their matrices lie by columns. */
#ifndef TESTS_EMULATION_PRODUCTS_H
#define TESTS_EMULATION_PRODUCTS_H

#include <cublas_v2.h>

#include "trainer/calls/common.h"

typedef struct {
    Tensor elements; /* its shape is not used */
    int64_t row_step;
    int64_t column_step;
    uint32_t kept_bits;
} Matrix;

/* c = alpha a b + beta c + bias?, where the bias is a column, and then perhaps a ReLU. */
typedef struct {
    Matrix a, b, c;
    int m, n, k;
    float alpha, beta;
    Matrix bias;
    bool relu;
} Product;

/* `rows` and `columns` are those after the transpose. */
Matrix matrix_of(const void *data, cudaDataType type, cublasOperation_t operation, int rows, int columns,
                 int leading);

bool product_is_supported(cudaDataType a, cudaDataType b, cudaDataType c, cublasComputeType_t arithmetic);
void product_queue(cudaStream_t stream, Product product, cublasComputeType_t arithmetic);

#endif
