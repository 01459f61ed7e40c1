/* Scaled dot-product attention, whose scores are never kept from one call to the next. */
#ifndef TRAINER_CALLS_ATTENTION_H
#define TRAINER_CALLS_ATTENTION_H

#include "trainer/calls/common.h"

/* Each head of each sample has its own matrices: q [L, E], k [S, E], v [S, V], bias? [L, S] and y [L, V].
 *
 *     scores     = scale * q k^T + bias
 *     log_totals = log(the sum of exp(scores) along each row)      [L, 1]
 *     weights    = exp(scores - log_totals)
 *     y          = weights v
 *
 * A bias of minus infinity hides a key. If it hides them all from a query, that gets a y and a log_total of
 * 0. CALL_ATTENTION may do without `log_totals`. CALL_ATTENTION_BACKWARD reads them and y, and gives
 *
 *     dscores?   = weights * (dy v^T - the sum of dy * y along each row)
 *     dq         = scale * dscores k
 *     dk         = scale * dscores^T q
 *     dv         = weights^T dy
 *
 * `log_totals` are fp32 and the rest T, to which the weights and dscores may be rounded too. */
enum {
    ATTENTION_Q,
    ATTENTION_K,
    ATTENTION_V,
    ATTENTION_BIAS,
    ATTENTION_Y,
    ATTENTION_LOG_TOTALS,
    ATTENTION_DY,
    ATTENTION_DQ,
    ATTENTION_DK,
    ATTENTION_DV,
    ATTENTION_DSCORES,
    ATTENTION_OPERANDS
};

/* An operand is a flat array, and these say where in it a row of a matrix begins. So several may be
 * interleaved, and what lies between an output's rows is left as it is. Only the bias may have one row in
 * place of several, or rows that overlap. `log_totals` and `dscores` are dense. */
typedef struct {
    int64_t offset;
    int64_t sample;
    int64_t head;
    int64_t row;
} HeadStrides;

typedef struct {
    int64_t samples;
    int64_t heads;
    int64_t queries;     /* L */
    int64_t keys;        /* S */
    int64_t key_width;   /* E */
    int64_t value_width; /* V */
    HeadStrides strides[ATTENTION_OPERANDS];
    float scale;
} AttentionParams;

PORTABLE int64_t attention_rows(const AttentionParams *params, int operand)
{
    bool by_key = operand == ATTENTION_K || operand == ATTENTION_V || operand == ATTENTION_DK ||
                  operand == ATTENTION_DV;
    return by_key ? params->keys : params->queries;
}

PORTABLE int64_t attention_columns(const AttentionParams *params, int operand)
{
    switch (operand) {
    case ATTENTION_Q:
    case ATTENTION_K:
    case ATTENTION_DQ:
    case ATTENTION_DK:
        return params->key_width;
    case ATTENTION_BIAS:
    case ATTENTION_DSCORES:
        return params->keys;
    case ATTENTION_LOG_TOTALS:
        return 1;
    default:
        return params->value_width;
    }
}

PORTABLE int64_t head_row_at(const HeadStrides *strides, int64_t sample, int64_t head, int64_t row)
{
    return strides->offset + sample * strides->sample + head * strides->head + row * strides->row;
}

/* How many of an output's elements are written. */
static inline int64_t attention_reach(const AttentionParams *params, int operand)
{
    return params->samples * params->heads * attention_rows(params, operand) *
           attention_columns(params, operand);
}

#define ATTENTION_OUT(name, operand) \
    OUT(name, .reads = attention_reach(&params->attention, operand) < tensor_count(&call->operands[operand]))

/* clang-format off */
#define ATTENTION_PARAMS AttentionParams attention;

#define ATTENTION_CALLS(ROW, PORTABLE_ROW)                                                              \
    ROW(CALL_ATTENTION, attention,                                                                      \
        IN("q"), IN("k"), IN("v"), IN("bias"), ATTENTION_OUT("y", ATTENTION_Y), OUT("log_totals"))      \
    ROW(CALL_ATTENTION_BACKWARD, attention_backward,                                                    \
        IN("q"), IN("k"), IN("v"), IN("bias"), IN("y"), IN("log_totals"), IN("dy"),                     \
        ATTENTION_OUT("dq", ATTENTION_DQ), ATTENTION_OUT("dk", ATTENTION_DK),                           \
        ATTENTION_OUT("dv", ATTENTION_DV), OUT("dscores"))
/* clang-format on */

#endif
