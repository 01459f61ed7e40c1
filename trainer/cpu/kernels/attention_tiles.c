/* Attention in tiles (Dao et al., FlashAttention, 2022). For each stretch of a head's keys, strips of its
 * queries pass by, and their scores never leave the cache.
 *
 * Going forward, a query's sums are rescaled whenever its greatest score rises. Queries do not depend on each
 * other there, so a head is shared if threads would otherwise idle. Going back, a head is one task. */
#include "trainer/cpu/kernels/factors.h"
#include "trainer/cpu/kernels/heads.h"
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/scratch.h"

enum { MOST_KEYS = 320, MOST_QUERIES = 12 * TILE_ROWS, TASKS_PER_THREAD = 4 };

typedef struct {
    const Job *job;
    bool pairs;
    int64_t keys;    /* of a stretch */
    int64_t queries; /* of a strip */
    int64_t task_queries;
    size_t thread_bytes;
} Tiling;

/* A thread's memory. */
typedef struct {
    float *keys_turned; /* these three hold factors for a stretch: k^T, then v and nothing or v^T and k */
    float *values;
    float *keys;
    float *left; /* these two hold factors for one product */
    float *right;
    float *scores;
    float *dweights;
    float *sums;     /* of y or dq */
    float *greatest; /* these three: one for each query */
    float *totals;
    float *means;
    float *dk;
    float *dv;
    float *rows[2];
} Room;

static Room room_in(const Tiling *tiling, Scratch *scratch)
{
    const AttentionParams *params = &tiling->job->call.params.attention;
    int64_t width = greater(params->key_width, params->value_width);
    int64_t side = greater(tiling->keys, width);
    int64_t back = tiling->job->call.kind == CALL_ATTENTION_BACKWARD;
    int64_t for_stretch = greater(factor_room(tiling->keys, width, tiling->pairs),
                                  factor_room(width, tiling->keys, tiling->pairs));
    int64_t for_strip = greater(factor_room(tiling->queries, side, tiling->pairs),
                                factor_room(side, tiling->queries, tiling->pairs));
    Room room;
    room.keys_turned = scratch_take(scratch, for_stretch);
    room.values = scratch_take(scratch, for_stretch);
    room.keys = scratch_take(scratch, back * for_stretch);
    room.left = scratch_take(scratch, for_strip);
    room.right = scratch_take(scratch, back * for_strip);
    room.scores = scratch_take(scratch, matrix_room(tiling->queries, tiling->keys));
    room.dweights = scratch_take(scratch, back * matrix_room(tiling->queries, tiling->keys));
    room.sums = scratch_take(scratch, matrix_room(tiling->task_queries, width));
    room.greatest = scratch_take(scratch, tiling->task_queries);
    room.totals = scratch_take(scratch, tiling->task_queries);
    room.means = scratch_take(scratch, tiling->task_queries);
    room.dk = scratch_take(scratch, back * matrix_room(tiling->keys, width));
    room.dv = scratch_take(scratch, back * matrix_room(tiling->keys, width));
    room.rows[0] = scratch_take(scratch, whole_vectors(side));
    room.rows[1] = scratch_take(scratch, whole_vectors(side));
    return room;
}

static Tiling tiling_of(const Job *job)
{
    const Call *call = &job->call;
    const AttentionParams *params = &call->params.attention;
    Tiling tiling = {job, factors_pair(call->operands[ATTENTION_Q].type),
                     .keys = even_part(params->keys, divide_up(params->keys, MOST_KEYS), LANES),
                     .queries =
                         even_part(params->queries, divide_up(params->queries, MOST_QUERIES), TILE_ROWS),
                     .task_queries = params->queries};
    if (call->kind == CALL_ATTENTION && parallel_threads() > 1)
        tiling.task_queries = even_part(
            params->queries, divide_up((int64_t)TASKS_PER_THREAD * parallel_threads(), count_heads(call)),
            tiling.queries);
    Scratch measured = {0};
    room_in(&tiling, &measured);
    tiling.thread_bytes = measured.used;
    return tiling;
}

/* A task's view of its head. */
typedef struct {
    Matrix of[ATTENTION_OPERANDS];
    float scale;
    bool pairs;
    Room room;
    Part keys; /* the present stretch, and its factors */
    Factor keys_turned;
    Factor values;
} Head;

static Head head_of(const Tiling *tiling, int64_t index)
{
    const Call *call = &tiling->job->call;
    Scratch own = {tiling->job->scratch, (size_t)parallel_thread() * tiling->thread_bytes};
    Head head = {
        .scale = call->params.attention.scale, .pairs = tiling->pairs, .room = room_in(tiling, &own)};
    head_matrices(call, index, head.of);
    return head;
}

