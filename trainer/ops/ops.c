/* The table of operations: their names, and which operands each reads and writes. */
#include "trainer/ops/ops.h"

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
/* clang-format on */

/* Operands are in the order of the enumerations in ops.h. */
static const struct {
    const char *name;
    Operand operands[OP_MAX_OPERANDS];
} operations[OP_COUNT] = {
    [OP_FILL] = {"fill", {OUT("y")}},
    [OP_COPY] = {"copy", {IN("x"), IN("when"), OUT("y")}},
    [OP_COPY_FINITE] = {"copy_finite", {IN("x"), OUT("y"), OUT("flag")}},
    [OP_ADD] = {"add", {IN("a"), IN("b"), OVER("y", BIT(ADD_A) | BIT(ADD_B))}},
    [OP_NORMALIZE_INPUT] = {"normalize_input", {IN("x"), IN("shift"), OUT("y")}},
    [OP_ACTIVATE] = {"activate", {IN("x"), OVER("y", BIT(ACTIVATE_X))}},
    [OP_ACTIVATE_BACKWARD] = {"activate_backward",
                              {IN("dy"), IN("x"), IN("y"),
                               OVER("dx", BIT(ACTIVATE_BACKWARD_DY) | BIT(ACTIVATE_BACKWARD_X) |
                                              BIT(ACTIVATE_BACKWARD_Y))}},
    [OP_DROPOUT] = {"dropout", {IN("x"), IN("keys"), OVER("y", BIT(DROPOUT_X))}},
    [OP_SPLICE] = {"splice", {IN("x"), IN("x2"), IN("x3"), IN("x4"), OUT("y")}},
    [OP_MAP] = {"map", {IN("a"), IN("b"), OVER("y", BIT(MAP_A) | BIT(MAP_B))}},
    [OP_MAP_BACKWARD] = {"map_backward",
                         {IN("dy"), IN("a"), IN("b"), OVER("da", BIT(MAP_BACKWARD_DY) | BIT(MAP_BACKWARD_A)),
                          OVER("db", BIT(MAP_BACKWARD_B))}},
    [OP_NOISE] = {"noise", {IN("x"), IN("keys"), OVER("y", BIT(NOISE_X))}},
    [OP_SYMMETRIZE] = {"symmetrize", {IN("x"), OUT("y")}},
    [OP_DENSITY_BITS] = {"density_bits", {IN("z"), IN("matrices"), IN("biases"), IN("factors"), OUT("y")}},
    [OP_DENSITY_BITS_BACKWARD] = {"density_bits_backward",
                                  {IN("dy"), IN("z"), IN("matrices"), IN("biases"), IN("factors"), OUT("dz"),
                                   OUT("dmatrices"), OUT("dbiases"), OUT("dfactors")}},
    [OP_CONV] = {"conv", {IN("x"), IN("w"), IN("bias"), IN("residual"), OUT("y")}},
    [OP_CONV_BACKWARD_DATA] = {"conv_backward_data", {IN("dy"), IN("w"), IN("bias"), OUT("dx")}},
    [OP_CONV_BACKWARD_WEIGHTS] = {"conv_backward_weights", {IN("x"), IN("dy"), OUT("dw")}},
    [OP_MATMUL] = {"matmul", {IN("a"), IN("b"), IN("bias"), OUT("y")}},
    [OP_NORM_MOMENTS] = {"norm_moments", {IN("x"), OUT("moments"), IN("live")}},
    [OP_NORM_COEFFICIENTS] = {"norm_coefficients",
                              {IN("moments"), IN("gamma"), IN("beta"), BOTH("running_mean"),
                               BOTH("running_var"), BOTH("batches"), OUT("coefficients")}},
    [OP_NORM_APPLY] = {"norm_apply",
                       {IN("x"), IN("coefficients"), IN("residual"),
                        OVER("y", BIT(NORM_APPLY_X) | BIT(NORM_APPLY_RESIDUAL)), IN("live")}},
    [OP_NORM_BACKWARD_SUMS] = {"norm_backward_sums",
                               {IN("dy"), IN("dy2"), IN("x"), IN("y"), IN("coefficients"), OUT("sums"),
                                OUT("dgamma"), OUT("dbeta"),
                                OVER("dz", BIT(NORM_SUMS_DY) | BIT(NORM_SUMS_DY2)), IN("live")}},
    [OP_NORM_BACKWARD_APPLY] = {"norm_backward_apply",
                                {IN("dy"), IN("x"), IN("coefficients"), IN("sums"),
                                 OVER("dx", BIT(NORM_BACKWARD_DY) | BIT(NORM_BACKWARD_X)), IN("live")}},
    [OP_NORM_FOLD] = {"norm_fold",
                      {IN("w"), IN("bias"), IN("coefficients"), OUT("folded_w"), OUT("folded_bias")}},
    [OP_MAX_POOL] = {"max_pool", {IN("x"), OUT("y"), OUT("argmax")}},
    [OP_MAX_POOL_BACKWARD] = {"max_pool_backward", {IN("dy"), IN("argmax"), OUT("dx")}},
    [OP_RESIZE] = {"resize", {IN("x"), OUT("y")}},
    [OP_RESIZE_BACKWARD] = {"resize_backward", {IN("dy"), OUT("dx")}},
    [OP_SPATIAL_SUM] = {"spatial_sum", {IN("x"), IN("other"), OUT("y")}},
    [OP_SPATIAL_SCALE] = {"spatial_scale", {IN("factor"), IN("x"), OVER("y", BIT(SPATIAL_SCALE_X))}},
    [OP_SOFTMAX_LOSS] = {"softmax_loss",
                         {IN("logits"), IN("labels"), OUT("loss"), OUT("slope"), OUT("hits")}},
    [OP_BCE_LOSS] = {"bce_loss", {IN("logits"), IN("targets"), OUT("loss"), OUT("slope")}},
    [OP_MASK_LOSS] = {"mask_loss", {IN("logits"), IN("truth"), OUT("loss"), OUT("slope"), OUT("overlap")}},
    [OP_TWO_WAY_LOSS] = {"two_way_loss", {IN("logits"), IN("targets"), OUT("loss"), OUT("slope")}},
    [OP_CENTRE_LOSS] = {"centre_loss",
                        {IN("logits"), IN("targets"), OUT("loss"), OUT("slope"), IN("census")}},
    [OP_SUM_SQUARES] = {"sum_squares", {IN("x"), OUT("y")}},
    [OP_STEP_CONTROL] = {"step_control",
                         {IN("squares"), IN("loss"), BOTH("updates"), BOTH("loss_scale"), BOTH("streak"),
                          OUT("control")}},
    [OP_OPTIMIZE] = {"optimize",
                     {IN("gradients"), IN("groups"), IN("rates"), IN("control"), BOTH("weights"),
                      BOTH("slot_1"), BOTH("slot_2")}},
    [OP_SPARSE_CONV] = {"sparse_conv", {IN("x"), IN("w"), IN("table"), IN("live"), OUT("y")}},
    [OP_SPARSE_CONV_WEIGHTS] = {"sparse_conv_weights",
                                {IN("x"), IN("dy"), IN("table"), IN("live"), OUT("dw")}},
    [OP_GATHER] = {"gather", {IN("x"), IN("index"), IN("weights"), OUT("y")}},
    [OP_SCATTER] = {"scatter", {IN("x"), IN("index"), IN("weights"), OUT("y")}},
    [OP_SEGMENT_MAX] = {"segment_max", {IN("x"), IN("live"), OUT("y"), OUT("argmax")}},
    [OP_SEGMENT_MAX_BACKWARD] = {"segment_max_backward", {IN("dy"), IN("argmax"), IN("live"), OUT("dx")}},
    [OP_UNIT_ROWS] = {"unit_rows", {IN("x"), OUT("y")}},
    [OP_UNIT_ROWS_BACKWARD] = {"unit_rows_backward", {IN("dy"), IN("x"), OUT("dx")}},
    [OP_AVERAGE] = {"average", {IN("x"), IN("skip"), BOTH("y")}},
    [OP_ENQUEUE] = {"enqueue", {IN("x"), IN("updates"), IN("skip"), BOTH("queue")}},
    [OP_ALL_REDUCE] = {"all_reduce", {BOTH("x")}},
    [OP_ALL_GATHER] = {"all_gather", {IN("x"), OUT("y")}},
    [OP_BROADCAST] = {"broadcast", {BOTH("x")}},
    [OP_COLLECTIVE_WAIT] = {.name = "collective_wait"},
};

