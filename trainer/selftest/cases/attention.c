/* Cases of attention. */
#include "trainer/selftest/cases.h"

/* n samples of d heads, with h queries and w keys of width c, and values of width k. */
static const Size sizes[] = {
    {.n = 2, .d = 3, .h = 5, .w = 7, .c = 3, .k = 5},
    {.n = 2, .d = 2, .h = 17, .w = 17, .c = 20, .k = 20},
    {.n = 1, .d = 1, .h = 1, .w = 1, .c = 1, .k = 1},
    {.n = 2, .d = 2, .h = 1, .w = 33, .c = 16, .k = 16},
    {.n = 3, .d = 2, .h = 9, .w = 1, .c = 7, .k = 2},
    /* Only these three suit cuDNN, which compiles a kernel for each trial. */
    {.n = 2, .d = 2, .h = 21, .w = 11, .c = 24, .k = 72},
    {.n = 1, .d = 1, .h = 65, .w = 67, .c = 32, .k = 32},
    {.n = 2, .d = 2, .h = 19, .w = 140, .c = 64, .k = 64},
    /* Several tiles each way, and more scores than one multiprocessor takes at once. */
    {.n = 3, .d = 1, .h = 75, .w = 331, .c = 2, .k = 3},
    {0},
};

/* Where heads and tokens lie. */
typedef enum { HEADS_APART, PACKED, TOKENS_FIRST, ARRANGEMENTS } Arrangement;
/* What a bias has its own elements for, besides the keys. */
typedef enum { BY_ALL, BY_HEAD_AND_QUERY, BY_SAMPLE_AND_QUERY, BY_SAMPLE, SPREADS } Spread;

/* PACKED is as one of three parts of a layer's output. */
static HeadStrides strides_in(Arrangement arrangement, const AttentionParams *params, int operand)
{
    int64_t rows = attention_rows(params, operand);
    int64_t columns = attention_columns(params, operand);
    int64_t token = params->heads * columns;
    if (arrangement == HEADS_APART)
        return (HeadStrides){0, rows * token, rows * columns, columns};
    if (arrangement == PACKED)
        return (HeadStrides){operand % 3 * token, rows * 3 * token, columns, 3 * token};
    return (HeadStrides){0, token, columns, params->samples * token};
}

static HeadStrides bias_strides(Spread spread, const AttentionParams *params)
{
    HeadStrides strides = {.row = spread == BY_SAMPLE ? 0 : params->keys};
    int64_t matrix = spread == BY_SAMPLE ? params->keys : params->queries * params->keys;
    strides.head = spread == BY_ALL || spread == BY_HEAD_AND_QUERY ? matrix : 0;
    strides.sample = spread == BY_ALL ? params->heads * matrix : spread == BY_HEAD_AND_QUERY ? 0 : matrix;
    return strides;
}

static bool choose(Call *call, const Size *size, int choice)
{
    AttentionParams *params = &call->params.attention;
    *params = (AttentionParams){
        size->n, size->d, size->h, size->w, size->c, size->k, .scale = (float)(0.9 / sqrt(size->c))};
    for (int i = 0; i < ATTENTION_OPERANDS; i++) {
        if (!tensor_present(&call->operands[i]))
            continue;
        bool dense = i == ATTENTION_LOG_TOTALS || i == ATTENTION_DSCORES;
        HeadStrides *strides = &params->strides[i];
        *strides = i == ATTENTION_BIAS ? bias_strides((Spread)choice, params)
                                       : strides_in(dense ? HEADS_APART : choice % ARRANGEMENTS, params, i);
        int64_t last =
            head_row_at(strides, params->samples - 1, params->heads - 1, attention_rows(params, i) - 1);
        call->operands[i].shape = SHAPE(last + attention_columns(params, i));
    }
    return true;
}

/* A query, by its number through all heads and samples, and where the operands' rows for its head are. */
typedef struct {
    const AttentionParams *params;
    int64_t sample;
    int64_t head;
    int64_t row;
} Query;

