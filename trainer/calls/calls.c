/* The table of operations: their names, and which operands each reads and writes. */
#include "trainer/calls/calls.h"

typedef struct {
    const char *name;
    Access access;
    unsigned overwrites; /* a bit for each input that this output may lie over */
} Operand;

/* clang-format off */
#define IN(name) {name, ACCESS_READ, 0}
#define OUT(name) {name, ACCESS_WRITE, 0}
#define BOTH(name) {name, ACCESS_UPDATE, 0}
#define OVER(name, inputs) {name, ACCESS_WRITE, inputs}
#define BIT(operand) (1U << (operand))
#define ANY_INPUT (BIT(EXPRESSION_INPUTS) - 1)
/* clang-format on */

/* Operands are in the order of the enumerations in calls.h. */
static const struct {
    const char *name;
    Operand operands[CALL_MAX_OPERANDS];
} operations[CALL_COUNT] = {
    [CALL_FILL] = {"fill", {OUT("y")}},
    [CALL_COPY] = {"copy", {IN("x"), IN("when"), OUT("y")}},
    [CALL_COPY_FINITE] = {"copy_finite", {IN("x"), OUT("y"), OUT("flag")}},
    [CALL_EXPRESSION] = {"expression",
                         {IN("x0"), IN("x1"), IN("x2"), IN("x3"), IN("x4"), IN("x5"), OVER("y0", ANY_INPUT),
                          OVER("y1", ANY_INPUT), OVER("y2", ANY_INPUT), OUT("sum")}},
    [CALL_ADD] = {"add", {IN("a"), IN("b"), OVER("y", BIT(ADD_A) | BIT(ADD_B))}},
    [CALL_NORMALIZE_INPUT] = {"normalize_input", {IN("x"), IN("shift"), OUT("y")}},
    [CALL_ACTIVATE] = {"activate", {IN("x"), OVER("y", BIT(ACTIVATE_X))}},
    [CALL_ACTIVATE_BACKWARD] = {"activate_backward",
                                {IN("dy"), IN("x"), IN("y"),
                                 OVER("dx", BIT(ACTIVATE_BACKWARD_DY) | BIT(ACTIVATE_BACKWARD_X) |
                                                BIT(ACTIVATE_BACKWARD_Y))}},
    [CALL_DROPOUT] = {"dropout", {IN("x"), IN("keys"), OVER("y", BIT(DROPOUT_X))}},
    [CALL_SPLICE] = {"splice", {IN("x"), IN("x2"), IN("x3"), IN("x4"), OUT("y")}},
    [CALL_MAP] = {"map", {IN("a"), IN("b"), OVER("y", BIT(MAP_A) | BIT(MAP_B))}},
    [CALL_MAP_BACKWARD] = {"map_backward",
                           {IN("dy"), IN("a"), IN("b"),
                            OVER("da", BIT(MAP_BACKWARD_DY) | BIT(MAP_BACKWARD_A)),
                            OVER("db", BIT(MAP_BACKWARD_B))}},
    [CALL_NOISE] = {"noise", {IN("x"), IN("keys"), OVER("y", BIT(NOISE_X))}},
    [CALL_SYMMETRIZE] = {"symmetrize", {IN("x"), OUT("y")}},
    [CALL_DENSITY_BITS] = {"density_bits", {IN("z"), IN("matrices"), IN("biases"), IN("factors"), OUT("y")}},
    [CALL_DENSITY_BITS_BACKWARD] = {"density_bits_backward",
                                    {IN("dy"), IN("z"), IN("matrices"), IN("biases"), IN("factors"),
                                     OUT("dz"), OUT("dmatrices"), OUT("dbiases"), OUT("dfactors")}},
    [CALL_CONV] = {"conv", {IN("x"), IN("w"), IN("bias"), IN("residual"), OUT("y")}},
    [CALL_CONV_BACKWARD_DATA] = {"conv_backward_data", {IN("dy"), IN("w"), IN("bias"), OUT("dx")}},
    [CALL_CONV_BACKWARD_WEIGHTS] = {"conv_backward_weights", {IN("x"), IN("dy"), OUT("dw")}},
    [CALL_MATMUL] = {"matmul", {IN("a"), IN("b"), IN("bias"), OUT("y")}},
    [CALL_NORM_MOMENTS] = {"norm_moments", {IN("x"), OUT("moments"), IN("live")}},
    [CALL_NORM_COEFFICIENTS] = {"norm_coefficients",
                                {IN("moments"), IN("gamma"), IN("beta"), BOTH("running_mean"),
                                 BOTH("running_var"), BOTH("batches"), OUT("coefficients")}},
    [CALL_NORM_APPLY] = {"norm_apply",
                         {IN("x"), IN("coefficients"), IN("residual"),
                          OVER("y", BIT(NORM_APPLY_X) | BIT(NORM_APPLY_RESIDUAL)), IN("live")}},
    [CALL_NORM_BACKWARD_SUMS] = {"norm_backward_sums",
                                 {IN("dy"), IN("dy2"), IN("x"), IN("y"), IN("coefficients"), OUT("sums"),
                                  OUT("dgamma"), OUT("dbeta"),
                                  OVER("dz", BIT(NORM_SUMS_DY) | BIT(NORM_SUMS_DY2)), IN("live")}},
    [CALL_NORM_BACKWARD_APPLY] = {"norm_backward_apply",
                                  {IN("dy"), IN("x"), IN("coefficients"), IN("sums"),
                                   OVER("dx", BIT(NORM_BACKWARD_DY) | BIT(NORM_BACKWARD_X)), IN("live")}},
    [CALL_NORM_FOLD] = {"norm_fold",
                        {IN("w"), IN("bias"), IN("coefficients"), OUT("folded_w"), OUT("folded_bias")}},
    [CALL_MAX_POOL] = {"max_pool", {IN("x"), OUT("y"), OUT("argmax")}},
    [CALL_MAX_POOL_BACKWARD] = {"max_pool_backward", {IN("dy"), IN("argmax"), OUT("dx")}},
    [CALL_RESIZE] = {"resize", {IN("x"), OUT("y")}},
    [CALL_RESIZE_BACKWARD] = {"resize_backward", {IN("dy"), OUT("dx")}},
    [CALL_SPATIAL_SUM] = {"spatial_sum", {IN("x"), IN("other"), OUT("y")}},
    [CALL_SPATIAL_SCALE] = {"spatial_scale", {IN("factor"), IN("x"), OVER("y", BIT(SPATIAL_SCALE_X))}},
    [CALL_SOFTMAX_LOSS] = {"softmax_loss",
                           {IN("logits"), IN("labels"), OUT("loss"), OUT("slope"), OUT("hits")}},
    [CALL_BCE_LOSS] = {"bce_loss", {IN("logits"), IN("targets"), OUT("loss"), OUT("slope")}},
    [CALL_MASK_LOSS] = {"mask_loss", {IN("logits"), IN("truth"), OUT("loss"), OUT("slope"), OUT("overlap")}},
    [CALL_TWO_WAY_LOSS] = {"two_way_loss", {IN("logits"), IN("targets"), OUT("loss"), OUT("slope")}},
    [CALL_CENTRE_LOSS] = {"centre_loss",
                          {IN("logits"), IN("targets"), OUT("loss"), OUT("slope"), IN("census")}},
    [CALL_SUM_SQUARES] = {"sum_squares", {IN("x"), OUT("y")}},
    [CALL_STEP_CONTROL] = {"step_control",
                           {IN("squares"), IN("loss"), BOTH("updates"), BOTH("loss_scale"), BOTH("streak"),
                            OUT("control")}},
    [CALL_OPTIMIZE] = {"optimize",
                       {IN("gradients"), IN("groups"), IN("rates"), IN("control"), BOTH("weights"),
                        BOTH("slot_1"), BOTH("slot_2")}},
    [CALL_SPARSE_CONV] = {"sparse_conv", {IN("x"), IN("w"), IN("table"), IN("live"), OUT("y")}},
    [CALL_SPARSE_CONV_WEIGHTS] = {"sparse_conv_weights",
                                  {IN("x"), IN("dy"), IN("table"), IN("live"), OUT("dw")}},
    [CALL_GATHER] = {"gather", {IN("x"), IN("index"), IN("weights"), OUT("y")}},
    [CALL_SCATTER] = {"scatter", {IN("x"), IN("index"), IN("weights"), OUT("y")}},
    [CALL_SEGMENT_MAX] = {"segment_max", {IN("x"), IN("live"), OUT("y"), OUT("argmax")}},
    [CALL_SEGMENT_MAX_BACKWARD] = {"segment_max_backward", {IN("dy"), IN("argmax"), IN("live"), OUT("dx")}},
    [CALL_UNIT_ROWS] = {"unit_rows", {IN("x"), OUT("y")}},
    [CALL_UNIT_ROWS_BACKWARD] = {"unit_rows_backward", {IN("dy"), IN("x"), OUT("dx")}},
    [CALL_AVERAGE] = {"average", {IN("x"), IN("skip"), BOTH("y")}},
    [CALL_ENQUEUE] = {"enqueue", {IN("x"), IN("updates"), IN("skip"), BOTH("queue")}},
    [CALL_ALL_REDUCE] = {"all_reduce", {BOTH("x")}},
    [CALL_ALL_GATHER] = {"all_gather", {IN("x"), OUT("y")}},
    [CALL_BROADCAST] = {"broadcast", {BOTH("x")}},
    [CALL_COLLECTIVE_WAIT] = {.name = "collective_wait"},
};

