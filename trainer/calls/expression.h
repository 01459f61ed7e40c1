/* The call into which the compiler fuses all element-wise work: arithmetic, conversions, copies between
 * layouts, broadcasts, and a closing sum.
 *
 * At each point of a space of up to 8 axes it reads its inputs, takes its steps in fp32, and stores some of
 * the results. Its operands are flat arrays, and each has an indexer that says where in it a point lies. */
#ifndef TRAINER_CALLS_EXPRESSION_H
#define TRAINER_CALLS_EXPRESSION_H

#include "base/dtype.h"

enum { EXPRESSION_INPUTS = 6, EXPRESSION_OUTPUTS = 3, EXPRESSION_STEPS = 24 };

/* The operands, any of which may be absent. Each is fp32 or T, and an input may also be u8.
 *
 * No two points share a place in an output, and what no point reaches is left as it is. An output may lie
 * over an input of its type and indexer: a point's inputs are all read before any of its outputs is stored.
 *
 * The sum gets `scale` times the total of the points that share a place, in an order that depends on the
 * parameters alone. Those points differ along the axes where its stride is 0. It overlaps nothing. */
enum {
    EXPRESSION_INPUT,
    EXPRESSION_OUTPUT = EXPRESSION_INPUT + EXPRESSION_INPUTS,
    EXPRESSION_SUM = EXPRESSION_OUTPUT + EXPRESSION_OUTPUTS,
    EXPRESSION_OPERANDS
};

/* Point p is element offset + the sum of p[axis] * strides[axis]. Nothing here is negative. */
typedef struct {
    int64_t offset;
    int64_t strides[SHAPE_MAX_RANK];
} Indexer;

/* Terms are numbered: the inputs, and then the steps' results. */
enum { EXPRESSION_TERMS = EXPRESSION_INPUTS + EXPRESSION_STEPS, NO_TERM = 255 };

/* In place of an Element: the step's result is its constant. */
enum { STEP_CONSTANT = 255 };

/* One formula of elements.h. */
typedef struct {
    uint8_t element;
    uint8_t formula;
    uint8_t arguments[4]; /* earlier terms, by Argument; NO_TERM for those that the formula does not name */
    float constant;
} ExpressionStep;

/* Kernels take any parameters, but need be fast only for what the compiler makes: axes of size 1 are gone,
 * neighbours are one axis if every indexer allows it, and they are in the memory order of the first output,
 * or without one of the largest input. A space may have no axis, and is then one point. */
typedef struct {
    Shape space;
    Indexer indexers[EXPRESSION_OPERANDS];
    int step_count;
    ExpressionStep steps[EXPRESSION_STEPS];
    uint8_t results[EXPRESSION_OUTPUTS + 1]; /* the terms that the outputs and the sum take */
    float scale;
    bool accumulate; /* add to the sum */
} ExpressionParams;

/* How many of the operand's elements the points reach. If that is not all, an output is ACCESS_UPDATE. */
static inline int64_t expression_reach(const ExpressionParams *params, int operand)
{
    int64_t count = 1;
    for (int axis = 0; axis < params->space.rank; axis++)
        count *= params->indexers[operand].strides[axis] ? params->space.dims[axis] : 1;
    return count;
}

#endif
