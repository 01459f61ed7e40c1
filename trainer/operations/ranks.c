/* Operations across the ranks. Every rank's loss depends on each one's part, so gradients are summed too. */
#include <sys/param.h>

#include "trainer/compiler/lower.h"
#include "trainer/operations/operations.h"

static const TaskContext *context_of(Value x)
{
    return &network_of(x)->source.context;
}

/* ---- The sum ---- */

static void reduce_shape(Node *node)
{
    node_yield(node, RESULT, DTYPE_F32, node->operands[ALL_REDUCE_X]->shape);
}

static void reduce_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    (void)node;
    dx[ALL_REDUCE_X] = sum_over_ranks(dy);
}

/* The call works in place. */
static void lower_reduce(Lowering *lowering, const Node *node)
{
    View sum = lower_output(lowering, node->operands[RESULT], AS_THEY_ARE);
    program_assign(lowering->program, lower_view(lowering, node->operands[ALL_REDUCE_X]), sum, false);
    EMIT(lowering->program, CALL_ALL_REDUCE, .operands = {[ALL_REDUCE_X] = sum});
}

static const Operation reduce_operation = {"all_reduce", reduce_shape, reduce_gradient,
                                           .lower = lower_reduce};

Value sum_over_ranks(Value x)
{
    return context_of(x)->ranks == 1
               ? x
               : APPLY(network_of(x), &reduce_operation, .operands = {[ALL_REDUCE_X] = x});
}

/* ---- Every rank's value, along a new first axis ---- */

static void gather_shape(Node *node)
{
    Value x = node->operands[ALL_GATHER_X];
    Shape shape = shape_at_rank(x->shape, x->shape.rank + 1);
    node_yield(node, ALL_GATHER_Y, x->type, shape_resize(shape, 0, context_of(x)->ranks));
}

static void gather_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    Value x = node->operands[ALL_GATHER_X];
    dx[ALL_GATHER_X] = reshape(slice(sum_over_ranks(dy), 0, context_of(x)->rank, 1), x->shape);
}

static const Operation gather_operation = {"all_gather", gather_shape, gather_gradient, .wants_fp32 = true,
                                           .call = CALL_ALL_GATHER};

Value gather_rows(Value x, double padding)
{
    const TaskContext *context = context_of(x);
    if (context->ranks == 1)
        return x;
    /* Every rank must send as many rows. */
    int64_t rows = MAX(batch_capacity(context->settings, context->ranks), value_samples(x));
    Value all =
        APPLY(network_of(x), &gather_operation, .operands = {[ALL_GATHER_X] = pad(x, 0, 0, rows, padding)});
    return reshape(all, SHAPE(context->ranks * rows, value_channels(x)));
}
