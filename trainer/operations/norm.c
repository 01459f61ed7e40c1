/* Batch normalisation and its gradient. Each is two calls or three, with room for a collective between them.
 * Attribute: `call.norm`. */
#include "trainer/compiler/lower.h"
#include "trainer/operations/operations.h"

bool norm_is_synchronized(const Node *norm)
{
    const TaskContext *context = &norm->network->source.context;
    return norm->operands[BATCH_NORM_BATCHES] && context->settings->model.sync_bn && context->ranks > 1;
}

static View table(Program *program, Shape shape)
{
    return program_temporary(program, DTYPE_F32, shape, axes_in_order(shape.rank));
}

static void describe_norm(const Node *node, Text *text)
{
    text_add(text, "%s", activation_suffix(node->attributes.call.norm.activation));
}

/* ---- The gradient ---- */

static void gradient_shape(Node *node)
{
    Value x = node->operands[NORM_GRADIENT_X];
    node_yield(node, NORM_GRADIENT_DX, x->type, x->shape);
    node_yield(node, NORM_GRADIENT_DGAMMA, DTYPE_F32, SHAPE(value_channels(x)));
    node_yield(node, NORM_GRADIENT_DBETA, DTYPE_F32, SHAPE(value_channels(x)));
}

static void lower_gradient(Lowering *lowering, const Node *node)
{
    Program *program = lowering->program;
    const Value *operands = node->operands;
    View in[NORM_GRADIENT_DX];
    for (int i = 0; i < NORM_GRADIENT_DX; i++)
        in[i] = lower_input(lowering, operands[i], CHANNELS_LAST);
    View sums = table(program, SHAPE(SUM_ROWS, value_channels(operands[NORM_GRADIENT_X])));
    View dgamma = lower_output(lowering, if_read(operands[NORM_GRADIENT_DGAMMA]), AS_THEY_ARE);
    View dbeta = lower_output(lowering, if_read(operands[NORM_GRADIENT_DBETA]), AS_THEY_ARE);
    View dz = lower_output(lowering, operands[NORM_GRADIENT_DZ], CHANNELS_LAST);
    EMIT(program, CALL_NORM_BACKWARD_SUMS, .params = node->attributes.call,
         .operands = {[NORM_SUMS_DY] = in[NORM_GRADIENT_DY],
                      [NORM_SUMS_DY2] = in[NORM_GRADIENT_DY2],
                      [NORM_SUMS_X] = in[NORM_GRADIENT_X],
                      [NORM_SUMS_Y] = in[NORM_GRADIENT_Y],
                      [NORM_SUMS_COEFFICIENTS] = in[NORM_GRADIENT_COEFFICIENTS],
                      [NORM_SUMS_SUMS] = sums,
                      [NORM_SUMS_DGAMMA] = dgamma,
                      [NORM_SUMS_DBETA] = dbeta,
                      [NORM_SUMS_DZ] = dz,
                      [NORM_SUMS_LIVE] = in[NORM_GRADIENT_LIVE]});
    if (!if_read(operands[NORM_GRADIENT_DX]))
        return;

    if (norm_is_synchronized(operands[NORM_GRADIENT_COEFFICIENTS]->node))
        EMIT(program, CALL_ALL_REDUCE, .operands = {[ALL_REDUCE_X] = sums});
    bool stored = view_present(&dz);
    EMIT(program, CALL_NORM_BACKWARD_APPLY,
         .params.norm.activation = stored ? ACTIVATION_NONE : node->attributes.call.norm.activation,
         .operands = {[NORM_BACKWARD_DY] = stored ? dz : in[NORM_GRADIENT_DY],
                      [NORM_BACKWARD_X] = in[NORM_GRADIENT_X],
                      [NORM_BACKWARD_COEFFICIENTS] = in[NORM_GRADIENT_COEFFICIENTS],
                      [NORM_BACKWARD_SUMS] = sums,
                      [NORM_BACKWARD_DX] = lower_output(lowering, operands[NORM_GRADIENT_DX], CHANNELS_LAST),
                      [NORM_BACKWARD_LIVE] = in[NORM_GRADIENT_LIVE]});
}

const Operation norm_gradient_operation = {"batch_norm_gradient", gradient_shape, .lower = lower_gradient,
                                           .describe = describe_norm};

/* ---- The layer ---- */

static void norm_shape(Node *node)
{
    Value x = node->operands[BATCH_NORM_X];
    node_yield(node, BATCH_NORM_Y, x->type, x->shape);
    node_yield(node, BATCH_NORM_COEFFICIENTS, DTYPE_F32, SHAPE(COEFFICIENT_ROWS, value_channels(x)));
    for (int i = BATCH_NORM_GAMMA; i <= BATCH_NORM_VARIANCE; i++)
        if (x->shape.rank < 2 || !shape_equal(node->operands[i]->shape, SHAPE(value_channels(x))))
            node_fail(node, "%s is not by channel of %s", shape_text(node->operands[i]->shape).text,
                      shape_text(x->shape).text);

    node->has_effect = node->operands[BATCH_NORM_BATCHES] != NULL;
    if (node->has_effect && value_count(x) == value_channels(x) && !norm_is_synchronized(node))
        network_fail(
            node->network, STATUS_BAD_INPUT,
            "a batch of one sample gives %s one value per channel, which cannot be normalised; raise "
            "data.batch or data.size, lower data.accumulate, or set model.%s = true",
            node_layer_name(node), node->network->source.context.ranks > 1 ? "sync_bn" : "frozen_bn");
}

