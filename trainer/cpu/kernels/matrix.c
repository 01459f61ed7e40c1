/* Converting the rows of matrices. */
#include "trainer/cpu/kernels/matrix.h"

static Span span_of_row(const Matrix *matrix, int64_t row)
{
    return (Span){row * matrix->stride, (int)matrix->columns};
}

const float *matrix_read(const Matrix *matrix, int64_t row, float *room)
{
    if (matrix->type == DTYPE_F32)
        return matrix_floats(matrix, row);
    span_widen(&(Tensor){.data = matrix->data, .type = matrix->type}, span_of_row(matrix, row), room);
    return room;
}

void matrix_copy_row(const Matrix *matrix, int64_t row, float padding, float *to)
{
    if (matrix->columns % LANES != 0)
        vector_store(to + matrix->columns / LANES * LANES, vector_of(padding));
    const float *values = matrix_read(matrix, row, to);
    if (values != to)
        memcpy(to, values, (size_t)matrix->columns * sizeof(float));
}

void matrix_write(const Matrix *matrix, int64_t row, const float *values)
{
    span_write(&(Tensor){.data = matrix->data, .type = matrix->type}, span_of_row(matrix, row), values);
}
