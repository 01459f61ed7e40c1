/* The loops around a kernel. */
#include "trainer/cpu/extras.h"

#include "trainer/calls/activation.h"
#include "trainer/calls/portable.h"

static bool has(const Call *call, int operand)
{
    return tensor_present(&call->operands[operand]);
}

static Call without(Call call, int first_extra)
{
    memset(call.operands + first_extra, 0, (size_t)(CALL_MAX_OPERANDS - first_extra) * sizeof(Tensor));
    return call;
}

Call extras_leave_out(const Call *call)
{
    Call core = *call;
    switch (call->kind) {
    case CALL_CONV_BACKWARD_DATA:
        core.params.conv.activation = ACTIVATION_NONE;
        return without(core, CONV_BACKWARD_DATA_RESIDUAL);
    case CALL_CONV_BACKWARD_WEIGHTS:
        return without(core, CONV_BACKWARD_WEIGHTS_DBIAS);
    case CALL_LAYER_NORM:
        core.operands[LAYER_NORM_X] =
            call->operands[has(call, LAYER_NORM_SUM) ? LAYER_NORM_SUM : LAYER_NORM_X];
        return without(core, LAYER_NORM_ADDEND);
    case CALL_LAYER_NORM_BACKWARD:
        return without(core, LAYER_NORM_BACKWARD_ADDEND);
    case CALL_NORM_MOMENTS:
        return without(core, NORM_MOMENTS_LAYER);
    default:
        return core;
    }
}

/* Unless the addend or the sum is absent. */
static void add_operands(const Call *call, int first, int addend, int sum)
{
    for (int64_t i = 0; has(call, addend) && has(call, sum) && i < tensor_count(&call->operands[sum]); i++)
        operand_store(call, sum, i, operand_load(call, first, i) + operand_load(call, addend, i));
}

static void take_slope(const Call *call)
{
    for (int64_t i = 0; i < tensor_count(&call->operands[CONV_BACKWARD_DATA_DX]); i++)
        operand_store(call, CONV_BACKWARD_DATA_DX, i,
                      activation_backward_from_output(call->params.conv.activation,
                                                      operand_load(call, CONV_BACKWARD_DATA_DX, i),
                                                      operand_load(call, CONV_BACKWARD_DATA_ACTIVATED, i)));
}

static void sum_for_bias(const Call *call)
{
    const Tensor *dy = &call->operands[CONV_BACKWARD_WEIGHTS_DY];
    float *dbias = operand_floats(call, CONV_BACKWARD_WEIGHTS_DBIAS);
    for (int64_t c = 0; c < tensor_channels(dy); c++) {
        double total = call->params.conv.accumulate ? dbias[c] : 0;
        for (int64_t i = c; i < tensor_count(dy); i += tensor_channels(dy))
            total += operand_load(call, CONV_BACKWARD_WEIGHTS_DY, i);
        dbias[c] = (float)total;
    }
}

static void follow_moments(const Call *call)
{
    NormLayer layer = norm_layer(call, NORM_MOMENTS_LAYER, call->params.norm);
    for (int64_t c = 0; c < layer.channels; c++)
        norm_follow_batch(&layer, c,
                          moments_load(operand_floats(call, NORM_MOMENTS_MOMENTS), layer.channels, c));
}

void extras_begin(const Call *call)
{
    if (call->kind == CALL_LAYER_NORM)
        add_operands(call, LAYER_NORM_X, LAYER_NORM_ADDEND, LAYER_NORM_SUM);
}

void extras_end(const Call *call)
{
    if (call->kind == CALL_CONV_BACKWARD_DATA)
        add_operands(call, CONV_BACKWARD_DATA_DX, CONV_BACKWARD_DATA_RESIDUAL, CONV_BACKWARD_DATA_DX);
    if (call->kind == CALL_CONV_BACKWARD_DATA && has(call, CONV_BACKWARD_DATA_ACTIVATED))
        take_slope(call);
    if (call->kind == CALL_CONV_BACKWARD_WEIGHTS && has(call, CONV_BACKWARD_WEIGHTS_DBIAS))
        sum_for_bias(call);
    if (call->kind == CALL_LAYER_NORM_BACKWARD)
        add_operands(call, LAYER_NORM_BACKWARD_DX, LAYER_NORM_BACKWARD_ADDEND, LAYER_NORM_BACKWARD_DX);
    if (call->kind == CALL_NORM_MOMENTS && has(call, NORM_MOMENTS_LAYER))
        follow_moments(call);
}
