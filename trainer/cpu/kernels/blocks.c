/* Matrix products in blocks. A task makes one block of a result: for each stretch of the depth it lays out
 * its columns of b, which stay in the L2 cache while strips of a pass by. A strip gets its bias, activation
 * and rounding as soon as it is complete.
 *
 * The order of each sum depends on the sizes alone, so the blocks may be cut to suit the threads. */
#include "trainer/cpu/kernels/blocks.h"

#include <unistd.h>

#include "trainer/cpu/library.h"

enum {
    /* A transposed a comes with a b that is as long, and both are fetched a stretch ahead. */
    LONG_STRETCH_WORDS = 768,
    SHORT_STRETCH_WORDS = 192,
    /* A stretch is one chain of additions, whose rounding shows in results of fp32. */
    EXACT_STRETCH_WORDS = 128,
    STRIP_WORDS = 12288,
    LEAST_STRIP_ROWS = 4 * TILE_ROWS,
    MOST_STRIP_ROWS = 16 * TILE_ROWS,
    MOST_ROWS = 8 * MOST_STRIP_ROWS,
    MOST_COLUMNS = 1024,
    LEAST_CACHE_BYTES = 256 << 10,
    TASKS_PER_THREAD = 4,
    LEAST_TASK_PRODUCTS = 1 << 21,
    /* A small result of great depth is summed in slices, as if it had so many elements. */
    SLICE_DEPTH = 2048,
    SLICED_ELEMENTS = 1 << 20,
    MOST_SLICES = 32,
};

/* What a thread has. */
typedef struct {
    int64_t *right_lane; /* that `right` holds for the whole depth, or NO_LANE */
    Factor *right;
    float *right_words;
    float *left_words;
    float *unfolded;
    float *sums;
} Room;

enum { NO_LANE = -1 };

typedef struct {
    Products of;
    bool pairs;
    int64_t slice; /* these five in elements */
    int64_t stretch;
    int64_t strip;
    int64_t rows;
    int64_t columns;
    int64_t slices;
    int64_t bands; /* blocks down a result, and across it */
    int64_t lanes;
    int64_t task_blocks;
    char *rooms;
    size_t room_bytes;
} Blocking;

/* ---- Cutting ---- */

static int64_t count_blocks(const Blocking *blocking)
{
    return blocking->slices * blocking->of.sizes.count * blocking->lanes * blocking->bands;
}

static bool has_one_stretch(const Blocking *blocking)
{
    return blocking->of.sizes.k <= blocking->stretch;
}

/* Whether a tile's result can go from the registers to y. */
static bool ends_in_registers(const Products *products)
{
    DType type = products->y.matrix.type;
    return products->activation == ACTIVATION_NONE && !products->y.windows &&
           !tensor_present(&products->residual) &&
           (type == DTYPE_F32 || (factors_pair(type) && !products->accumulate));
}

static void cut_depth(Blocking *blocking)
{
    const Products *products = &blocking->of;
    MatmulSizes sizes = products->sizes;
    bool turned = products->a.orientation == TRANSPOSED;
    bool slices = turned && products->y.matrix.type == DTYPE_F32 && products->y.matrix.stride == sizes.n &&
                  !tensor_present(&products->bias) && ends_in_registers(products);
    int64_t most = slices ? lesser(MOST_SLICES, SLICED_ELEMENTS / (sizes.count * sizes.m * sizes.n)) : 1;
    int64_t word = blocking->pairs ? 2 : 1;
    bool exact = products->y.matrix.type == DTYPE_F32;
    int64_t words = turned ? SHORT_STRETCH_WORDS : exact ? EXACT_STRETCH_WORDS : LONG_STRETCH_WORDS;
    blocking->slice = slice_size(greater(sizes.k, 1), SLICE_DEPTH, most);
    blocking->slices = divide_up(greater(sizes.k, 1), blocking->slice);
    blocking->stretch = even_part(blocking->slice, divide_up(blocking->slice, words * word), word);
    int64_t strip = STRIP_WORDS * word / blocking->stretch / LEAST_STRIP_ROWS * LEAST_STRIP_ROWS;
    blocking->strip = turned ? MOST_STRIP_ROWS : lesser(greater(strip, LEAST_STRIP_ROWS), MOST_STRIP_ROWS);
}

