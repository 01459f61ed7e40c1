/* Expressions the plain way: point by point. */
#include "trainer/calls/expression_point.h"
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/parallel.h"

static int64_t places_per_task(ExpressionPoint extent)
{
    return divide_up(PARALLEL_GRAIN, greater(extent.addend, 1));
}

static void places_task(const void *context, int64_t task)
{
    const Call *call = context;
    ExpressionPoint extent = expression_extent(call);
    int64_t end = lesser((task + 1) * places_per_task(extent), extent.place);
    float terms[EXPRESSION_TERMS] = {0};
    for (int64_t place = task * places_per_task(extent); place < end; place++) {
        double total = 0;
        for (int64_t addend = 0; addend < extent.addend; addend++)
            total += expression_evaluate(call, (ExpressionPoint){place, addend}, (ExpressionTerms){terms, 1});
        if (tensor_present(&call->operands[EXPRESSION_SUM]))
            expression_close(call, place, (float)total);
    }
}

Status run_expression(const Job *job)
{
    ExpressionPoint extent = expression_extent(&job->call);
    parallel_for(divide_up(extent.place, places_per_task(extent)), places_task, &job->call);
    return STATUS_OK;
}