/* The operations that take sparse tensors: which operand counts the live rows, and of which others. */
static const struct {
    int live;
    unsigned operands;
} sparse[OP_COUNT] = {
    [OP_NORM_MOMENTS] = {NORM_MOMENTS_LIVE, BIT(NORM_MOMENTS_X)},
    [OP_NORM_APPLY] = {NORM_APPLY_LIVE, BIT(NORM_APPLY_X) | BIT(NORM_APPLY_RESIDUAL) | BIT(NORM_APPLY_Y)},
    [OP_NORM_BACKWARD_SUMS] = {NORM_SUMS_LIVE, BIT(NORM_SUMS_DY) | BIT(NORM_SUMS_DY2) | BIT(NORM_SUMS_X) |
                                                   BIT(NORM_SUMS_Y) | BIT(NORM_SUMS_DZ)},
    [OP_NORM_BACKWARD_APPLY] = {NORM_BACKWARD_LIVE,
                                BIT(NORM_BACKWARD_DY) | BIT(NORM_BACKWARD_X) | BIT(NORM_BACKWARD_DX)},
    [OP_SPARSE_CONV] = {SPARSE_CONV_LIVE, BIT(SPARSE_CONV_Y)},
    [OP_SPARSE_CONV_WEIGHTS] = {SPARSE_WEIGHTS_LIVE, BIT(SPARSE_WEIGHTS_DY)},
    [OP_SEGMENT_MAX] = {SEGMENT_MAX_LIVE, BIT(SEGMENT_MAX_X)},
    [OP_SEGMENT_MAX_BACKWARD] = {SEGMENT_BACKWARD_LIVE, BIT(SEGMENT_BACKWARD_DX)},
};

