/* Layers for point clouds and for contrast, each followed by its gradient rule. */
#include "trainer/graph/points.h"

#include <math.h>

#include "trainer/graph/backward.h"

/* ---- Sparse convolution ---- */

Value sparse_table(Value entries, Value live)
{
    Value table = value_view(entries, 0, entries->type, SHAPE(value_rows(entries), value_channels(entries)));
    table->live = live;
    table->reverse = table;
    return table;
}

static Value convolve(Value x, Value w, Value table, SparseParams params)
{
    Value sites = table ? table : x;
    int64_t channels = params.transposed ? value_channels(w) : w->shape.dims[0];
    Value y = value_new(x->graph, x->type, SHAPE(value_rows(sites), channels));
    y->live = sites->live;
    EMIT(x->graph, CALL_SPARSE_CONV, .params.sparse = params,
         .operands = {[SPARSE_CONV_X] = x,
                      [SPARSE_CONV_W] = w,
                      [SPARSE_CONV_TABLE] = table,
                      [SPARSE_CONV_LIVE] = y->live,
                      [SPARSE_CONV_Y] = y});
    return y;
}

Value sparse_conv(Scope layer, Value x, SparseConv options)
{
    int64_t taps = options.table ? value_channels(options.table) : 1;
    int64_t side = lround(cbrt((double)taps));
    layer_begin(layer, "%ssparse conv %d", options.transposed ? "transposed " : "", (int)side);
    Shape shape = options.transposed ? SHAPE(value_channels(x), options.out, side, side, side)
                                     : SHAPE(options.out, value_channels(x), side, side, side);
    Value w =
        parameter(layer, "weight", shape, (Init){INIT_UNIFORM, 1 / sqrtf((float)(shape.dims[1] * taps))});
    return layer_end(convolve(x, w, options.table, (SparseParams){.transposed = options.transposed}));
}

/* Among one set of sites, a site is to its neighbour what the neighbour is to it at the opposite tap. */
void sparse_conv_rule(Backward *backward, Node *node)
{
    Value x = node->operands[SPARSE_CONV_X];
    Value w = node->operands[SPARSE_CONV_W];
    Value table = node->operands[SPARSE_CONV_TABLE];
    Value reverse = table ? table->reverse : NULL;
    Value dy = gradient_of(node->operands[SPARSE_CONV_Y]);
    bool transposed = node->params.sparse.transposed;
    if (wants_gradient(w)) {
        /* Transposed weights are those of the convolution that runs the other way. */
        SparseParams params = {0};
        Value dw = gradient_target(backward, w, DTYPE_F32, &params.accumulate);
        EMIT(backward->graph, CALL_SPARSE_CONV_WEIGHTS, .params.sparse = params,
             .operands = {[SPARSE_WEIGHTS_X] = transposed ? dy : x,
                          [SPARSE_WEIGHTS_DY] = transposed ? x : dy,
                          [SPARSE_WEIGHTS_TABLE] = transposed ? reverse : table,
                          [SPARSE_WEIGHTS_LIVE] = transposed ? x->live : node->operands[SPARSE_CONV_LIVE],
                          [SPARSE_WEIGHTS_DW] = dw});
    }
    if (!wants_gradient(x))
        return;
    if (!table)
        dy->live = x->live;
    SparseParams params = {.transposed = !transposed, .mirrored = reverse == table};
    gradient_add(backward, x, convolve(dy, w, reverse, params));
}

/* ---- Picking and pooling rows ---- */

Value gather(Value x, Value index, Value weights)
{
    Value y = value_new(x->graph, x->type, SHAPE(value_rows(index), value_channels(x)));
    EMIT(x->graph, CALL_GATHER,
         .operands = {[GATHER_X] = x, [GATHER_INDEX] = index, [GATHER_WEIGHTS] = weights, [GATHER_Y] = y});
    return y;
}

static Value scatter(Value x, Value index, Value weights, int64_t rows)
{
    Value y = value_new(x->graph, x->type, SHAPE(rows, value_channels(x)));
    EMIT(
        x->graph, CALL_SCATTER,
        .operands = {[SCATTER_X] = x, [SCATTER_INDEX] = index, [SCATTER_WEIGHTS] = weights, [SCATTER_Y] = y});
    return y;
}

void gather_rule(Backward *backward, Node *node)
{
    Value x = node->operands[GATHER_X];
    gradient_add(backward, x,
                 scatter(gradient_of(node->operands[GATHER_Y]), node->operands[GATHER_INDEX],
                         node->operands[GATHER_WEIGHTS], value_rows(x)));
}

/* Only one rank has anything but zeros in a row, so the sum is exact, and ranks may hold unequal shares. */
Value collect_rows(Value x, Value places, int64_t count)
{
    Value all = scatter(stop_gradient(x), reshape(places, SHAPE(1, value_rows(x), 1)), NULL, count);
    if (x->graph->options.context.ranks > 1)
        EMIT(x->graph, CALL_ALL_REDUCE, .operands = {[ALL_REDUCE_X] = all});
    return all;
}

Value segment_max(Scope layer, Value x, int64_t segments)
{
    layer_begin(layer, "maximum");
    Value y = value_new(x->graph, x->type, SHAPE(segments, value_channels(x)));
    EMIT(x->graph, CALL_SEGMENT_MAX,
         .operands = {[SEGMENT_MAX_X] = x, [SEGMENT_MAX_LIVE] = x->live, [SEGMENT_MAX_Y] = y});
    return layer_end(y);
}

void segment_max_rule(Backward *backward, Node *node)
{
    Value x = node->operands[SEGMENT_MAX_X];
    Value y = node->operands[SEGMENT_MAX_Y];
    Value argmax = node->operands[SEGMENT_MAX_ARGMAX] = value_new(backward->graph, DTYPE_I32, y->shape);
    Value dx = value_like(x);
    EMIT(backward->graph, CALL_SEGMENT_MAX_BACKWARD,
         .operands = {[SEGMENT_BACKWARD_DY] = gradient_of(y),
                      [SEGMENT_BACKWARD_ARGMAX] = argmax,
                      [SEGMENT_BACKWARD_LIVE] = x->live,
                      [SEGMENT_BACKWARD_DX] = dx});
    gradient_add(backward, x, dx);
}

/* ---- Comparing embeddings ---- */

Value unit_rows(Value x, double length)
{
    Value y = value_like(x);
    EMIT(x->graph, CALL_UNIT_ROWS, .params.value = (float)length,
         .operands = {[UNIT_ROWS_X] = x, [UNIT_ROWS_Y] = y});
    return y;
}

void unit_rows_rule(Backward *backward, Node *node)
{
    Value x = node->operands[UNIT_ROWS_X];
    Value dx = value_like(x);
    EMIT(backward->graph, CALL_UNIT_ROWS_BACKWARD, .params = node->params,
         .operands = {[UNIT_BACKWARD_DY] = gradient_of(node->operands[UNIT_ROWS_Y]),
                      [UNIT_BACKWARD_X] = x,
                      [UNIT_BACKWARD_DX] = dx});
    gradient_add(backward, x, dx);
}

Value dot_all_rows(Value a, Value b)
{
    Value y = value_new(a->graph, DTYPE_F32, SHAPE(value_rows(a), value_rows(b)));
    EMIT(a->graph, CALL_MATMUL, .params.matmul.transpose_b = true,
         .operands = {[MATMUL_A] = a, [MATMUL_B] = b, [MATMUL_Y] = y});
    return y;
}
