/* Laying matrices out as factors. A right factor lies panel by panel, so that a tile reads it in one stream.
 */
#include "trainer/cpu/kernels/factors.h"

enum { PAIR = 2, ROWS_AHEAD = 16, BYTES_AHEAD = 256 };

static int words_for(int64_t elements, bool pairs)
{
    return (int)(pairs ? divide_up(elements, PAIR) : elements);
}

int64_t factor_room(int64_t lines, int64_t depth, bool pairs)
{
    return padded_stride(divide_up(lines, PANEL) * PANEL) * padded_stride(words_for(depth, pairs));
}

/* Calls an INLINE function with the matrix's type and `pairs` as constants. */
#define WITH_WORDS(type, pairs, function, ...)             \
    do {                                                   \
        if (HAS_BF16 && (pairs) && (type) == DTYPE_BF16)   \
            function(DTYPE_BF16, true, __VA_ARGS__);       \
        else if (HAS_BF16 && (pairs))                      \
            function(DTYPE_F32, true, __VA_ARGS__);        \
        else                                               \
            WITH_TYPE(type, function, false, __VA_ARGS__); \
    } while (0)

/* ---- Where the depth runs along the rows ---- */

/* A vector of words from `count` elements. */
INLINE Vector words_along(DType type, bool pairs, const void *array, int64_t at, int count)
{
    if (!pairs)
        return vector_read(type, array, at, count);
    if (type == DTYPE_BF16)
        return pairs_load((const uint16_t *)array + at, count);
    return pairs_along(vector_read(type, array, at, (int)lesser(count, LANES)),
                       vector_read(type, array, at + LANES, (int)greater(count - LANES, 0)));
}

INLINE void copy_rows(DType type, bool pairs, Matrix matrix, float *to, int64_t to_stride)
{
    const int step = pairs ? PAIR * LANES : LANES;
    for (int64_t row = 0; row < matrix.rows; row++) {
        float *words = to + row * to_stride;
        int64_t at = row * matrix.stride;
        int left = (int)matrix.columns;
        for (; left >= step; left -= step, at += step, words += LANES)
            vector_store(words, words_along(type, pairs, matrix.data, at, step));
        if (left > 0)
            vector_store(words, words_along(type, pairs, matrix.data, at, left));
    }
}

/* Makes a vector's worth of a panel's columns from as many rows, or from fewer and zeros. */
INLINE void turn_rows(DType type, bool pairs, Matrix rows, float *to)
{
    const int step = pairs ? PAIR * LANES : LANES;
    for (int64_t column = 0; column < rows.columns; column += step, to += LANES * PANEL) {
        int count = (int)lesser(step, rows.columns - column);
        Vector square[LANES];
        if (count == step && rows.rows == LANES) {
            const char *row = (const char *)rows.data + column * dtype_bytes(type);
            FOR_UNROLLED (int i = 0; i < LANES; i++, row += rows.stride * dtype_bytes(type)) {
                __builtin_prefetch(row + BYTES_AHEAD);
                square[i] = words_along(type, pairs, row, 0, step);
            }
        } else {
            FOR_UNROLLED (int i = 0; i < LANES; i++)
                square[i] = i < rows.rows
                                ? words_along(type, pairs, rows.data, i * rows.stride + column, count)
                                : (Vector){0};
        }
        vector_transpose(square);
        FOR_UNROLLED (int i = 0; i < LANES; i++)
            if (i < words_for(count, pairs))
                vector_store(to + i * PANEL, square[i]);
    }
}

/* ---- Where it runs across them ---- */

/* The words of up to 2 * LANES columns. A pair without a second row has a 0 for it. */
INLINE void words_across(DType type, bool pairs, const char *first, const char *second, int count,
                         Vector words[2])
{
    if (pairs && type == DTYPE_BF16) {
        pairs_riffle(pairs_load((const uint16_t *)first, count),
                     second ? pairs_load((const uint16_t *)second, count) : (Vector){0}, words);
        return;
    }
    FOR_UNROLLED (int i = 0; i < 2; i++) {
        int own = (int)(i == 0 ? lesser(count, LANES) : greater(count - LANES, 0));
        words[i] = vector_read(type, first, i * LANES, own);
        if (pairs)
            words[i] =
                pairs_across(words[i], second ? vector_read(type, second, i * LANES, own) : (Vector){0});
    }
}

/* Those of one depth, with the panels `panel_step` apart. Short rows that lie far apart are more than the
 * processor foresees, so it is told of those to come. */
