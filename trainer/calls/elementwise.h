/* Calls that work element by element. An output may be an input if their types are equal. */
#ifndef TRAINER_CALLS_ELEMENTWISE_H
#define TRAINER_CALLS_ELEMENTWISE_H

#include "trainer/calls/common.h"
#include "trainer/calls/expression.h"

/* y = value, in fp32 or T. */
enum { FILL_Y };

/* y = x, converting between fp32 and T if the types differ. Given `when` (fp32 [1]), nothing is written
 * while it is 0. */
enum { COPY_X, COPY_WHEN, COPY_Y };

/* y = x (fp32), bit for bit, and flag (fp32 [1]) = 1 if any element is infinite or NaN, otherwise 0. */
enum { COPY_FINITE_X, COPY_FINITE_Y, COPY_FINITE_FLAG };

/* CALL_EXPRESSION is described in expression.h. What its points miss of an output stays as it was. */
#define EXPRESSION_MISSES(operand) \
    (expression_reach(&params->expression, operand) < tensor_count(&call->operands[operand]))
#define EXPRESSION_OUT(name, index) \
    OUT(name, .reads = EXPRESSION_MISSES(EXPRESSION_OUTPUT + (index)), .over = BIT(EXPRESSION_INPUTS) - 1)

/* clang-format off */
#define ELEMENTWISE_PARAMS ExpressionParams expression;

#define ELEMENTWISE_CALLS(ROW, PORTABLE_ROW)                                                     \
    ROW(CALL_FILL, fill, OUT("y"))                                                               \
    ROW(CALL_COPY, copy, IN("x"), IN("when"), OUT("y", .reads = HAS(COPY_WHEN)))                 \
    ROW(CALL_COPY_FINITE, copy_finite, IN("x"), OUT("y"), OUT("flag"))                           \
    ROW(CALL_EXPRESSION, expression, IN("x0"), IN("x1"), IN("x2"), IN("x3"), IN("x4"), IN("x5"), \
        EXPRESSION_OUT("y0", 0), EXPRESSION_OUT("y1", 1), EXPRESSION_OUT("y2", 2),               \
        OUT("sum", .reads = params->expression.accumulate || EXPRESSION_MISSES(EXPRESSION_SUM)))
/* clang-format on */

#endif
