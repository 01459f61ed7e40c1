/* Matrices that lie within tensors, and their rows as fp32. */
#ifndef TRAINER_CPU_KERNELS_MATRIX_H
#define TRAINER_CPU_KERNELS_MATRIX_H

#include "trainer/cpu/kernels/span.h"

typedef struct {
    void *data;
    DType type;
    int64_t rows;
    int64_t columns;
    int64_t stride; /* from one row to the next, in elements */
} Matrix;

static inline Matrix matrix_of_rows(const Tensor *tensor)
{
    return (Matrix){tensor->data, tensor->type, tensor_rows(tensor), tensor_channels(tensor),
                    tensor_channels(tensor)};
}

INLINE void *matrix_at(const Matrix *matrix, int64_t row, int64_t column)
{
    return (char *)matrix->data + (size_t)(row * matrix->stride + column) * dtype_bytes(matrix->type);
}

static inline Matrix matrix_part(Matrix matrix, Part rows, Part columns)
{
    return (Matrix){matrix_at(&matrix, rows.first, columns.first), matrix.type, rows.count, columns.count,
                    matrix.stride};
}

static inline Matrix matrix_rows(Matrix matrix, Part rows)
{
    return matrix_part(matrix, rows, (Part){0, (int)matrix.columns});
}

/* The least number of elements that makes whole vectors. */
INLINE int64_t whole_vectors(int64_t count)
{
    return divide_up(count, LANES) * LANES;
}

/* An fp32 matrix whose rows have room for whole vectors. */
static inline Matrix matrix_in(float *room, int64_t rows, int64_t columns)
{
    return (Matrix){room, DTYPE_F32, rows, columns, padded_stride(columns)};
}

static inline int64_t matrix_room(int64_t rows, int64_t columns)
{
    return rows * padded_stride(columns);
}

/* Of an fp32 matrix. */
INLINE float *matrix_floats(const Matrix *matrix, int64_t row)
{
    return (float *)matrix->data + row * matrix->stride;
}

/* Some elements of a row, with zeros after them. Those of a later row are fetched meanwhile. */
INLINE Vector matrix_load(const Matrix *matrix, int64_t row, int64_t column, int count)
{
    enum { ROWS_AHEAD = 16 };
    __builtin_prefetch(matrix_at(matrix, row + ROWS_AHEAD, column), 0, 2);
    return vector_read(matrix->type, matrix->data, row * matrix->stride + column, count);
}

INLINE void matrix_store(const Matrix *matrix, int64_t row, int64_t column, int count, Vector values)
{
    vector_write(matrix->type, matrix->data, row * matrix->stride + column, count, values);
}

/* `to` is then filled up to whole vectors with `padding`. */
INLINE void matrix_copy_row(const Matrix *matrix, int64_t row, float padding, float *to)
{
    const Matrix from = *matrix;
    FOR_VECTORS(
        i, count, from.columns,
        vector_store(to + i, vector_blend(matrix_load(&from, row, i, count), count, vector_of(padding))));
}

/* The row where it lies if it is fp32, and otherwise widened into `room`. */
static inline const float *matrix_read(const Matrix *matrix, int64_t row, float *room)
{
    if (matrix->type == DTYPE_F32)
        return matrix_floats(matrix, row);
    span_widen(&(Tensor){.data = matrix->data, .type = matrix->type},
               (Span){row * matrix->stride, (int)matrix->columns}, room);
    return room;
}

INLINE void matrix_write_scaled(const Matrix *matrix, int64_t row, const float *values, float factor)
{
    const Matrix to = *matrix;
    FOR_VECTORS(i, count, to.columns,
                matrix_store(&to, row, i, count, floats_load(values + i, count) * factor));
}

INLINE void matrix_write(const Matrix *matrix, int64_t row, const float *values)
{
    matrix_write_scaled(matrix, row, values, 1);
}

/* ---- A pass over a short row mostly waits for a sum over its lanes. So rows take each pass together, as
 * many as stay in the L1 cache. ---- */

enum { MOST_ROWS_TOGETHER = 16, ELEMENTS_TOGETHER = 2048 };

INLINE int64_t rows_together(int64_t columns)
{
    return lesser(divide_up(ELEMENTS_TOGETHER, columns), MOST_ROWS_TOGETHER);
}

INLINE Part rows_after(Part done, Part all, int64_t columns)
{
    int64_t first = done.first + done.count;
    return (Part){first, (int)lesser(rows_together(columns), all.first + all.count - first)};
}

/* Declares `rows`, which covers the Part `all`. */
#define FOR_ROWS_TOGETHER(rows, all, columns)                                                      \
    for (Part rows = rows_after((Part){(all).first, 0}, all, columns); /* NOLINT(*-parentheses) */ \
         (rows).count > 0; (rows) = rows_after(rows, all, columns))

/* ---- Over a row of whole vectors, in an order that depends on its length alone ---- */

INLINE float row_total(const float *values, int64_t count)
{
    Vector totals = {0};
    for (int64_t i = 0; i < count; i += LANES)
        totals += vector_load(values + i);
    return vector_total(totals);
}

INLINE float row_product(const float *a, const float *b, int64_t count)
{
    Vector totals = {0};
    for (int64_t i = 0; i < count; i += LANES)
        totals += vector_load(a + i) * vector_load(b + i);
    return vector_total(totals);
}

/* It may pass over a NaN. */
INLINE float row_greatest(const float *values, int64_t count)
{
    Vector greatest = vector_load(values);
    for (int64_t i = LANES; i < count; i += LANES)
        greatest = vector_greater(greatest, vector_load(values + i));
    return vector_greatest(greatest);
}

#endif