/* The operations that take sparse tensors: which operand counts the live rows, and of which others. */
static const struct {
    int live;
    unsigned operands;
} sparse[CALL_COUNT] = {
    [CALL_NORM_MOMENTS] = {NORM_MOMENTS_LIVE, BIT(NORM_MOMENTS_X)},
    [CALL_NORM_APPLY] = {NORM_APPLY_LIVE, BIT(NORM_APPLY_X) | BIT(NORM_APPLY_RESIDUAL) | BIT(NORM_APPLY_Y)},
    [CALL_NORM_BACKWARD_SUMS] = {NORM_SUMS_LIVE, BIT(NORM_SUMS_DY) | BIT(NORM_SUMS_DY2) | BIT(NORM_SUMS_X) |
                                                     BIT(NORM_SUMS_Y) | BIT(NORM_SUMS_DZ)},
    [CALL_NORM_BACKWARD_APPLY] = {NORM_BACKWARD_LIVE,
                                  BIT(NORM_BACKWARD_DY) | BIT(NORM_BACKWARD_X) | BIT(NORM_BACKWARD_DX)},
    [CALL_SPARSE_CONV] = {SPARSE_CONV_LIVE, BIT(SPARSE_CONV_Y)},
    [CALL_SPARSE_CONV_WEIGHTS] = {SPARSE_WEIGHTS_LIVE, BIT(SPARSE_WEIGHTS_DY)},
    [CALL_SEGMENT_MAX] = {SEGMENT_MAX_LIVE, BIT(SEGMENT_MAX_X)},
    [CALL_SEGMENT_MAX_BACKWARD] = {SEGMENT_BACKWARD_LIVE, BIT(SEGMENT_BACKWARD_DX)},
};

