/* The operations on rows that index tables pick, each with its gradient. */
#include "tasks/contrast/trainer/points.h"

#include <math.h>

/* ---- Sparse convolution. Attribute: `call.sparse`. ---- */

/* Beyond the call's operands, for the gradient. */
enum { REVERSE_TABLE = SPARSE_CONV_Y + 1, REVERSE_LIVE };

static Value convolve_sparse(Value x, Value w, SparseTable table, SparseTable reverse, SparseParams params);

static void weights_shape(Node *node)
{
    node_yield(node, SPARSE_WEIGHTS_DW, DTYPE_F32, node->shape);
}

static const Operation weights_operation = {"sparse_conv_weights", weights_shape,
                                            .call = CALL_SPARSE_CONV_WEIGHTS, .channels_last = true};

static Value weights_gradient(Value x, Value dy, SparseTable table, Value w)
{
    return APPLY(network_of(x), &weights_operation, .operands = {x, dy, table.entries, table.live},
                 .shape = w->shape);
}

static void conv_shape(Node *node)
{
    Value x = node->operands[SPARSE_CONV_X];
    Value table = node->operands[SPARSE_CONV_TABLE];
    int64_t channels =
        node->operands[SPARSE_CONV_W]->shape.dims[node->attributes.call.sparse.transposed ? 1 : 0];
    node_yield(node, SPARSE_CONV_Y, x->type, SHAPE((table ? table : x)->shape.dims[0], channels));
}

/* Transposed weights are those of the convolution that runs the other way. Within one set of sites, a site is
 * to its neighbour what the neighbour is to it at the opposite tap. */
static void conv_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    Value x = node->operands[SPARSE_CONV_X];
    Value w = node->operands[SPARSE_CONV_W];
    SparseTable there = {node->operands[SPARSE_CONV_TABLE], node->operands[SPARSE_CONV_LIVE]};
    SparseTable back = {node->operands[REVERSE_TABLE], node->operands[REVERSE_LIVE]};
    bool transposed = node->attributes.call.sparse.transposed;
    dx[SPARSE_CONV_W] = transposed ? weights_gradient(dy, x, back, w) : weights_gradient(x, dy, there, w);
    dx[SPARSE_CONV_X] =
        convolve_sparse(dy, w, back, there,
                        (SparseParams){.transposed = !transposed, .mirrored = back.entries == there.entries});
}

static const Operation sparse_operation = {"sparse_conv", conv_shape, conv_gradient, .call = CALL_SPARSE_CONV,
                                           .channels_last = true};

static Value convolve_sparse(Value x, Value w, SparseTable table, SparseTable reverse, SparseParams params)
{
    return APPLY(
        network_of(x), &sparse_operation, .attributes.call.sparse = params,
        .operands = {x, w, table.entries, table.live, [REVERSE_TABLE] = reverse.entries, reverse.live});
}

Value sparse_conv(Scope layer, Value x, SparseConv options)
{
    int64_t taps = options.table.entries ? options.table.entries->shape.dims[1] : 1;
    int64_t side = lround(cbrt((double)taps));
    layer_begin(layer, "%ssparse conv %d", options.transposed ? "transposed " : "", (int)side);
    Shape shape = options.transposed ? SHAPE(value_channels(x), options.out, side, side, side)
                                     : SHAPE(options.out, value_channels(x), side, side, side);
    Init init = {INIT_UNIFORM, .scale = 1 / sqrtf((float)(shape.dims[1] * taps))};
    Value w = parameter(layer, "weight", shape, init);
    return layer_end(convolve_sparse(x, w, options.table, options.reverse,
                                     (SparseParams){.transposed = options.transposed}));
}

/* ---- Rows of all ranks, and maxima ---- */

/* Only one rank has anything but zeros in a row, so the sum is exact, and ranks may hold unequal shares. */
Value collect_rows(Value x, Value places, int64_t count)
{
    Value index = reshape(places, SHAPE(1, value_samples(x), 1));
    return sum_over_ranks(scatter(stop_gradient(x), index, NULL, count));
}

Value segment_max(Scope layer, Value x, Value live, int64_t segments)
{
    layer_begin(layer, "maximum");
    return layer_end(maximum_of_runs(x, live, segments));
}
