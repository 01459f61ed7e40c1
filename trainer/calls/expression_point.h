/* An expression at one point, which is all that the plain kernels know of it.
 *
 * A point has two numbers, each of which counts in row-major order. Its `addend` runs along the axes that the
 * sum closes, and its `place` along the others. Without a sum, every place has one addend. */
#ifndef TRAINER_CALLS_EXPRESSION_POINT_H
#define TRAINER_CALLS_EXPRESSION_POINT_H

#include "trainer/calls/elements.h"
#include "trainer/calls/portable.h"

typedef struct {
    int64_t place;
    int64_t addend;
} ExpressionPoint;

/* Which element of each operand a point is. */
typedef struct {
    int64_t of[EXPRESSION_OPERANDS];
} ExpressionElements;

PORTABLE bool expression_closes(const Call *call, int axis)
{
    return call->operands[EXPRESSION_SUM].type != DTYPE_NONE &&
           call->params.expression.indexers[EXPRESSION_SUM].strides[axis] == 0;
}

/* How many places there are, and how many addends each has. */
PORTABLE ExpressionPoint expression_extent(const Call *call)
{
    const Shape *space = &call->params.expression.space;
    ExpressionPoint extent = {1, 1};
    for (int axis = 0; axis < space->rank; axis++) {
        extent.place *= expression_closes(call, axis) ? 1 : space->dims[axis];
        extent.addend *= expression_closes(call, axis) ? space->dims[axis] : 1;
    }
    return extent;
}

PORTABLE ExpressionElements expression_locate(const Call *call, ExpressionPoint point)
{
    const ExpressionParams *params = &call->params.expression;
    ExpressionElements elements;
    for (int operand = 0; operand < EXPRESSION_OPERANDS; operand++)
        elements.of[operand] = params->indexers[operand].offset;
    for (int axis = params->space.rank - 1; axis >= 0; axis--) {
        bool closed = expression_closes(call, axis);
        int64_t number = closed ? point.addend : point.place;
        int64_t rest = axis > 0 ? number / params->space.dims[axis] : 0;
        int64_t coordinate = number - rest * params->space.dims[axis];
        for (int operand = 0; operand < EXPRESSION_OPERANDS; operand++)
            elements.of[operand] += coordinate * params->indexers[operand].strides[axis];
        point.addend = closed ? rest : point.addend;
        point.place = closed ? point.place : rest;
    }
    return elements;
}

PORTABLE float expression_load(const Call *call, int input, int64_t index)
{
    const Tensor *tensor = &call->operands[input];
    return tensor->type == DTYPE_U8 ? ((const uint8_t *)tensor->data)[index]
                                    : operand_load(call, input, index);
}

/* Room for EXPRESSION_TERMS values. A GPU's threads interleave theirs. */
typedef struct {
    float *values;
    int stride;
} ExpressionTerms;

PORTABLE float expression_term(ExpressionTerms terms, int term)
{
    return term == NO_TERM ? 0 : terms.values[term * terms.stride];
}

PORTABLE float expression_step(const ExpressionStep *step, ExpressionTerms terms)
{
    if (step->element == STEP_CONSTANT)
        return step->constant;
    return element_apply((Element)step->element, (Formula)step->formula,
                         expression_term(terms, step->arguments[ARGUMENT_A]),
                         expression_term(terms, step->arguments[ARGUMENT_B]),
                         expression_term(terms, step->arguments[ARGUMENT_Y]),
                         expression_term(terms, step->arguments[ARGUMENT_DY]));
}

/* Stores the point's outputs, and returns what it adds to the sum. */
PORTABLE float expression_evaluate(const Call *call, ExpressionPoint point, ExpressionTerms terms)
{
    const ExpressionParams *params = &call->params.expression;
    const Tensor *operands = call->operands;
    ExpressionElements elements = expression_locate(call, point);
    for (int input = 0; input < EXPRESSION_INPUTS; input++)
        if (operands[input].type != DTYPE_NONE)
            terms.values[input * terms.stride] = expression_load(call, input, elements.of[input]);
    for (int i = 0; i < params->step_count; i++)
        terms.values[(EXPRESSION_INPUTS + i) * terms.stride] = expression_step(&params->steps[i], terms);
    for (int output = EXPRESSION_OUTPUT; output < EXPRESSION_SUM; output++)
        if (operands[output].type != DTYPE_NONE)
            operand_store(call, output, elements.of[output],
                          expression_term(terms, params->results[output - EXPRESSION_OUTPUT]));
    bool sums = operands[EXPRESSION_SUM].type != DTYPE_NONE;
    return expression_term(terms, sums ? params->results[EXPRESSION_OUTPUTS] : (int)NO_TERM);
}

/* Stores a place's sum, given the total of its addends. */
PORTABLE void expression_close(const Call *call, int64_t place, float total)
{
    const ExpressionParams *params = &call->params.expression;
    ExpressionPoint point = {place, 0};
    int64_t index = expression_locate(call, point).of[EXPRESSION_SUM];
    float before = params->accumulate ? operand_load(call, EXPRESSION_SUM, index) : 0;
    operand_store(call, EXPRESSION_SUM, index, params->scale * total + before);
}

#endif