const char *call_name(CallKind kind)
{
    return operations[kind].name;
}

const char *call_operand_name(CallKind kind, int operand)
{
    return operations[kind].operands[operand].name;
}

bool call_is_collective(CallKind kind)
{
    return kind >= CALL_ALL_REDUCE && kind <= CALL_COLLECTIVE_WAIT;
}

bool call_may_overwrite(CallKind kind, int output, int input)
{
    return operations[kind].operands[output].overwrites & BIT(input);
}

/* Whether what an output held before the call can show in it afterwards. */
static bool keeps_output(const Call *call, int operand)
{
    switch (call->kind) {
    case CALL_COPY:
        return tensor_present(&call->operands[COPY_WHEN]);
    case CALL_EXPRESSION:
        return (operand == EXPRESSION_SUM && call->params.expression.accumulate) ||
               expression_reach(&call->params.expression, operand) < tensor_count(&call->operands[operand]);
    case CALL_CONV_BACKWARD_WEIGHTS:
        return call->params.conv.accumulate;
    case CALL_SPARSE_CONV_WEIGHTS:
        return call->params.sparse.accumulate;
    case CALL_MATMUL:
        return call->params.matmul.accumulate;
    case CALL_SPATIAL_SUM:
        return call->params.spatial.accumulate;
    case CALL_NORM_BACKWARD_SUMS:
        return call->params.norm.accumulate && (operand == NORM_SUMS_DGAMMA || operand == NORM_SUMS_DBETA);
    default:
        return false;
    }
}

Access call_access(const Call *call, int operand)
{
    if (!tensor_present(&call->operands[operand]))
        return ACCESS_NONE;
    Access access = operations[call->kind].operands[operand].access;
    if (access == ACCESS_WRITE && keeps_output(call, operand))
        return ACCESS_UPDATE;
    if (call->kind == CALL_NORM_COEFFICIENTS && access == ACCESS_UPDATE &&
        !tensor_present(&call->operands[NORM_COEFFICIENTS_MOMENTS]))
        return ACCESS_READ;
    return access;
}

DType call_precision(const Call *call)
{
    for (const Tensor *operand = call->operands; operand < call->operands + CALL_MAX_OPERANDS; operand++)
        if (operand->type == DTYPE_BF16 || operand->type == DTYPE_F16)
            return operand->type;
    return DTYPE_F32;
}

const Tensor *call_live(const Call *call)
{
    const Tensor *live = &call->operands[sparse[call->kind].live];
    return sparse[call->kind].operands && tensor_present(live) ? live : NULL;
}

bool call_is_sparse_in(const Call *call, int operand)
{
    return call_live(call) && (sparse[call->kind].operands & BIT(operand)) &&
           tensor_present(&call->operands[operand]);
}

Call call_live_part(const Call *call)
{
    Call part = *call;
    const Tensor *live = call_live(call);
    for (int operand = 0; live && operand < CALL_MAX_OPERANDS; operand++)
        if (call_is_sparse_in(call, operand))
            part.operands[operand].shape.dims[0] = ((const int32_t *)live->data)[tensor_count(live) - 1];
    return part;
}
