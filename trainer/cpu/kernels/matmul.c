/* The matrix product in blocks. A task makes one block of the result: for each stretch of the depth it lays
 * out its columns of b, which stay in the L2 cache while strips of a pass by. A strip gets its bias,
 * activation and rounding as soon as it is complete.
 *
 * The order of each sum depends on the depth alone, so the blocks may be cut to suit the threads. */
#include "trainer/calls/activation.h"
#include "trainer/cpu/kernels/factors.h"
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/scratch.h"

enum {
    STRETCH_WORDS = 192,
    STRIP_ROWS = 8 * TILE_ROWS,
    MOST_ROWS = 16 * STRIP_ROWS,
    MOST_COLUMNS = 24 * LANES,
    TASKS_PER_THREAD = 4,
    LEAST_TASK_PRODUCTS = 1 << 18,
};

typedef struct {
    const Call *call;
    MatmulSizes sizes;
    bool pairs;
    int64_t stretch; /* these three in elements */
    int64_t rows;
    int64_t columns;
    int64_t bands; /* blocks down a result, and across it */
    int64_t lanes;
    int64_t task_blocks;
    PerThread left;
    PerThread right;
    PerThread sums;
} Blocking;

static void cut_blocks(Blocking *blocking)
{
    MatmulSizes sizes = blocking->sizes;
    int64_t bands = divide_up(sizes.m, MOST_ROWS);
    int64_t lanes = divide_up(sizes.n, MOST_COLUMNS);
    int64_t threads = parallel_threads();
    for (;;) {
        blocking->rows = even_part(sizes.m, bands, TILE_ROWS);
        blocking->columns = even_part(sizes.n, lanes, PANEL);
        blocking->bands = divide_up(sizes.m, blocking->rows);
        blocking->lanes = divide_up(sizes.n, blocking->columns);
        int64_t blocks = sizes.count * blocking->bands * blocking->lanes;
        if (blocks % threads == 0 || blocks >= TASKS_PER_THREAD * threads ||
            (blocking->rows <= STRIP_ROWS && blocking->columns <= PANEL))
            return;
        if (blocking->rows > STRIP_ROWS &&
            (blocking->rows >= blocking->columns || blocking->columns == PANEL))
            bands++;
        else
            lanes++;
    }
}

static Blocking blocking_of(const Call *call, Scratch *scratch)
{
    Blocking blocking = {call, matmul_sizes_of(call->operands),
                         .pairs = factors_pair(call->operands[MATMUL_A].type)};
    int64_t depth = blocking.sizes.k;
    int64_t word = blocking.pairs ? 2 : 1;
    blocking.stretch = even_part(depth, divide_up(depth, STRETCH_WORDS * word), word);
    cut_blocks(&blocking);
    blocking.task_blocks = divide_up(LEAST_TASK_PRODUCTS, blocking.rows * blocking.columns * depth);
    blocking.left = scratch_per_thread(scratch, factor_room(STRIP_ROWS, blocking.stretch, blocking.pairs));
    blocking.right =
        scratch_per_thread(scratch, factor_room(blocking.columns, blocking.stretch, blocking.pairs));
    blocking.sums = scratch_per_thread(
        scratch, matrix_room(blocking.stretch < depth ? blocking.rows : STRIP_ROWS, blocking.columns));
    return blocking;
}

/* Some rows and columns of one product's operand, as they lie before the transpose. */
static Matrix operand_part(const Tensor *tensor, int64_t product, bool transposed, Part rows, Part columns)
{
    Part outer = transposed ? columns : rows;
    outer.first += product * tensor->shape.dims[tensor->shape.rank - 2];
    return matrix_part(matrix_of_rows(tensor), outer, transposed ? rows : columns);
}

INLINE void finish_rows(Activation activation, const Matrix *sums, const float *bias, bool accumulate,
                        const Matrix *y)
{
    float room[MOST_COLUMNS];
    for (int64_t row = 0; row < y->rows; row++) {
        const float *products = matrix_floats(sums, row);
        float *values = matrix_target(y, row, room);
        if (accumulate) {
            const float *held = matrix_read(y, row, room);
            FOR_EACH (i, y->columns)
                values[i] = products[i] + bias[i] + held[i];
        } else {
            FOR_EACH (i, y->columns)
                values[i] = activation_apply(activation, products[i] + bias[i]);
        }
        matrix_write(y, row, values);
    }
}

static void multiply_block(const Blocking *blocking, int64_t block)
{
    static const float no_bias[MOST_COLUMNS];
    const Tensor *operands = blocking->call->operands;
    MatmulParams params = blocking->call->params.matmul;
    MatmulSizes sizes = blocking->sizes;
    int64_t product = block / blocking->lanes / blocking->bands;
    Part band = part_of(sizes.m, blocking->rows, block / blocking->lanes % blocking->bands);
    Part columns = part_of(sizes.n, blocking->columns, block % blocking->lanes);
    const float *bias = operands[MATMUL_BIAS].data;
    Matrix all_sums = matrix_in(per_thread_own(blocking->sums), band.count, columns.count);

    int64_t stretches = divide_up(sizes.k, blocking->stretch);
    for (int64_t stretch = 0; stretch < stretches; stretch++) {
        Part depth = part_of(sizes.k, blocking->stretch, stretch);
        Factor right =
            factor_right(operand_part(&operands[MATMUL_B], product, params.transpose_b, depth, columns),
                         params.transpose_b, blocking->pairs, per_thread_own(blocking->right));
        for (int64_t strip = 0; strip * STRIP_ROWS < band.count; strip++) {
            Part rows = part_of(band.count, STRIP_ROWS, strip);
            Matrix sums = matrix_rows(all_sums, (Part){stretches > 1 ? rows.first : 0, rows.count});
            rows.first += band.first;
            Factor left =
                factor_left(operand_part(&operands[MATMUL_A], product, params.transpose_a, rows, depth),
                            params.transpose_a, blocking->pairs, per_thread_own(blocking->left));
            factors_multiply(&left, &right, sums, stretch > 0);
            if (stretch + 1 < stretches)
                continue;
            Matrix y = operand_part(&operands[MATMUL_Y], product, false, rows, columns);
            WITH_ACTIVATION(params.activation, finish_rows, &sums, bias ? bias + columns.first : no_bias,
                            params.accumulate, &y);
        }
    }
}

static int64_t count_blocks(const Blocking *blocking)
{
    return blocking->sizes.count * blocking->bands * blocking->lanes;
}

static void multiply_task(const void *context, int64_t task)
{
    const Blocking *blocking = context;
    Part blocks = part_of(count_blocks(blocking), blocking->task_blocks, task);
    for (int i = 0; i < blocks.count; i++)
        multiply_block(blocking, blocks.first + i);
}

/* Only oneDNN drives matrix units, which are many times faster than vectors, and it knows other processors.
 */
bool blocked_matmul_takes(const Call *call)
{
    return LANES >= 8 && !(call_precision(call) == DTYPE_BF16 && library_has_amx());
}

size_t measure_blocked_matmul(const Call *call)
{
    Scratch scratch = {0};
    blocking_of(call, &scratch);
    return scratch.used;
}

Status run_blocked_matmul(const Job *job)
{
    Blocking blocking = blocking_of(&job->call, &(Scratch){job->scratch, 0});
    parallel_for(divide_up(count_blocks(&blocking), blocking.task_blocks), multiply_task, &blocking);
    return STATUS_OK;
}
