/* The state that follows the weights from step to step: moving averages and queues. */
#ifndef TRAINER_CALLS_HISTORY_H
#define TRAINER_CALLS_HISTORY_H

#include "trainer/calls/common.h"

/* y = params.value * y + (1 - params.value) * x, in fp32, unless skip [1] is other than 0. */
enum { AVERAGE_X, AVERAGE_SKIP, AVERAGE_Y };

/* Unless skip [1] is other than 0, x [B, D] replaces B of the K >= B rows of queue, from row
 * (updates - 1) * B on and going round. Each is fp32 or T, and updates is an i64 scalar. */
enum { ENQUEUE_X, ENQUEUE_UPDATES, ENQUEUE_SKIP, ENQUEUE_QUEUE };

/* clang-format off */
#define HISTORY_CALLS(ROW, PORTABLE_ROW)                                \
    PORTABLE_ROW(CALL_AVERAGE, average, IN("x"), IN("skip"), BOTH("y")) \
    PORTABLE_ROW(CALL_ENQUEUE, enqueue, IN("x"), IN("updates"), IN("skip"), BOTH("queue"))
/* clang-format on */

#endif

#ifdef PORTABLE_KERNELS

#include "trainer/calls/optimizer_maths.h"

PORTABLE int64_t average_items(const Call *call)
{
    return tensor_count(&call->operands[AVERAGE_Y]);
}

PORTABLE void average_item(const Call *call, int64_t item)
{
    float *y = operand_floats(call, AVERAGE_Y) + item;
    float moved = update_average(*y, operand_floats(call, AVERAGE_X)[item], call->params.value);
    *y = *operand_floats(call, AVERAGE_SKIP) == 0 ? moved : *y;
}

PORTABLE int64_t enqueue_items(const Call *call)
{
    return tensor_count(&call->operands[ENQUEUE_X]);
}

PORTABLE void enqueue_item(const Call *call, int64_t item)
{
    if (*operand_floats(call, ENQUEUE_SKIP) != 0)
        return;
    int64_t capacity = tensor_count(&call->operands[ENQUEUE_QUEUE]);
    int64_t earlier = *(const int64_t *)call->operands[ENQUEUE_UPDATES].data - 1;
    int64_t place = (earlier % capacity * enqueue_items(call) + item) % capacity;
    operand_store(call, ENQUEUE_QUEUE, place, operand_load(call, ENQUEUE_X, item));
}

#endif
