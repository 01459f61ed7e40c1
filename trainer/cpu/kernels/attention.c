/* Plain attention: a head to a task, a query at a time, with sums in double precision. */
#include "trainer/cpu/kernels/heads.h"
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/scratch.h"

/* A thread's memory. The rows have room for that of any operand. */
typedef struct {
    float *keys; /* these two: all of the head's */
    float *values;
    double *dk;
    double *dv;
    double *sums;
    float *query;
    float *scores;
    float *dy;
    float *row;
} Room;

static int64_t longest_row(const AttentionParams *params)
{
    return whole_vectors(greater(params->keys, greater(params->key_width, params->value_width)));
}

static Room room_in(const Call *call, Scratch *scratch)
{
    const AttentionParams *params = &call->params.attention;
    size_t by_key = call->kind == CALL_ATTENTION_BACKWARD ? (size_t)params->keys * sizeof(double) : 0;
    Room room;
    room.keys = scratch_take(scratch, matrix_room(params->keys, params->key_width));
    room.values = scratch_take(scratch, matrix_room(params->keys, params->value_width));
    room.dk = scratch_take_bytes(scratch, by_key * (size_t)params->key_width);
    room.dv = scratch_take_bytes(scratch, by_key * (size_t)params->value_width);
    room.sums = scratch_take_bytes(scratch, (size_t)longest_row(params) * sizeof(double));
    room.query = scratch_take(scratch, longest_row(params));
    room.scores = scratch_take(scratch, longest_row(params));
    room.dy = scratch_take(scratch, longest_row(params));
    room.row = scratch_take(scratch, longest_row(params));
    return room;
}

static size_t room_bytes(const Call *call)
{
    Scratch scratch = {0};
    room_in(call, &scratch);
    return scratch.used;
}

typedef struct {
    Matrix of[ATTENTION_OPERANDS]; /* with the keys and values in fp32 */
    float scale;
    Room room;
} Head;

static Matrix widened(const Matrix *matrix, float *room)
{
    Matrix wide = matrix_in(room, matrix->rows, matrix->columns);
    for (int64_t row = 0; row < matrix->rows; row++)
        matrix_copy_row(matrix, row, 0, matrix_floats(&wide, row));
    return wide;
}

static Head head_of(const Job *job, int64_t index)
{
    const Call *call = &job->call;
    Scratch own = {job->scratch, (size_t)parallel_thread() * room_bytes(call)};
    Head head = {.scale = call->params.attention.scale, .room = room_in(call, &own)};
    head_matrices(call, index, head.of);
    head.of[ATTENTION_K] = widened(&head.of[ATTENTION_K], head.room.keys);
    head.of[ATTENTION_V] = widened(&head.of[ATTENTION_V], head.room.values);
    return head;
}

static double dot(const float *a, const float *b, int64_t count)
{
    double total = 0;
    for (int64_t i = 0; i < count; i++)
        total += (double)a[i] * b[i];
    return total;
}

static void add_scaled(double *sums, double factor, const float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        sums[i] += factor * values[i];
}

/* Writes a row of an output, and clears its sums. */
static void write_row(const Head *head, int operand, int64_t row, double *sums, double factor)
{
    for (int64_t i = 0; i < head->of[operand].columns; i++) {
        head->room.row[i] = (float)(factor * sums[i]);
        sums[i] = 0;
    }
    matrix_write(&head->of[operand], row, head->room.row);
}

/* Leaves the query and its scores in the room. */
static void score(const Head *head, int64_t query)
{
    const Matrix *keys = &head->of[ATTENTION_K];
    const Matrix *biases = &head->of[ATTENTION_BIAS];
    const float *bias = biases->data ? matrix_read(biases, query, head->room.row) : NULL;
    matrix_copy_row(&head->of[ATTENTION_Q], query, 0, head->room.query);
    for (int64_t key = 0; key < keys->rows; key++)
        head->room.scores[key] =
            (float)(head->scale * dot(head->room.query, matrix_floats(keys, key), keys->columns) +
                    (bias ? bias[key] : 0));
}

static void forward_task(const void *context, int64_t index)
{
    Head head = head_of(context, index);
    const Matrix *values = &head.of[ATTENTION_V];
    memset(head.room.sums, 0, (size_t)values->columns * sizeof(double));
    for (int64_t query = 0; query < head.of[ATTENTION_Q].rows; query++) {
        score(&head, query);
        float greatest = -INFINITY;
        for (int64_t key = 0; key < values->rows; key++)
            greatest = fmaxf(greatest, head.room.scores[key]);
        double total = 0;
        for (int64_t key = 0; key < values->rows; key++) {
            float weight = attention_weight(head.room.scores[key], greatest);
            total += weight;
            add_scaled(head.room.sums, weight, matrix_floats(values, key), values->columns);
        }
        write_row(&head, ATTENTION_Y, query, head.room.sums, attention_normalizer((float)total));
        if (head.of[ATTENTION_LOG_TOTALS].data)
            *matrix_floats(&head.of[ATTENTION_LOG_TOTALS], query) =
                attention_log_total(greatest, (float)total);
    }
}

static void go_back_from_query(const Head *head, int64_t query)
{
    const Room *room = &head->room;
    const Matrix *keys = &head->of[ATTENTION_K];
    const Matrix *values = &head->of[ATTENTION_V];
    score(head, query);
    const float *dy = matrix_read(&head->of[ATTENTION_DY], query, room->dy);
    float mean = (float)dot(dy, matrix_read(&head->of[ATTENTION_Y], query, room->row), values->columns);
    float log_total = *matrix_floats(&head->of[ATTENTION_LOG_TOTALS], query);
    for (int64_t key = 0; key < keys->rows; key++) {
        float weight = attention_weight(room->scores[key], log_total);
        float dscore =
            attention_slope(weight, (float)dot(dy, matrix_floats(values, key), values->columns), mean);
        add_scaled(room->sums, dscore, matrix_floats(keys, key), keys->columns);
        add_scaled(room->dk + key * keys->columns, dscore, room->query, keys->columns);
        add_scaled(room->dv + key * values->columns, weight, dy, values->columns);
        room->scores[key] = dscore;
    }
    write_row(head, ATTENTION_DQ, query, room->sums, head->scale);
    if (head->of[ATTENTION_DSCORES].data)
        matrix_write(&head->of[ATTENTION_DSCORES], query, room->scores);
}

static void backward_task(const void *context, int64_t index)
{
    Head head = head_of(context, index);
    const Matrix *keys = &head.of[ATTENTION_K];
    const Matrix *values = &head.of[ATTENTION_V];
    memset(head.room.sums, 0, (size_t)keys->columns * sizeof(double));
    memset(head.room.dk, 0, (size_t)(keys->rows * keys->columns) * sizeof(double));
    memset(head.room.dv, 0, (size_t)(values->rows * values->columns) * sizeof(double));
    for (int64_t query = 0; query < head.of[ATTENTION_Q].rows; query++)
        go_back_from_query(&head, query);
    for (int64_t key = 0; key < keys->rows; key++) {
        write_row(&head, ATTENTION_DK, key, head.room.dk + key * keys->columns, head.scale);
        write_row(&head, ATTENTION_DV, key, head.room.dv + key * values->columns, 1);
    }
}

size_t measure_attention(const Call *call)
{
    return room_bytes(call) * (size_t)parallel_threads();
}

Status run_attention(const Job *job)
{
    parallel_for(count_heads(&job->call), job->call.kind == CALL_ATTENTION ? forward_task : backward_task,
                 job);
    return STATUS_OK;
}
