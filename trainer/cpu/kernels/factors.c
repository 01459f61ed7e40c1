/* Laying matrices out as factors. A right factor lies panel by panel, so that a tile reads it in one stream.
 */
#include "trainer/cpu/kernels/factors.h"

enum { PAIR = 2, TURNED_WORDS = 256, ROWS_AHEAD = 8 };

bool factors_pair(DType precision)
{
#ifdef __AVX512F__
    return precision == DTYPE_BF16 && __builtin_cpu_supports("avx512bf16");
#else
    (void)precision;
    return false;
#endif
}

static int words_for(int64_t elements, bool pairs)
{
    return (int)(pairs ? divide_up(elements, PAIR) : elements);
}

int64_t factor_room(int64_t lines, int64_t depth, bool pairs)
{
    return padded_stride(divide_up(lines, PANEL) * PANEL) * padded_stride(words_for(depth, pairs));
}

/* ---- Words from rows ---- */

/* Short rows that lie far apart are more than the processor foresees. */
INLINE void fetch_ahead(const Matrix *matrix, int64_t row)
{
    if (row + ROWS_AHEAD >= matrix->rows)
        return;
    const char *end = matrix_at(matrix, row + ROWS_AHEAD, matrix->columns);
    for (const char *line = matrix_at(matrix, row + ROWS_AHEAD, 0); line < end; line += CACHE_LINE_BYTES)
        __builtin_prefetch(line);
    __builtin_prefetch(end - 1);
}

/* Where the depth runs along the rows: the words of one. */
static void words_along(const Matrix *matrix, int64_t row, bool pairs, float *to)
{
    fetch_ahead(matrix, row);
    if (!pairs) {
        matrix_copy_row(matrix, row, 0, to);
        return;
    }
    memset(to + (matrix->columns - 1) / PAIR, 0, sizeof *to);
    if (matrix->type == DTYPE_BF16)
        memcpy(to, matrix_at(matrix, row, 0), (size_t)matrix->columns * sizeof(uint16_t));
    else
        matrix_write(&(Matrix){to, DTYPE_BF16, 1, matrix->columns, 0}, 0, matrix_floats(matrix, row));
}

INLINE uint32_t half_at(DType type, const void *row, int column)
{
    return type == DTYPE_BF16 ? ((const uint16_t *)row)[column] : float_to_bf16(((const float *)row)[column]);
}

/* Of two rows, or of one and zeros. */
INLINE void pair_rows(DType type, const Matrix *rows, float *to)
{
    const void *first = rows->data;
    const void *last = matrix_at(rows, rows->rows - 1, 0);
    const uint32_t kept = rows->rows == PAIR ? UINT32_MAX : UINT16_MAX;
    const int count = (int)rows->columns;
    vector_store(to + whole_vectors(count) - LANES, (Vector){0});
    FOR_EACH (i, count)
        to[i] = float_from_bits((half_at(type, first, i) | half_at(type, last, i) << 16) & kept);
}

/* Where it runs across them: each column's word at one depth, with the panels `panel_step` apart. */
static void words_across(const Matrix *matrix, int64_t depth, bool pairs, float *to, int64_t panel_step)
{
    Part rows = part_of(matrix->rows, pairs ? PAIR : 1, depth);
    for (int i = 0; i < rows.count; i++)
        fetch_ahead(matrix, rows.first + i);
    int64_t run = panel_step == PANEL ? matrix->columns : PANEL;
    for (int64_t panel = 0; panel * run < matrix->columns; panel++, to += panel_step) {
        Matrix piece = matrix_part(*matrix, rows, part_of(matrix->columns, run, panel));
        if (!pairs)
            matrix_copy_row(&piece, 0, 0, to);
        else if (piece.type == DTYPE_BF16)
            pair_rows(DTYPE_BF16, &piece, to);
        else
            pair_rows(DTYPE_F32, &piece, to);
    }
}

/* Makes a vector's worth of columns from as many rows, or from fewer and zeros. */
static void turn_rows(Matrix rows, bool pairs, float *to)
{
    _Alignas(CACHE_LINE_BYTES) float words[LANES][TURNED_WORDS];
    int64_t stretch = pairs ? PAIR * TURNED_WORDS : TURNED_WORDS;
    for (int64_t index = 0; index * stretch < rows.columns; index++) {
        Matrix piece = matrix_part(rows, (Part){0, (int)rows.rows}, part_of(rows.columns, stretch, index));
        int depth = words_for(piece.columns, pairs);
        for (int row = 0; row < LANES; row++) {
            if (row < rows.rows)
                words_along(&piece, row, pairs, words[row]);
            else
                memset(words[row], 0, (size_t)depth * sizeof(float));
        }
        transpose(words[0], TURNED_WORDS, LANES, depth, to + index * TURNED_WORDS * PANEL, PANEL);
    }
}

/* ---- Factors ---- */

Factor factor_left(Matrix matrix, Orientation orientation, bool pairs, float *room)
{
    if (orientation == AS_IT_IS && matrix.type == DTYPE_F32 && !pairs)
        return (Factor){matrix.data, pairs, (int)matrix.rows, (int)matrix.columns, matrix.stride, 1};
    if (orientation == AS_IT_IS) {
        int depth = words_for(matrix.columns, pairs);
        Factor factor = {room, pairs, (int)matrix.rows, depth, padded_stride(depth), 1};
        for (int64_t row = 0; row < matrix.rows; row++)
            words_along(&matrix, row, pairs, room + row * factor.line_step);
        return factor;
    }
    Factor factor = {
        room, pairs, (int)matrix.columns, words_for(matrix.rows, pairs), 1, padded_stride(matrix.columns)};
    for (int64_t depth = 0; depth < factor.depth; depth++)
        words_across(&matrix, depth, pairs, room + depth * factor.depth_step, PANEL);
    return factor;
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
    for (int64_t depth = 0; !turns && depth < factor.depth; depth++)
        words_across(&matrix, depth, pairs, room + depth * PANEL, panel_step);
    for (int64_t line = 0; turns && line < factor.lines; line += LANES)
        turn_rows(matrix_rows(matrix, part_of(matrix.rows, LANES, line / LANES)), pairs,
                  room + line / PANEL * panel_step + line % PANEL);
    return factor;
}

void factors_multiply(const Factor *left, const Factor *right, Matrix sums, bool accumulate)
{
    gemm(&(Gemm){.rows = left->lines,
                 .columns = (int)whole_vectors(right->lines),
                 .depth = left->depth,
                 .a = left->words,
                 .a_row = left->line_step,
                 .a_depth = left->depth_step,
                 .a_tile = TILE_ROWS * left->line_step,
                 .b = right->words,
                 .b_depth = PANEL,
                 .b_panel = (int64_t)right->depth * PANEL,
                 .c = sums.data,
                 .c_row = sums.stride,
                 .accumulate = accumulate,
                 .pairs = left->pairs});
}
