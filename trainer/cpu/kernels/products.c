/* Convolutions and matrix products: what happens around the multiplications.
 *
 * Operands are widened to fp32 unless oneDNN has a fast kernel for their type. One last pass adds the bias
 * and the residual, activates and rounds. */
#include "base/memory.h"
#include "trainer/calls/activation.h"
#include "trainer/cpu/kernels/grid.h"
#include "trainer/cpu/kernels/kernels.h"
#include "trainer/cpu/kernels/methods.h"

/* ---- The last pass ---- */

/* y = activation(product + bias? + residual?). Either input may be y. */
typedef struct {
    Tensor product;
    Tensor bias;
    Tensor residual;
    Tensor y;
    Activation activation;
} Finish;

static bool finish_adds_nothing(const Finish *finish)
{
    return !tensor_present(&finish->bias) && !tensor_present(&finish->residual) &&
           finish->activation == ACTIVATION_NONE;
}

INLINE void finish_spans(Activation activation, const Finish *finish, const Block *block)
{
    SpanBuffer bias;
    SpanBuffer buffers[2];
    if (tensor_present(&finish->bias))
        block_spread(block, finish->bias.data, &bias);
    else
        block_clear(block, &bias);
    FOR_SPANS (span, block) {
        const float *product = (const float *)finish->product.data + span.offset;
        const float *residual = span_read(&finish->residual, span, &buffers[0]);
        float *y = span_target(&finish->y, span, &buffers[1]);
        if (residual) {
            FOR_EACH (i, span.count)
                y[i] = activation_apply(activation, product[i] + bias.values[i] + residual[i]);
        } else {
            FOR_EACH (i, span.count)
                y[i] = activation_apply(activation, product[i] + bias.values[i]);
        }
        span_write(&finish->y, span, y);
    }
}

static void finish_block(const void *context, const Block *block)
{
    const Finish *finish = context;
    WITH_ACTIVATION(finish->activation, finish_spans, finish, block);
}

static void finish_run(const Finish *finish)
{
    if (finish_adds_nothing(finish))
        tensor_convert(&finish->product, &finish->y);
    else
        grid_for_all(grid_of_tensor(&finish->y), finish_block, finish);
}

static Tensor scratch_like(Scratch *scratch, const Tensor *tensor)
{
    return (Tensor){scratch_take(scratch, tensor_count(tensor)), DTYPE_F32, tensor->shape};
}

/* ---- Convolutions ---- */

enum { ROLE_X, ROLE_W, ROLE_Y, ROLES };

static const struct {
    int operands[ROLES];
    int result;
} directions[CALL_COUNT] = {
    [CALL_CONV] = {{CONV_X, CONV_W, CONV_Y}, ROLE_Y},
    [CALL_CONV_BACKWARD_DATA] = {{CONV_BACKWARD_DATA_DX, CONV_BACKWARD_DATA_W, CONV_BACKWARD_DATA_DY},
                                 ROLE_X},
    [CALL_CONV_BACKWARD_WEIGHTS] = {{CONV_BACKWARD_WEIGHTS_X, CONV_BACKWARD_WEIGHTS_DW,
                                     CONV_BACKWARD_WEIGHTS_DY},
                                    ROLE_W},
};

static const Tensor *operand_in_role(const Call *call, int role)
{
    return &call->operands[directions[call->kind].operands[role]];
}

static Convolution convolution_of(const Call *call)
{
    return (Convolution){call->kind, volume_of(operand_in_role(call, ROLE_X)->shape),
                         volume_of(operand_in_role(call, ROLE_Y)->shape), call->params.conv.window,
                         call->params.conv.groups};
}

/* The operands as the multiplications see them, and the way from their result to the call's. */
typedef struct {
    Tensor tensors[ROLES];
    Finish finish;
} Staging;

static Staging stage(const Call *call, bool widen, Scratch *scratch)
{
    int result = directions[call->kind].result;
    Staging staging = {.finish.y = *operand_in_role(call, result)};
    if (call->kind == CALL_CONV) {
        staging.finish.bias = call->operands[CONV_BIAS];
        staging.finish.residual = call->operands[CONV_RESIDUAL];
        staging.finish.activation = call->params.conv.activation;
    } else if (call->kind == CALL_CONV_BACKWARD_DATA) {
        staging.finish.bias = call->operands[CONV_BACKWARD_DATA_BIAS];
    } else if (call->params.conv.accumulate) {
        staging.finish.residual = staging.finish.y;
    }
    for (int role = 0; role < ROLES; role++) {
        const Tensor *operand = operand_in_role(call, role);
        if (role == ROLE_W && role == result && call->params.conv.accumulate)
            staging.tensors[role] = scratch_like(scratch, operand);
        else if (widen || (role == result && !finish_adds_nothing(&staging.finish)))
            staging.tensors[role] = scratch_widened(scratch, operand);
        else
            staging.tensors[role] = *operand;
    }
    staging.finish.product = staging.tensors[result];
    return staging;
}

/* NULL leaves the convolution to oneDNN. */
static const Method *method_for(const Convolution *conv)
{
    static const Method *const best_first[] = {&depthwise_method, &winograd_method, &winograd_weights_method,
                                               &polyphase_method, &unfolded_method, &unfolded_weights_method};
    for (size_t i = 0; i < COUNT_OF(best_first); i++)
        if (best_first[i]->suits(conv))
            return best_first[i];
    return NULL;
}