static void begin_stretch(Head *head, Part keys, Orientation of_values)
{
    head->keys = keys;
    head->keys_turned = factor_right(matrix_rows(head->of[ATTENTION_K], keys), TRANSPOSED, head->pairs,
                                     head->room.keys_turned);
    head->values =
        factor_right(matrix_rows(head->of[ATTENTION_V], keys), of_values, head->pairs, head->room.values);
}

static void multiply(const Head *head, Matrix matrix, Orientation orientation, const Factor *right,
                     Matrix sums, bool accumulate)
{
    Factor left = factor_left(matrix, orientation, head->pairs, head->room.left);
    factors_multiply(&left, right, sums, accumulate);
}

/* The products of a strip of queries with the stretch's keys. */
static Matrix multiply_by_keys(const Head *head, Part queries)
{
    Matrix products = matrix_in(head->room.scores, queries.count, head->keys.count);
    multiply(head, matrix_rows(head->of[ATTENTION_Q], queries), AS_IT_IS, &head->keys_turned, products,
             false);
    return products;
}

/* What a query's scores get added, in whole vectors, with the keys beyond the stretch hidden. Without a bias
 * that is the same for all queries, and the `first` has left it in the room. */
static const float *bias_of(const Head *head, int64_t query, bool first)
{
    float *row = head->room.rows[0];
    if (head->of[ATTENTION_BIAS].data) {
        Matrix bias = matrix_part(head->of[ATTENTION_BIAS], (Part){query, 1}, head->keys);
        matrix_copy_row(&bias, 0, -INFINITY, row);
    } else if (first) {
        FOR_EACH (i, whole_vectors(head->keys.count))
            row[i] = i < head->keys.count ? 0 : -INFINITY;
    }
    return row;
}

/* ---- Forward ---- */

/* Turns products into weights, and brings the sums so far to their level. `own` counts the task's queries. */
static void weigh(const Head *head, const Matrix *products, Part queries, int64_t own, const Matrix *sums)
{
    const int count = (int)whole_vectors(head->keys.count);
    const float scale = head->scale;
    float *greatest = head->room.greatest + own;
    float *totals = head->room.totals + own;
    float levels[MOST_QUERIES];
    for (int row = 0; row < queries.count; row++) {
        float *scores = matrix_floats(products, row);
        const float *bias = bias_of(head, queries.first + row, row == 0);
        Vector level = vector_of(-INFINITY);
        for (int i = 0; i < count; i += LANES) {
            Vector biased = scale * vector_load(scores + i) + vector_load(bias + i);
            vector_store(scores + i, biased);
            level = vector_greater(level, biased);
        }
        levels[row] = vector_greatest(level);
    }
    for (int row = 0; head->keys.first > 0 && row < queries.count; row++) {
        levels[row] = levels[row] > greatest[row] ? levels[row] : greatest[row];
        float shrink = attention_weight(greatest[row], levels[row]);
        float *values = matrix_floats(sums, row);
        totals[row] *= shrink;
        FOR_EACH (i, whole_vectors(sums->columns))
            values[i] *= shrink;
    }
    for (int row = 0; row < queries.count; row++) {
        float *scores = matrix_floats(products, row);
        const float level = greatest[row] = levels[row];
        Vector total = {0};
        for (int i = 0; i < count; i += LANES) {
            Vector weights = vector_load(scores + i);
            FOR_LANES (lane)
                weights[lane] = attention_weight(weights[lane], level);
            vector_store(scores + i, weights);
            total += weights;
        }
        totals[row] = vector_total(total) + (head->keys.first > 0 ? totals[row] : 0);
    }
}

static void forward_task(const void *context, int64_t task)
{
    const Tiling *tiling = context;
    const AttentionParams *params = &tiling->job->call.params.attention;
    int64_t shares = divide_up(params->queries, tiling->task_queries);
    Head head = head_of(tiling, task / shares);
    Part share = part_of(params->queries, tiling->task_queries, task % shares);
    Matrix all_sums = matrix_in(head.room.sums, share.count, params->value_width);

    for (int64_t stretch = 0; stretch * tiling->keys < params->keys; stretch++) {
        begin_stretch(&head, part_of(params->keys, tiling->keys, stretch), AS_IT_IS);
        for (int64_t strip = 0; strip * tiling->queries < share.count; strip++) {
            Part own = part_of(share.count, tiling->queries, strip);
            Part queries = {share.first + own.first, own.count};
            Matrix sums = matrix_rows(all_sums, own);
            Matrix weights = multiply_by_keys(&head, queries);
            weigh(&head, &weights, queries, own.first, &sums);
            multiply(&head, weights, AS_IT_IS, &head.values, sums, stretch > 0);
        }
    }
    for (int row = 0; row < share.count; row++) {
        float total = head.room.totals[row];
        matrix_write_scaled(&head.of[ATTENTION_Y], share.first + row, matrix_floats(&all_sums, row),
                            attention_normalizer(total));
        if (head.of[ATTENTION_LOG_TOTALS].data)
            *matrix_floats(&head.of[ATTENTION_LOG_TOTALS], share.first + row) =
                attention_log_total(head.room.greatest[row], total);
    }
}