static int64_t count_queries(const Call *call)
{
    return attention_reach(&call->params.attention, ATTENTION_LOG_TOTALS);
}

static Query query_at(const Call *call, int64_t index)
{
    const AttentionParams *params = &call->params.attention;
    return (Query){params, index / params->queries / params->heads, index / params->queries % params->heads,
                   index % params->queries};
}

static int64_t place(Query query, int operand, int64_t row)
{
    const HeadStrides *strides = &query.params->strides[operand];
    return strides->offset + query.sample * strides->sample + query.head * strides->head + row * strides->row;
}

static double score(const Call *call, Query query, int64_t key)
{
    const Tensor *operands = call->operands;
    double product = 0;
    for (int64_t i = 0; i < query.params->key_width; i++)
        product += element_get(&operands[ATTENTION_Q], place(query, ATTENTION_Q, query.row) + i) *
                   element_get(&operands[ATTENTION_K], place(query, ATTENTION_K, key) + i);
    const Tensor *bias = &operands[ATTENTION_BIAS];
    return query.params->scale * product +
           (tensor_present(bias) ? element_get(bias, place(query, ATTENTION_BIAS, query.row) + key) : 0);
}

static double log_total(const Call *call, Query query)
{
    double total = 0;
    for (int64_t key = 0; key < query.params->keys; key++)
        total += exp(score(call, query, key));
    return total > 0 ? log(total) : 0;
}

/* Masks hide keys by either of two numbers. */
static double content_bias(Random *random, const Size *size)
{
    enum { ONE_IN = 8, SWIN_MASK = -100 };
    uint64_t draw = random_below(random, ONE_IN);
    return draw == 0                       ? -INFINITY
           : draw == 1 && size->w > ONE_IN ? SWIN_MASK
                                           : 2 * content_smooth(random, size);
}

/* The first query sees no key, and the last none of the first half. Only the log_totals must suit the scores,
 * or the weights would be out of all proportion. */
static void arrange(const Call *call, Random *random, int choice)
{
    (void)random, (void)choice;
    const Tensor *bias = &call->operands[ATTENTION_BIAS];
    int64_t keys = call->params.attention.keys;
    Query last = query_at(call, count_queries(call) - 1);
    for (int64_t key = 0; tensor_present(bias) && key < keys; key++) {
        element_set(bias, key, -INFINITY);
        if (key <= keys / 2)
            element_set(bias, place(last, ATTENTION_BIAS, last.row) + key, -INFINITY);
    }
    for (int64_t i = 0; call->kind == CALL_ATTENTION_BACKWARD && i < count_queries(call); i++)
        element_set(&call->operands[ATTENTION_LOG_TOTALS], i, log_total(call, query_at(call, i)));
}

static void clear(const Call *call, double *const v[], int operand)
{
    const AttentionParams *params = &call->params.attention;
    for (int64_t first = 0; first < count_queries(call); first += params->queries)
        for (int64_t row = 0; row < attention_rows(params, operand); row++)
            memset(v[operand] + place(query_at(call, first), operand, row), 0,
                   (size_t)attention_columns(params, operand) * sizeof(double));
}

static void add_scaled(double *to, double factor, const double *from, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] += factor * from[i];
}

static void forward(const Call *call, double *const v[])
{
    clear(call, v, ATTENTION_Y);
    for (int64_t i = 0; i < count_queries(call); i++) {
        Query query = query_at(call, i);
        double level = log_total(call, query);
        for (int64_t key = 0; key < query.params->keys; key++)
            add_scaled(v[ATTENTION_Y] + place(query, ATTENTION_Y, query.row),
                       exp(score(call, query, key) - level), v[ATTENTION_V] + place(query, ATTENTION_V, key),
                       query.params->value_width);
        if (v[ATTENTION_LOG_TOTALS])
            v[ATTENTION_LOG_TOTALS][i] = level;
    }
}

