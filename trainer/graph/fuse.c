/* Merges neighbouring operations, so that activations cross the memory bus fewer times. */
#include "trainer/graph/compile.h"

enum { NO_OPERAND = -1 };

/* An operation that can end in activation(... + residual). */
typedef struct {
    int output;
    int residual;
    Activation *activation;
} Tail;

/* `activation` is NULL if the node has no such tail. */
static Tail tail_of(Node *node)
{
    switch (node->kind) {
    case CALL_CONV:
        return (Tail){CONV_Y, CONV_RESIDUAL, &node->params.conv.activation};
    case CALL_NORM_APPLY:
        return (Tail){NORM_APPLY_Y, NORM_APPLY_RESIDUAL, &node->params.norm.activation};
    case CALL_ADD:
        return (Tail){ADD_Y, NO_OPERAND, &node->params.activation};
    default:
        return (Tail){0};
    }
}

/* The node that makes x, if x has one reader and the node has no activation yet. */
static Node *open_writer(Value x)
{
    if (x != x->root || x->region != REGION_ARENA || x->readers != 1 || x->writers != 1)
        return NULL;
    Tail tail = tail_of(x->writer);
    return tail.activation && *tail.activation == ACTIVATION_NONE ? x->writer : NULL;
}

/* `writer` takes the place and the output of `reader`. */
static void absorb(Graph *graph, Node *writer, Node *reader, Value y)
{
    writer->operands[tail_of(writer).output] = y;
    y->root->writer = writer;
    graph_move(graph, writer, reader);
    graph_remove(graph, reader);
}

static bool fuse_addition(Graph *graph, Node *addition, int term, int other)
{
    Node *writer = open_writer(addition->operands[term]);
    if (!writer)
        return false;
    Tail tail = tail_of(writer);
    if (tail.residual == NO_OPERAND || writer->operands[tail.residual])
        return false;
    writer->operands[tail.residual] = addition->operands[other];
    absorb(graph, writer, addition, addition->operands[ADD_Y]);
    return true;
}

/* The backward pass tells the slope from the output, or recomputes a norm layer's. */
static bool slope_survives(const Node *writer, Activation activation)
{
    return activation != ACTIVATION_SILU ||
           (writer->kind == CALL_NORM_APPLY && !writer->operands[NORM_APPLY_RESIDUAL]);
}

static void fuse_activation(Graph *graph, Node *node)
{
    Node *writer = open_writer(node->operands[ACTIVATE_X]);
    if (!writer || (graph_trains(graph) && !slope_survives(writer, node->params.activation)))
        return;
    *tail_of(writer).activation = node->params.activation;
    absorb(graph, writer, node, node->operands[ACTIVATE_Y]);
}

void graph_fuse(Graph *graph)
{
    graph_count_uses(graph);
    for (Node *node = graph->first, *next = NULL; node; node = next) {
        next = node->next;
        if (node->kind == CALL_ACTIVATE)
            fuse_activation(graph, node);
        else if (node->kind == CALL_ADD && !fuse_addition(graph, node, ADD_A, ADD_B))
            fuse_addition(graph, node, ADD_B, ADD_A);
    }
}

static void fold_norm(Graph *graph, Node *norm)
{
    Node *conv = open_writer(norm->operands[NORM_APPLY_X]);
    if (!conv || conv->kind != CALL_CONV || conv->operands[CONV_RESIDUAL] ||
        !conv->operands[CONV_W]->variable)
        return;
    Value w = value_like(conv->operands[CONV_W]);
    Value bias = value_new(graph, DTYPE_F32, SHAPE(w->shape.dims[0]));
    graph->layer = norm->layer;
    Node *fold = EMIT(graph, CALL_NORM_FOLD, .params.norm.epsilon = norm->params.norm.epsilon,
                      .operands = {[NORM_FOLD_W] = value_of_variable(graph, conv->operands[CONV_W]->variable),
                                   [NORM_FOLD_BIAS] = conv->operands[CONV_BIAS],
                                   [NORM_FOLD_COEFFICIENTS] = norm->operands[NORM_APPLY_COEFFICIENTS],
                                   [NORM_FOLD_FOLDED_W] = w,
                                   [NORM_FOLD_FOLDED_BIAS] = bias});
    graph_move(graph, fold, norm->previous);
    conv->operands[CONV_W] = w;
    conv->operands[CONV_BIAS] = bias;
    conv->operands[CONV_RESIDUAL] = norm->operands[NORM_APPLY_RESIDUAL];
    conv->params.conv.activation = norm->params.norm.activation;
    absorb(graph, conv, norm, norm->operands[NORM_APPLY_Y]);
}

void graph_fold_norms(Graph *graph)
{
    graph_count_uses(graph);
    for (Node *node = graph->first, *next = NULL; node; node = next) {
        next = node->next;
        if (node->kind == CALL_NORM_APPLY)
            fold_norm(graph, node);
    }
}
