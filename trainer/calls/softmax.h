/* The softmax of each row. */
#ifndef TRAINER_CALLS_SOFTMAX_H
#define TRAINER_CALLS_SOFTMAX_H

#include "trainer/calls/common.h"

/* y = exp(x), with each row scaled to a sum of 1. Both are fp32 or both T, and y may be x. */
enum { SOFTMAX_X, SOFTMAX_Y };

#define SOFTMAX_CALLS(ROW, PORTABLE_ROW) \
    PORTABLE_ROW(CALL_SOFTMAX, softmax, IN("x"), OUT("y", .over = BIT(SOFTMAX_X)))

#endif

#ifdef PORTABLE_KERNELS

#include "trainer/calls/elementary.h"

PORTABLE int64_t softmax_items(const Call *call)
{
    return tensor_rows(&call->operands[SOFTMAX_X]);
}

PORTABLE void softmax_item(const Call *call, int64_t item)
{
    int64_t first = item * tensor_channels(&call->operands[SOFTMAX_X]);
    int64_t end = first + tensor_channels(&call->operands[SOFTMAX_X]);
    float greatest = operand_load(call, SOFTMAX_X, first);
    for (int64_t i = first + 1; i < end; i++) {
        float x = operand_load(call, SOFTMAX_X, i);
        greatest = x > greatest ? x : greatest;
    }
    float total = 0;
    for (int64_t i = first; i < end; i++)
        total += exponential(operand_load(call, SOFTMAX_X, i) - greatest);
    for (int64_t i = first; i < end; i++)
        operand_store(call, SOFTMAX_Y, i, exponential(operand_load(call, SOFTMAX_X, i) - greatest) / total);
}

#endif