/* Of b, so that they leave the L2 cache room for what passes through. */
static int64_t most_columns(const Blocking *blocking)
{
    static _Thread_local int64_t cache_bytes; /* asking takes microseconds in a virtual machine */
    if (!cache_bytes)
        cache_bytes = greater(sysconf(_SC_LEVEL2_CACHE_SIZE), LEAST_CACHE_BYTES);
    int64_t column_bytes = blocking->stretch * (int64_t)dtype_bytes(blocking->pairs ? DTYPE_BF16 : DTYPE_F32);
    int64_t share = blocking->of.a.orientation == TRANSPOSED ? 3 : 2;
    return lesser(greater(cache_bytes / share / column_bytes / PANEL, 2) * PANEL, MOST_COLUMNS);
}

/* More bands lay b out more often, and more lanes a, which costs little if that is taken as it lies. */
static void cut_result(Blocking *blocking)
{
    const Matrices *a = &blocking->of.a;
    MatmulSizes sizes = blocking->of.sizes;
    bool ready = a->orientation == AS_IT_IS && !a->windows && factor_is_ready(&a->matrix, blocking->pairs);
    int64_t bands = divide_up(sizes.m, has_one_stretch(blocking) ? 2 * MOST_ROWS : MOST_ROWS);
    int64_t lanes = divide_up(sizes.n, most_columns(blocking));
    int64_t threads = parallel_threads();
    for (;;) {
        blocking->rows = even_part(sizes.m, bands, 2 * TILE_ROWS);
        blocking->columns = even_part(sizes.n, lanes, PANEL);
        blocking->bands = divide_up(sizes.m, blocking->rows);
        blocking->lanes = divide_up(sizes.n, blocking->columns);
        int64_t blocks = count_blocks(blocking);
        bool tall = blocking->rows > 2 * LEAST_STRIP_ROWS;
        if (blocks % threads == 0 || blocks >= TASKS_PER_THREAD * threads ||
            (!tall && blocking->columns == PANEL))
            return;
        if (tall && (blocking->rows >= (ready ? 4 : 1) * blocking->columns || blocking->columns == PANEL))
            bands++;
        else
            lanes++;
    }
}

static Room room_in(const Blocking *blocking, Scratch *scratch)
{
    const Products *products = &blocking->of;
    int64_t unfolded = greater(products->a.windows ? windows_room(blocking->strip, blocking->stretch) : 0,
                               products->b.windows ? windows_room(blocking->stretch, blocking->columns) : 0);
    Room room;
    room.right_lane = scratch_take_bytes(scratch, sizeof *room.right_lane);
    room.right = scratch_take_bytes(scratch, sizeof *room.right);
    room.right_words =
        scratch_take(scratch, factor_room(blocking->columns, blocking->stretch, blocking->pairs));
    room.left_words = scratch_take(scratch, factor_room(blocking->strip, blocking->stretch, blocking->pairs));
    room.unfolded = scratch_take(scratch, unfolded);
    room.sums =
        scratch_take(scratch, matrix_room(has_one_stretch(blocking) ? blocking->strip : blocking->rows,
                                          blocking->columns));
    return room;
}

static Room room_of(const Blocking *blocking, int thread)
{
    return room_in(blocking, &(Scratch){blocking->rooms, (size_t)thread * blocking->room_bytes});
}

/* ---- Pieces of the operands. Rows and columns are those of the product, and so after any transpose. ---- */

typedef struct {
    int64_t product;
    Part rows;
    Part columns;
} Piece;