static void norm_gradient(const Node *node, Value dy, Value dx[NODE_OPERANDS])
{
    dx[BATCH_NORM_X] =
        APPLY(node->network, &norm_gradient_operation, .attributes = node->attributes,
              .operands = {[NORM_GRADIENT_DY] = dy,
                           [NORM_GRADIENT_X] = node->operands[BATCH_NORM_X],
                           [NORM_GRADIENT_COEFFICIENTS] = node->operands[BATCH_NORM_COEFFICIENTS],
                           [NORM_GRADIENT_LIVE] = node->operands[BATCH_NORM_LIVE]});
    dx[BATCH_NORM_GAMMA] = dx[BATCH_NORM_X]->node->operands[NORM_GRADIENT_DGAMMA];
    dx[BATCH_NORM_BETA] = dx[BATCH_NORM_X]->node->operands[NORM_GRADIENT_DBETA];
}

/* Gives the instruction a layer's run of operands, from `first` on. */
static void emit_for_layer(Program *program, Instruction instruction, int first, const View *in,
                           View coefficients)
{
    for (int i = LAYER_GAMMA; i <= LAYER_BATCHES; i++)
        instruction.operands[first + i] = in[BATCH_NORM_GAMMA + i];
    instruction.operands[first + LAYER_COEFFICIENTS] = coefficients;
    program_append(program, &instruction);
}

/* Yields [ranks or 1, MOMENT_ROWS, C]. */
static View gather_moments(Program *program, const Node *node, View moments)
{
    Shape shape = shape_at_rank(moments.shape, moments.shape.rank + 1);
    if (!norm_is_synchronized(node))
        return view_expand(moments, shape);
    View all = table(program, shape_resize(shape, 0, node->network->source.context.ranks));
    EMIT(program, CALL_ALL_GATHER, .operands = {[ALL_GATHER_X] = moments, [ALL_GATHER_Y] = all});
    return all;
}

static void lower_coefficients(Lowering *lowering, const Node *node, const View *in, View coefficients)
{
    Program *program = lowering->program;
    Instruction last = {CALL_NORM_COEFFICIENTS, .params = node->attributes.call};
    if (node->operands[BATCH_NORM_BATCHES]) {
        View moments = table(program, SHAPE(MOMENT_ROWS, value_channels(node->operands[BATCH_NORM_X])));
        Instruction first = {CALL_NORM_MOMENTS, .params = node->attributes.call,
                             .operands = {[NORM_MOMENTS_X] = in[BATCH_NORM_X],
                                          [NORM_MOMENTS_MOMENTS] = moments,
                                          [NORM_MOMENTS_LIVE] = in[BATCH_NORM_LIVE]}};
        if ((lowering->options->fusions & FUSION_NORM_COEFFICIENTS) && !norm_is_synchronized(node)) {
            emit_for_layer(program, first, NORM_MOMENTS_LAYER, in, coefficients);
            return;
        }
        program_append(program, &first);
        last.operands[NORM_COEFFICIENTS_MOMENTS] = gather_moments(program, node, moments);
    }
    emit_for_layer(program, last, NORM_COEFFICIENTS_GAMMA, in, coefficients);
}

static void lower_norm(Lowering *lowering, const Node *node)
{
    Program *program = lowering->program;
    View in[BATCH_NORM_Y];
    for (int i = 0; i < BATCH_NORM_Y; i++)
        in[i] = lower_input(lowering, node->operands[i], CHANNELS_LAST);
    View coefficients = lower_output(lowering, node->operands[BATCH_NORM_COEFFICIENTS], AS_THEY_ARE);
    lower_coefficients(lowering, node, in, coefficients);
    EMIT(program, CALL_NORM_APPLY, .params = node->attributes.call,
         .operands = {[NORM_APPLY_X] = in[BATCH_NORM_X],
                      [NORM_APPLY_COEFFICIENTS] = coefficients,
                      [NORM_APPLY_RESIDUAL] = in[BATCH_NORM_RESIDUAL],
                      [NORM_APPLY_Y] = lower_output(lowering, node->operands[BATCH_NORM_Y], CHANNELS_LAST),
                      [NORM_APPLY_LIVE] = in[BATCH_NORM_LIVE]});
}

const Operation batch_norm_operation = {"batch_norm", norm_shape, norm_gradient, .lower = lower_norm,
                                        .describe = describe_norm};