const char *op_name(OpKind op)
{
    return operations[op].name;
}

const char *op_operand_name(OpKind op, int operand)
{
    return operations[op].operands[operand].name;
}

bool op_is_collective(OpKind op)
{
    return op >= OP_ALL_REDUCE && op <= OP_COLLECTIVE_WAIT;
}

bool op_may_overwrite(OpKind op, int output, int input)
{
    return operations[op].operands[output].overwrites & BIT(input);
}

/* Whether what an output held before the call can show in it afterwards. */
static bool keeps_output(const Call *call, int operand)
{
    switch (call->op) {
    case OP_COPY:
        return tensor_present(&call->operands[COPY_WHEN]);
    case OP_CONV_BACKWARD_WEIGHTS:
        return call->params.conv.accumulate;
    case OP_SPARSE_CONV_WEIGHTS:
        return call->params.sparse.accumulate;
    case OP_MATMUL:
        return call->params.matmul.accumulate;
    case OP_SPATIAL_SUM:
        return call->params.spatial.accumulate;
    case OP_NORM_BACKWARD_SUMS:
        return call->params.norm.accumulate && (operand == NORM_SUMS_DGAMMA || operand == NORM_SUMS_DBETA);
    default:
        return false;
    }
}

Access call_access(const Call *call, int operand)
{
    if (!tensor_present(&call->operands[operand]))
        return ACCESS_NONE;
    Access access = operations[call->op].operands[operand].access;
    if (access == ACCESS_WRITE && keeps_output(call, operand))
        return ACCESS_UPDATE;
    if (call->op == OP_NORM_COEFFICIENTS && access == ACCESS_UPDATE &&
        !tensor_present(&call->operands[NORM_COEFFICIENTS_MOMENTS]))
        return ACCESS_READ;
    return access;
}

DType call_precision(const Call *call)
{
    for (const Tensor *operand = call->operands; operand < call->operands + OP_MAX_OPERANDS; operand++)
        if (operand->type == DTYPE_BF16 || operand->type == DTYPE_F16)
            return operand->type;
    return DTYPE_F32;
}

const Tensor *call_live(const Call *call)
{
    const Tensor *live = &call->operands[sparse[call->op].live];
    return sparse[call->op].operands && tensor_present(live) ? live : NULL;
}

bool call_is_sparse_in(const Call *call, int operand)
{
    return call_live(call) && (sparse[call->op].operands & BIT(operand)) &&
           tensor_present(&call->operands[operand]);
}

Call call_live_part(const Call *call)
{
    Call part = *call;
    const Tensor *live = call_live(call);
    for (int operand = 0; live && operand < OP_MAX_OPERANDS; operand++)
        if (call_is_sparse_in(call, operand))
            part.operands[operand].shape.dims[0] = ((const int32_t *)live->data)[tensor_count(live) - 1];
    return part;
}