static Matrix matrix_for(const Matrices *matrices, int64_t product)
{
    Matrix matrix = matrices->matrix;
    matrix.data = matrix_at(&matrix, 0, product * matrices->step);
    return matrix;
}

static Matrix piece_of(const Matrices *matrices, Piece piece, float *room)
{
    Matrix matrix = matrix_for(matrices, piece.product);
    if (matrices->windows)
        return windows_unfold(matrices->windows, &matrix, piece.rows, piece.columns, room);
    return matrices->orientation == TRANSPOSED ? matrix_part(matrix, piece.columns, piece.rows)
                                               : matrix_part(matrix, piece.rows, piece.columns);
}

static Prefetch region_of(const Matrices *matrices, Piece piece)
{
    if (piece.rows.count <= 0 || piece.columns.count <= 0)
        return (Prefetch){0};
    Matrix matrix = matrix_for(matrices, piece.product);
    if (matrices->windows)
        return windows_region(matrices->windows, &matrix, piece.rows);
    matrix = piece_of(matrices, piece, NULL);
    int64_t bytes = (int64_t)dtype_bytes(matrix.type);
    return prefetch_runs(matrix.data, matrix.rows, matrix.columns * bytes, matrix.stride * bytes);
}

/* ---- The end of a strip ---- */

static void finish_rows(const Products *products, Piece piece, const Matrix *sums)
{
    const Windows *windows = products->y.windows;
    const Tensor y = {.data = products->y.matrix.data, .type = products->y.matrix.type};
    const int64_t first = piece.product * products->y.step + piece.columns.first;
    const int64_t stride = products->y.matrix.stride;
    for (int64_t done = 0; done < piece.rows.count;) {
        Origins line = {piece.rows.first + done, piece.rows.count, 1};
        if (windows)
            line = windows_along(windows, piece.rows.first + done);
        for (int64_t i = 0; i < line.count && done < piece.rows.count; i++, done++)
            span_finish(&y, (Span){first + (line.first + i * line.step) * stride, piece.columns.count},
                        matrix_floats(sums, done), products->accumulate ? &y : &products->residual,
                        products->activation);
    }
}

/* Adds one stretch to a piece of y, by way of `sums` where that is needed. */
static void add_stretch(const Products *products, Gemm *stretch, Piece piece, Matrix sums, bool first,
                        bool last)
{
    bool direct = ends_in_registers(products);
    Matrix y = direct ? piece_of(&products->y, piece, NULL) : (Matrix){0};
    sums = y.type == DTYPE_F32 ? y : sums;
    stretch->c = sums.data;
    stretch->c_row = sums.stride;
    stretch->accumulate = !first || (direct && products->accumulate);
    if (last && tensor_present(&products->bias))
        stretch->bias = (const float *)products->bias.data +
                        piece.product * products->sizes.n % tensor_count(&products->bias) +
                        piece.columns.first;
    if (last && y.type == DTYPE_BF16) {
        stretch->rounded = y.data;
        stretch->rounded_row = y.stride;
    }
    gemm(stretch);
    if (last && !direct)
        finish_rows(products, piece, &sums);
}

/* ---- Blocks ---- */

static Part part_within(Part whole, int64_t size, int64_t index)
{
    Part part = part_of(whole.count, size, index);
    return (Part){whole.first + part.first, part.count};
}

