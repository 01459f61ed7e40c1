/* An operation is one row of rules. Nodes point to it, so a task can have its own without any table. */
#ifndef TRAINER_NETWORK_OPERATION_H
#define TRAINER_NETWORK_OPERATION_H

#include "trainer/network/network.h"

typedef struct Lowering Lowering;

#define OPERAND_BIT(place) (1U << (place))

struct Operation {
    const char *name;

    /* Calls node_yield for each output, and node_fail if the inputs do not suit. It runs again whenever their
     * types may have changed. */
    void (*shape)(Node *node);

    /* From the gradient of the result, those of the inputs, by operand and in any floating-point type. Those
     * that nobody wants are pruned, and one left NULL is zero. Without this rule, a gradient that arrives is
     * an error. */
    void (*gradient)(const Node *node, Value dy, Value dx[NODE_OPERANDS]);
    bool stops_gradient; /* the result counts as a constant */
    bool wants_fp32;     /* narrower inputs are widened for it */

    /* Emits the plain instructions (compiler/lower.h). Left NULL, that is the one call below. */
    void (*lower)(Lowering *lowering, const Node *node);

    /* It gets `attributes.call`, and dense operands. Inputs beyond its own are for the gradient rule. */
    CallKind call;
    bool channels_last; /* axis 1 of each operand goes last */
    unsigned filters;   /* operands that get the type of the first input, unless the backend casts weights */
    unsigned optional;  /* outputs that are left out if nothing reads them */

    /* Adds the attributes to a printed node, each after a space. May be NULL. */
    void (*describe)(const Node *node, Text *text);
};

/* For shape rules: `node->type` if it is set, else the narrowest floating-point type of the inputs. */
DType node_type(const Node *node);

#endif