INLINE void cross_row(DType type, bool pairs, bool has_second, Matrix matrix, int64_t row, float *to,
                      int64_t panel_step)
{
    const int64_t bytes = (int64_t)dtype_bytes(type);
    const int64_t row_bytes = matrix.stride * bytes;
    const int64_t ahead = row + ROWS_AHEAD < matrix.rows ? ROWS_AHEAD * row_bytes : 0;
    const char *from = (const char *)matrix.data + row * row_bytes;
    for (uint64_t column = 0; (int64_t)column < matrix.columns;
         column += 2 * LANES, from += 2 * LANES * bytes) {
        const int64_t left = matrix.columns - (int64_t)column;
        float *place = to + column / PANEL * panel_step + column % PANEL;
        Vector words[2];
        __builtin_prefetch(from + ahead);
        if (pairs)
            __builtin_prefetch(from + ahead + row_bytes);
        if (left >= 2 * LANES)
            words_across(type, pairs, from, has_second ? from + row_bytes : NULL, 2 * LANES, words);
        else
            words_across(type, pairs, from, has_second ? from + row_bytes : NULL, (int)left, words);
        vector_store(place, words[0]);
        if (left > LANES)
            vector_store(place + LANES, words[1]);
    }
}

INLINE void cross_rows(DType type, bool pairs, Matrix matrix, float *to, int64_t depth_step,
                       int64_t panel_step)
{
    const int step = pairs ? PAIR : 1;
    int64_t row = 0;
    for (; row + step <= matrix.rows; row += step, to += depth_step)
        cross_row(type, pairs, true, matrix, row, to, panel_step);
    if (row < matrix.rows)
        cross_row(type, pairs, false, matrix, row, to, panel_step);
}

static void lay_across(Matrix matrix, const Factor *factor, float *room, int64_t panel_step)
{
    WITH_WORDS(matrix.type, factor->pairs, cross_rows, matrix, room, factor->depth_step, panel_step);
}

/* ---- Factors ---- */

bool factor_is_ready(const Matrix *matrix, bool pairs)
{
    return pairs ? matrix->type == DTYPE_BF16 && (matrix->columns | matrix->stride) % PAIR == 0
                 : matrix->type == DTYPE_F32;
}

Factor factor_left(Matrix matrix, Orientation orientation, bool pairs, float *room)
{
    if (orientation == TRANSPOSED) {
        Factor factor = {room,
                         pairs,
                         (int)matrix.columns,
                         words_for(matrix.rows, pairs),
                         1,
                         padded_stride(matrix.columns)};
        lay_across(matrix, &factor, room, PANEL);
        return factor;
    }
    int depth = words_for(matrix.columns, pairs);
    if (factor_is_ready(&matrix, pairs))
        return (Factor){matrix.data, pairs, (int)matrix.rows, depth, words_for(matrix.stride, pairs), 1};
    WITH_WORDS(matrix.type, pairs, copy_rows, matrix, room, padded_stride(depth));
    return (Factor){room, pairs, (int)matrix.rows, depth, padded_stride(depth), 1};
}

Factor factor_right(Matrix matrix, Orientation orientation, bool pairs, float *room)
{
    bool turns = orientation == TRANSPOSED;
    Factor factor = {room,
                     pairs,
                     (int)(turns ? matrix.rows : matrix.columns),
                     words_for(turns ? matrix.columns : matrix.rows, pairs),
                     1,
                     PANEL};
    int64_t panel_step = (int64_t)factor.depth * PANEL;
    if (!turns)
        lay_across(matrix, &factor, room, panel_step);
    for (int64_t line = 0; turns && line < factor.lines; line += LANES)
        WITH_WORDS(matrix.type, pairs, turn_rows,
                   matrix_rows(matrix, part_of(matrix.rows, LANES, line / LANES)),
                   room + line / PANEL * panel_step + line % PANEL);
    return factor;
}

Gemm factors_product(const Factor *left, const Factor *right)
{
    return (Gemm){.rows = left->lines,
                  .columns = right->lines,
                  .depth = left->depth,
                  .a = left->words,
                  .a_row = left->line_step,
                  .a_depth = left->depth_step,
                  .a_tile = TILE_ROWS * left->line_step,
                  .b = right->words,
                  .b_depth = PANEL,
                  .b_panel = (int64_t)right->depth * PANEL,
                  .pairs = left->pairs};
}

void factors_multiply(const Factor *left, const Factor *right, Matrix sums, bool accumulate)
{
    Gemm product = factors_product(left, right);
    product.columns = (int)whole_vectors(product.columns);
    product.c = sums.data;
    product.c_row = sums.stride;
    product.accumulate = accumulate;
    gemm(&product);
}