/* Whether a method of ours, in fp32, beats oneDNN in bf16. Vectors of bf16 multiply twice as fast, and
 * Winograd's algorithm needs a quarter of the products, which outweighs its transforms in wide layers. */
static bool widening_pays(const Convolution *conv)
{
    enum { WIDE_CHANNELS = 64 };
    bool tiled = winograd_method.suits(conv) || winograd_weights_method.suits(conv);
    return convolution_is_deep_depthwise(conv) ||
           (tiled && lesser(conv->x.channels, conv->y.channels) >= WIDE_CHANNELS && !library_has_amx());
}

/* For a convolution that oneDNN does not take. Unfolding gives any ungrouped weight gradient. */
static const Method *method_without_library(const Convolution *conv)
{
    const Method *best = method_for(conv);
    bool unfolds = conv->kind == CALL_CONV_BACKWARD_WEIGHTS && conv->groups == 1;
    return !best && unfolds ? &unfolded_weights_method : best;
}

/* Sets the job's plan, or leaves it NULL if oneDNN has no fast kernel. */
static void plan_with_library(Library *library, Job *job, bool widen)
{
    Convolution conv = convolution_of(&job->call);
    Scratch scratch = {0};
    Staging staging = stage(&job->call, widen, &scratch);
    job->plan = library_plan(library, &conv, staging.tensors[ROLE_X].type, staging.tensors[ROLE_Y].type);
    if (job->plan)
        job->scratch_bytes = scratch.used + library_scratch_bytes(job->plan);
}

Status prepare_conv(Library *library, Job *job)
{
    Convolution conv = convolution_of(&job->call);
    if (operand_in_role(&job->call, ROLE_X)->type != DTYPE_F32 && !widening_pays(&conv))
        plan_with_library(library, job, false);
    if (!job->plan && !method_for(&conv))
        plan_with_library(library, job, true);
    if (job->plan)
        return STATUS_OK;
    const Method *method = method_without_library(&conv);
    if (!method)
        return FAIL(STATUS_FAILED, "oneDNN has no fast kernel for a %s", call_name(job->call.kind));
    Scratch scratch = {0};
    stage(&job->call, true, &scratch);
    method->run(&conv, &(ConvolutionData){0}, &scratch);
    job->scratch_bytes = scratch.used;
    return STATUS_OK;
}

Status run_conv(const Job *job)
{
    const Call *call = &job->call;
    Scratch scratch = {job->scratch, 0};
    Staging staging = stage(call, !job->plan || library_wants_fp32(job->plan), &scratch);
    for (int role = 0; role < ROLES; role++)
        if (role != directions[call->kind].result)
            tensor_convert(operand_in_role(call, role), &staging.tensors[role]);
    ConvolutionData data = {staging.tensors[ROLE_X].data, staging.tensors[ROLE_W].data,
                            staging.tensors[ROLE_Y].data, scratch_take(&scratch, 0)};
    Convolution conv = convolution_of(call);
    if (job->plan)
        TRY(library_convolve(job->plan, &data));
    else
        method_without_library(&conv)->run(&conv, &data, &scratch);
    finish_run(&staging.finish);
    return STATUS_OK;
}

/* ---- Matrix products, which in these networks are too small for 16-bit arithmetic to matter ---- */

static void stage_matmul(const Call *call, Scratch *scratch, Tensor staged[MATMUL_Y + 1])
{
    staged[MATMUL_A] = scratch_widened(scratch, &call->operands[MATMUL_A]);
    staged[MATMUL_B] = scratch_widened(scratch, &call->operands[MATMUL_B]);
    staged[MATMUL_Y] = scratch_widened(scratch, &call->operands[MATMUL_Y]);
}

size_t measure_matmul(const Call *call)
{
    Scratch scratch = {0};
    Tensor staged[MATMUL_Y + 1];
    stage_matmul(call, &scratch, staged);
    return scratch.used;
}

Status run_matmul(const Job *job)
{
    const Tensor *operands = job->call.operands;
    Tensor staged[MATMUL_Y + 1];
    stage_matmul(&job->call, &(Scratch){job->scratch, 0}, staged);
    MatrixProduct product = {.params = job->call.params.matmul,
                             .m = tensor_rows(&operands[MATMUL_Y]),
                             .n = tensor_channels(&operands[MATMUL_Y]),
                             .k = tensor_count(&operands[MATMUL_A]) / tensor_rows(&operands[MATMUL_Y]),
                             .a = staged[MATMUL_A].data,
                             .b = staged[MATMUL_B].data,
                             .y = staged[MATMUL_Y].data};
    tensor_convert(&operands[MATMUL_A], &staged[MATMUL_A]);
    tensor_convert(&operands[MATMUL_B], &staged[MATMUL_B]);
    if (product.params.accumulate)
        tensor_convert(&operands[MATMUL_Y], &staged[MATMUL_Y]);
    TRY(library_multiply(&product));
    finish_run(
        &(Finish){.product = staged[MATMUL_Y], .bias = operands[MATMUL_BIAS], .y = operands[MATMUL_Y]});
    return STATUS_OK;
}
