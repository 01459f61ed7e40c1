/* Convolutions and matrix products: what happens around the multiplications.
 *
 * Operands are widened to fp32 unless the method takes their type. One last pass adds the bias
 * and the residual, activates and rounds. */
#include <stdatomic.h>

#include "base/memory.h"
#include "trainer/calls/activation.h"
#include "trainer/cpu/kernels/convolvers.h"
#include "trainer/cpu/kernels/grid.h"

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

/* The operands as the multiplications see them, and the way from their result to the call's. */
typedef struct {
    Tensor tensors[ROLES];
    Finish finish;
} Staging;

typedef enum { WIDEN_NONE, WIDEN_ALL_BUT_BF16_IMAGES, WIDEN_ALL } Widening;

/* Winograd's transforms widen and round as they go, which saves a pass over memory for each image. */
static Widening widening_for(Convolver *convolver)
{
    return convolver == winograd_convolve ? WIDEN_ALL_BUT_BF16_IMAGES : WIDEN_ALL;
}

static Staging stage(const Call *call, Widening widening, Scratch *scratch)
{
    Role result = convolution_result(call->kind);
    Staging staging = {.finish.y = *convolution_operand(call, result)};
    if (call->kind == CALL_CONV) {
        staging.finish.bias = call->operands[CONV_BIAS];
        staging.finish.residual = call->operands[CONV_RESIDUAL];
        staging.finish.activation = call->params.conv.activation;
    } else if (call->kind == CALL_CONV_BACKWARD_DATA) {
        staging.finish.bias = call->operands[CONV_BACKWARD_DATA_BIAS];
    } else if (call->params.conv.accumulate) {
        staging.finish.residual = staging.finish.y;
    }
    for (Role role = 0; role < ROLES; role++) {
        const Tensor *operand = convolution_operand(call, role);
        bool widen = widening == WIDEN_ALL ||
                     (widening != WIDEN_NONE && (role == ROLE_W || operand->type != DTYPE_BF16));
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

/* Converts the call's inputs into their staged forms. The data's scratch is what is left of `scratch`. */
static ConvolutionData load(const Call *call, const Staging *staging, Scratch *scratch)
{
    for (Role role = 0; role < ROLES; role++)
        if (role != convolution_result(call->kind))
            tensor_convert(convolution_operand(call, role), &staging->tensors[role]);
    return (ConvolutionData){staging->tensors[ROLE_X].data,
                             staging->tensors[ROLE_W].data,
                             staging->tensors[ROLE_Y].data,
                             scratch_take(scratch, 0),
                             staging->tensors[ROLE_X].type == DTYPE_BF16,
                             staging->tensors[ROLE_Y].type == DTYPE_BF16};
}

size_t measure_convolver(Convolver *convolver, const Call *call)
{
    Convolution conv = convolution_of(call);
    Scratch scratch = {0};
    stage(call, widening_for(convolver), &scratch);
    convolver(&conv, &(ConvolutionData){0}, &scratch);
    return scratch.used;
}

Status run_convolver(Convolver *convolver, const Job *job)
{
    Convolution conv = convolution_of(&job->call);
    Scratch scratch = {job->scratch, 0};
    Staging staging = stage(&job->call, widening_for(convolver), &scratch);
    ConvolutionData data = load(&job->call, &staging, &scratch);
    convolver(&conv, &data, &scratch);
    finish_run(&staging.finish);
    return STATUS_OK;
}

size_t measure_conv(const Call *call)
{
    return measure_convolver(plain_convolve, call);
}

Status run_conv(const Job *job)
{
    return run_convolver(plain_convolve, job);
}

/* ---- Convolutions by oneDNN ---- */

bool bf16_library_takes(const Call *call)
{
    return call_precision(call) == DTYPE_BF16 &&
           (library_has_amx() || !(winograd_takes(call) || unfolded_takes(call)));
}

static Status plan_with_library(Library *library, Job *job, Widening widening)
{
    Convolution conv = convolution_of(&job->call);
    Scratch scratch = {0};
    Staging staging = stage(&job->call, widening, &scratch);
    job->plan = library_plan(library, &conv, staging.tensors[ROLE_X].type, staging.tensors[ROLE_Y].type);
    if (job->plan)
        job->scratch_bytes = scratch.used + library_scratch_bytes(job->plan);
    return STATUS_OK;
}

Status prepare_library_conv(Library *library, Job *job)
{
    return plan_with_library(library, job, WIDEN_ALL);
}

Status prepare_bf16_library_conv(Library *library, Job *job)
{
    return plan_with_library(library, job, WIDEN_NONE);
}

Status run_library_conv(const Job *job)
{
    Scratch scratch = {job->scratch, 0};
    Staging staging = stage(&job->call, library_wants_fp32(job->plan) ? WIDEN_ALL : WIDEN_NONE, &scratch);
    ConvolutionData data = load(&job->call, &staging, &scratch);
    TRY(library_convolve(job->plan, &data));
    finish_run(&staging.finish);
    return STATUS_OK;
}

/* ---- Matrix products, in fp32 whatever the operands' type ---- */

/* Lays the operands out in fp32 and, unless `scratch` only measures, converts them. Yields the first product.
 */
static MatrixProduct stage_matmul(const Call *call, Scratch *scratch)
{
    const Tensor *operands = call->operands;
    Tensor a = scratch_widened(scratch, &operands[MATMUL_A]);
    Tensor b = scratch_widened(scratch, &operands[MATMUL_B]);
    Tensor y = scratch_widened(scratch, &operands[MATMUL_Y]);
    if (scratch->memory) {
        tensor_convert(&operands[MATMUL_A], &a);
        tensor_convert(&operands[MATMUL_B], &b);
        if (call->params.matmul.accumulate)
            tensor_convert(&operands[MATMUL_Y], &y);
    }
    MatmulSizes sizes = matmul_sizes_of(operands);
    return (MatrixProduct){call->params.matmul, sizes.m, sizes.n, sizes.k, a.data, b.data, y.data};
}

static void finish_matmul(const Call *call, const MatrixProduct *product)
{
    const Tensor *y = &call->operands[MATMUL_Y];
    finish_run(&(Finish){.product = {product->y, DTYPE_F32, y->shape},
                         .bias = call->operands[MATMUL_BIAS],
                         .y = *y,
                         .activation = call->params.matmul.activation});
}

size_t measure_matmul(const Call *call)
{
    Scratch scratch = {0};
    MatrixProduct product = stage_matmul(call, &scratch);
    plain_multiply(&product, &scratch);
    return scratch.used;
}

Status run_matmul(const Job *job)
{
    Scratch scratch = {job->scratch, 0};
    MatrixProduct product = stage_matmul(&job->call, &scratch);
    for (int64_t i = 0; i < matmul_sizes_of(job->call.operands).count; i++) {
        MatrixProduct one = product_at(product, i);
        Scratch rest = scratch;
        plain_multiply(&one, &rest);
    }
    finish_matmul(&job->call, &product);
    return STATUS_OK;
}

size_t measure_library_matmul(const Call *call)
{
    Scratch scratch = {0};
    stage_matmul(call, &scratch);
    return scratch.used;
}

typedef struct {
    MatrixProduct first;
    atomic_bool *failed;
} Products;

static void library_product_task(const void *context, int64_t index)
{
    const Products *products = context;
    MatrixProduct product = product_at(products->first, index);
    if (library_multiply(&product) != STATUS_OK)
        *products->failed = true;
}

/* The library shares a lone product among the threads, and several get a thread each. */
Status run_library_matmul(const Job *job)
{
    atomic_bool failed = false;
    Products products = {stage_matmul(&job->call, &(Scratch){job->scratch, 0}), &failed};
    parallel_for(matmul_sizes_of(job->call.operands).count, library_product_task, &products);
    if (failed)
        return FAIL(STATUS_FAILED, "oneDNN could not multiply matrices");
    finish_matmul(&job->call, &products.first);
    return STATUS_OK;
}

/* ---- Matrix products in bf16, by oneDNN ---- */

/* The part that the library computes, which leaves the rest to `finish`. */
static Call stage_bf16_matmul(const Call *call, Scratch *scratch, Finish *finish)
{
    const Tensor *y = &call->operands[MATMUL_Y];
    Call part = *call;
    *finish = (Finish){.y = *y, .activation = call->params.matmul.activation};
    if (call->params.matmul.accumulate)
        finish->residual = *y;
    if (!finish_adds_nothing(finish))
        part.operands[MATMUL_Y] = scratch_like(scratch, y);
    finish->product = part.operands[MATMUL_Y];
    return part;
}

Status prepare_bf16_library_matmul(Library *library, Job *job)
{
    Scratch scratch = {0};
    Call part = stage_bf16_matmul(&job->call, &scratch, &(Finish){0});
    job->plan = library_plan_product(library, &part);
    if (job->plan)
        job->scratch_bytes = scratch.used + library_product_scratch_bytes(job->plan);
    return STATUS_OK;
}

Status run_bf16_library_matmul(const Job *job)
{
    Scratch scratch = {job->scratch, 0};
    Finish finish;
    Call part = stage_bf16_matmul(&job->call, &scratch, &finish);
    TRY(library_run_product(job->plan, &part, scratch_take(&scratch, 0)));
    finish_run(&finish);
    return STATUS_OK;
}