static void backward(const Call *call, double *const v[])
{
    const AttentionParams *params = &call->params.attention;
    for (int operand = ATTENTION_DQ; operand <= ATTENTION_DV; operand++)
        clear(call, v, operand);
    for (int64_t i = 0; i < count_queries(call); i++) {
        Query query = query_at(call, i);
        const double *y = v[ATTENTION_Y] + place(query, ATTENTION_Y, query.row);
        const double *dy = v[ATTENTION_DY] + place(query, ATTENTION_DY, query.row);
        for (int64_t key = 0; key < params->keys; key++) {
            double weight = exp(score(call, query, key) - v[ATTENTION_LOG_TOTALS][i]);
            double dscore = 0;
            for (int64_t j = 0; j < params->value_width; j++)
                dscore += weight * dy[j] * (v[ATTENTION_V][place(query, ATTENTION_V, key) + j] - y[j]);
            add_scaled(v[ATTENTION_DQ] + place(query, ATTENTION_DQ, query.row), params->scale * dscore,
                       v[ATTENTION_K] + place(query, ATTENTION_K, key), params->key_width);
            add_scaled(v[ATTENTION_DK] + place(query, ATTENTION_DK, key), params->scale * dscore,
                       v[ATTENTION_Q] + place(query, ATTENTION_Q, query.row), params->key_width);
            add_scaled(v[ATTENTION_DV] + place(query, ATTENTION_DV, key), weight, dy, params->value_width);
            if (v[ATTENTION_DSCORES])
                v[ATTENTION_DSCORES][i * params->keys + key] = dscore;
        }
    }
}

/* Between an output's rows, where it would set the yardstick. */
static double content_gap(Random *random, const Size *size)
{
    return content_smooth(random, size) / 64;
}

/* `choose` gives the shapes. A fast method takes all of a size or none, so a bias and the gradient of the
 * scores have cases of their own. */
/* clang-format off */
#define INPUTS [ATTENTION_Q] = {AS_T, ""}, [ATTENTION_K] = {AS_T, ""}, [ATTENTION_V] = {AS_T, ""}
#define BIAS [ATTENTION_BIAS] = {AS_T, "", content_bias}
#define FORWARD(count, ...)                                                                                 \
    {CALL_ATTENTION, sizes, .reference = forward, .choices = (count), .choose = choose, .arrange = arrange, \
     .rounds_midway = true, .inner_products = 1, .operands = {                                              \
        INPUTS, [ATTENTION_Y] = {AS_T, "", content_gap}, __VA_ARGS__}}
#define BACKWARD(count, ...)                                                                                \
    {CALL_ATTENTION_BACKWARD, sizes, .reference = backward, .choices = (count), .choose = choose,           \
     .arrange = arrange, .rounds_midway = true, .inner_products = 2, .operands = {                          \
        INPUTS, [ATTENTION_Y] = {AS_T, ""}, [ATTENTION_LOG_TOTALS] = {AS_F32, ""},                          \
        [ATTENTION_DY] = {AS_T, ""}, [ATTENTION_DQ] = {AS_T, "", content_gap},                              \
        [ATTENTION_DK] = {AS_T, "", content_gap}, [ATTENTION_DV] = {AS_T, "", content_gap}, __VA_ARGS__}}

const Case attention_cases[] = {
    FORWARD(ARRANGEMENTS, [ATTENTION_LOG_TOTALS] = {AS_F32, "", .optional = true}),
    FORWARD(SPREADS, BIAS, [ATTENTION_LOG_TOTALS] = {AS_F32, ""}),
    BACKWARD(ARRANGEMENTS, ),
    BACKWARD(SPREADS, BIAS),
    BACKWARD(SPREADS, BIAS, [ATTENTION_DSCORES] = {AS_T, ""}),
    {0},
};
/* clang-format on */
