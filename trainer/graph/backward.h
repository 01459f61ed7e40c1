/* What a gradient rule works with. A rule appends the nodes that turn the gradient of one forward node's
 * output into those of its inputs. It may add optional outputs to the forward node, to remember things by. */
#ifndef TRAINER_GRAPH_BACKWARD_H
#define TRAINER_GRAPH_BACKWARD_H

#include "trainer/graph/graph.h"

typedef struct {
    Graph *graph;
    bool *started; /* by variable: its gradient holds something that later terms must be added to */
} Backward;

typedef void GradientRule(Backward *backward, Node *node);

/* NULL for an operation that has no gradient. */
GradientRule *gradient_rule(CallKind kind);

/* The rules that lie beside their layers, in maps.c and points.c. */
GradientRule map_rule, noise_rule, symmetrize_rule, density_bits_rule;
GradientRule sparse_conv_rule, gather_rule, segment_max_rule, unit_rows_rule;

/* Whether the loss is to be differentiated by x, which may be NULL. */
bool wants_gradient(Value x);

/* The whole gradient of a node's output. Others may read it too, so it must not be changed. */
Value gradient_of(Value y);

/* The same as one or two terms, for an operation that can add them as it reads. */
void gradient_terms(Value y, Value terms[2]);

/* Adds a term to the gradient of x, if that is wanted. */
void gradient_add(Backward *backward, Value x, Value term);

/* The same for the sum of several terms, which are the rows of `rows`. */
void gradient_add_rows(Backward *backward, Value x, Value rows);

/* For operations that can accumulate: where to write a term of x's gradient, with `*adds` set if the
 * operation must add to what is there. A parameter's term goes straight to its place. Pass the result
 * to gradient_add once it has been written. */
Value gradient_target(Backward *backward, Value x, DType type, bool *adds);

#endif