static void multiply_block(const Blocking *blocking, const Room *room, int64_t block)
{
    const Products *products = &blocking->of;
    const MatmulSizes sizes = products->sizes;
    const int64_t lane = block / blocking->bands;
    const int64_t result = lane / blocking->lanes; /* the slices of all products have one each */
    const int64_t product = result % sizes.count;
    const Part slice = part_of(sizes.k, blocking->slice, result / sizes.count);
    const Part band = part_of(sizes.m, blocking->rows, block % blocking->bands);
    const Part columns = part_of(sizes.n, blocking->columns, lane % blocking->lanes);
    const int64_t stretches = greater(1, divide_up(slice.count, blocking->stretch));
    const int64_t strips = divide_up(band.count, blocking->strip);

    for (int64_t stretch = 0; stretch < stretches; stretch++) {
        Part depth = part_within(slice, blocking->stretch, stretch);
        Part next_depth = part_within(slice, blocking->stretch, stretch + 1);
        if (*room->right_lane != lane)
            *room->right =
                factor_right(piece_of(&products->b, (Piece){product, depth, columns}, room->unfolded),
                             products->b.orientation, blocking->pairs, room->right_words);
        *room->right_lane = stretches == 1 ? lane : NO_LANE;
        Prefetch upcoming[PREFETCHES] = {[1] =
                                             region_of(&products->b, (Piece){product, next_depth, columns})};
        for (int64_t strip = 0; strip < strips; strip++) {
            Part rows = part_within(band, blocking->strip, strip);
            Piece next = {product, part_within(band, blocking->strip, (strip + 1) % strips),
                          strip + 1 < strips ? depth : next_depth};
            upcoming[0] = region_of(&products->a, next);
            Factor left = factor_left(piece_of(&products->a, (Piece){product, rows, depth}, room->unfolded),
                                      products->a.orientation, blocking->pairs, room->left_words);
            Gemm work = factors_product(&left, room->right);
            work.upcoming = upcoming;
            Matrix sums = matrix_rows(matrix_in(room->sums, band.count, columns.count),
                                      (Part){stretches > 1 ? rows.first - band.first : 0, rows.count});
            add_stretch(products, &work, (Piece){result, rows, columns}, sums, stretch == 0,
                        stretch + 1 == stretches);
        }
    }
}

static void multiply_task(const void *context, int64_t task)
{
    const Blocking *blocking = context;
    Room room = room_of(blocking, parallel_thread());
    Part blocks = part_of(count_blocks(blocking), blocking->task_blocks, task);
    for (int i = 0; i < blocks.count; i++)
        multiply_block(blocking, &room, blocks.first + i);
}

static void multiply_all(const Blocking *blocking)
{
    for (int thread = 0; thread < parallel_threads(); thread++)
        *room_of(blocking, thread).right_lane = NO_LANE;
    parallel_for(divide_up(count_blocks(blocking), blocking->task_blocks), multiply_task, blocking);
}

/* Each slice has a result of its own, and what y held is one more to add up. */
static void multiply_slices(Blocking *blocking, float *results)
{
    const Products whole = blocking->of;
    const int64_t count = whole.sizes.count * whole.sizes.m * whole.sizes.n;
    blocking->of.y.matrix.data = results;
    blocking->of.accumulate = false;
    multiply_all(blocking);
    if (whole.accumulate)
        memcpy(results + blocking->slices * count, whole.y.matrix.data, (size_t)count * sizeof(float));
    sum_parts(results, blocking->slices + whole.accumulate, count, whole.y.matrix.data);
}

void blocks_multiply(const Products *products, Scratch *scratch)
{
    const MatmulSizes sizes = products->sizes;
    Blocking blocking = {*products, .pairs = factors_pair(products->precision)};
    cut_depth(&blocking);
    cut_result(&blocking);
    blocking.task_blocks =
        divide_up(LEAST_TASK_PRODUCTS, blocking.rows * blocking.columns * greater(blocking.slice, PANEL));
    Scratch measured = {0};
    room_in(&blocking, &measured);
    blocking.room_bytes = measured.used;
    blocking.rooms = scratch_take_bytes(scratch, measured.used * (size_t)parallel_threads());
    float *results = scratch_take(
        scratch, blocking.slices > 1 ? (blocking.slices + 1) * sizes.count * sizes.m * sizes.n : 0);
    if (scratch->memory && blocking.slices > 1)
        multiply_slices(&blocking, results);
    else if (scratch->memory)
        multiply_all(&blocking);
}

bool blocks_suit(DType precision)
{
    return LANES >= 8 && !(precision == DTYPE_BF16 && library_has_amx());
}