/* ---- Backward ---- */

static void find_means(const Head *head)
{
    const Matrix *y = &head->of[ATTENTION_Y];
    float *const *rows = head->room.rows;
    for (int64_t query = 0; query < y->rows; query++) {
        matrix_copy_row(y, query, 0, rows[0]);
        matrix_copy_row(&head->of[ATTENTION_DY], query, 0, rows[1]);
        head->room.means[query] = row_product(rows[0], rows[1], whole_vectors(y->columns));
    }
}

/* Turns products into weights, and the weights' gradients into the scores'. */
static void find_slopes(const Head *head, const Matrix *products, const Matrix *dweights, Part queries)
{
    const int count = (int)whole_vectors(head->keys.count);
    const float scale = head->scale;
    for (int row = 0; row < queries.count; row++) {
        int64_t query = queries.first + row;
        float *weights = matrix_floats(products, row);
        float *slopes = matrix_floats(dweights, row);
        const float *bias = bias_of(head, query, row == 0);
        const float log_total = *matrix_floats(&head->of[ATTENTION_LOG_TOTALS], query);
        const float mean = head->room.means[query];
        FOR_EACH (i, count) {
            weights[i] = attention_weight(scale * weights[i] + bias[i], log_total);
            slopes[i] = attention_slope(weights[i], slopes[i], mean);
        }
        if (head->of[ATTENTION_DSCORES].data) {
            Matrix dscores = matrix_part(head->of[ATTENTION_DSCORES], (Part){query, 1}, head->keys);
            matrix_write(&dscores, 0, slopes);
        }
    }
}

/* sums += tile^T times the operand's rows for those queries. */
static void add_for_keys(const Head *head, Matrix tile, int operand, Part queries, Matrix sums)
{
    Factor right =
        factor_right(matrix_rows(head->of[operand], queries), AS_IT_IS, head->pairs, head->room.right);
    multiply(head, tile, TRANSPOSED, &right, sums, queries.first > 0);
}

static void write_all(const Matrix *sums, Matrix to, float factor)
{
    for (int64_t row = 0; row < sums->rows; row++)
        matrix_write_scaled(&to, row, matrix_floats(sums, row), factor);
}

static void backward_task(const void *context, int64_t index)
{
    const Tiling *tiling = context;
    const AttentionParams *params = &tiling->job->call.params.attention;
    Head head = head_of(tiling, index);
    Matrix dq = matrix_in(head.room.sums, params->queries, params->key_width);
    find_means(&head);

    for (int64_t stretch = 0; stretch * tiling->keys < params->keys; stretch++) {
        begin_stretch(&head, part_of(params->keys, tiling->keys, stretch), TRANSPOSED);
        Factor keys =
            factor_right(matrix_rows(head.of[ATTENTION_K], head.keys), AS_IT_IS, head.pairs, head.room.keys);
        Matrix dk = matrix_in(head.room.dk, head.keys.count, params->key_width);
        Matrix dv = matrix_in(head.room.dv, head.keys.count, params->value_width);
        for (int64_t strip = 0; strip * tiling->queries < params->queries; strip++) {
            Part queries = part_of(params->queries, tiling->queries, strip);
            Matrix weights = multiply_by_keys(&head, queries);
            Matrix dscores = matrix_in(head.room.dweights, queries.count, head.keys.count);
            multiply(&head, matrix_rows(head.of[ATTENTION_DY], queries), AS_IT_IS, &head.values, dscores,
                     false);
            find_slopes(&head, &weights, &dscores, queries);
            add_for_keys(&head, weights, ATTENTION_DY, queries, dv);
            add_for_keys(&head, dscores, ATTENTION_Q, queries, dk);
            multiply(&head, dscores, AS_IT_IS, &keys, matrix_rows(dq, queries), stretch > 0);
        }
        write_all(&dk, matrix_rows(head.of[ATTENTION_DK], head.keys), head.scale);
        write_all(&dv, matrix_rows(head.of[ATTENTION_DV], head.keys), 1);
    }
    write_all(&dq, head.of[ATTENTION_DQ], head.scale);
}

size_t measure_tiled_attention(const Call *call)
{
    return tiling_of(&(Job){.call = *call}).thread_bytes * (size_t)parallel_threads();
}

Status run_tiled_attention(const Job *job)
{
    Tiling tiling = tiling_of(job);
    int64_t tasks =
        count_heads(&job->call) * divide_up(job->call.params.attention.queries, tiling.task_queries);
    parallel_for(tasks, job->call.kind == CALL_ATTENTION ? forward_task : backward_task, &tiling);
    return STATUS_OK;
}
