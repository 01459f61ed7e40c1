/* Lays out, fills and compares a trial's operands. Outputs start as NaNs, and so does a guard after each. */
#include "trainer/cuda/specimen.h"

#include <math.h>

#include "base/memory.h"

enum {
    GUARD_BYTES = TENSOR_ALIGNMENT,
    POISON = 0xff,
    /* Products of eighths are exact in every precision, TF32 too, and so are their sums in any order. That
     * leaves a right method next to nothing to differ by, however long its sums. */
    COARSE_STEPS = 8,
    FINE_STEPS = 1 << 20,
    DEAD_SHARE = 16, /* of a sparse tensor's rows */
};

static bool is_output(const Call *call, int operand)
{
    return call_access(call, operand) >= ACCESS_WRITE;
}

static size_t guarded_bytes(const Tensor *tensor)
{
    return round_up(tensor_bytes(tensor), TENSOR_ALIGNMENT) + GUARD_BYTES;
}

static void *reserve(const Specimen *specimen, size_t *used, size_t bytes)
{
    *used += bytes;
    return specimen->memory ? (char *)specimen->memory + *used - bytes : NULL;
}

/* Returns the bytes that it all takes. */
static size_t lay_out(Specimen *specimen)
{
    size_t used = 0;
    specimen->on_device = reserve(specimen, &used, round_up(sizeof specimen->deviations, TENSOR_ALIGNMENT));
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++) {
        Tensor *expected = &specimen->expected.operands[operand];
        Tensor *actual = &specimen->actual.operands[operand];
        if (tensor_present(expected))
            actual->data = expected->data = reserve(specimen, &used, guarded_bytes(expected));
        if (is_output(&specimen->actual, operand))
            actual->data = reserve(specimen, &used, guarded_bytes(actual));
    }
    specimen->scratch = reserve(specimen, &used, specimen->scratch_bytes);
    return used;
}

Status specimen_create(Backend *backend, const Call *call, size_t scratch_bytes, Specimen *specimen)
{
    Call tame = *call;
    /* Made-up log_totals do not suit the scores, so only small ones keep the weights within fp16's range. */
    if (call_is_attention(call->kind))
        tame.params.attention.scale = 1 / sqrtf((float)call->params.attention.key_width);
    *specimen = (Specimen){backend, tame, tame, .scratch_bytes = scratch_bytes};
    void *memory = NULL;
    TRY(gpu_allocate(backend, lay_out(specimen), &memory));
    specimen->memory = memory;
    lay_out(specimen);
    return STATUS_OK;
}

void specimen_free(Specimen *specimen)
{
    gpu_release(specimen->backend, specimen->memory);
}

static int64_t live_rows(const Call *call)
{
    int operand = 0;
    while (!call_is_sparse_in(call, operand))
        operand++;
    int64_t rows = tensor_rows(&call->operands[operand]);
    int64_t live = rows - rows / DEAD_SHARE;
    return live < tensor_count(call_live(call)) ? rows : live;
}

/* Eighths would hide how the mask loss finds its last digits, and how strict fp32 makes up for TF32. */
static bool needs_fine_steps(const Specimen *specimen, const Call *call)
{
    return specimen->exact || call->kind == CALL_MASK_LOSS ||
           (call->kind == CALL_SPARSE_CONV && call_precision(call) == DTYPE_F32 && !specimen->backend->tf32);
}

/* Tables of rows must name rows that exist. */
static Pattern pattern_of(const Specimen *specimen, const Call *call, int operand)
{
    const Tensor *operands = call->operands;
    if (&operands[operand] == call_live(call))
        return (Pattern){PATTERN_ENDS, live_rows(call)};
    if (call->kind == CALL_MAX_POOL_BACKWARD && operand == MAX_POOL_BACKWARD_ARGMAX)
        return (Pattern){PATTERN_BELOW, (int64_t)call->params.pool.kernel[AXIS_HEIGHT] *
                                            call->params.pool.kernel[AXIS_WIDTH]};
    if (operands[operand].type == DTYPE_U8 || operands[operand].type == DTYPE_I64)
        return (Pattern){PATTERN_BELOW, MASK_OBJECT + 1};
    if (operands[operand].type != DTYPE_I32)
        return (Pattern){PATTERN_STEPS, needs_fine_steps(specimen, call) ? FINE_STEPS : COARSE_STEPS};
    if (call->kind == CALL_SCATTER)
        return (Pattern){PATTERN_BELOW, tensor_rows(&operands[SCATTER_Y]) / operands[operand].shape.dims[0]};
    return (Pattern){PATTERN_NEIGHBOURS, tensor_rows(&operands[SPARSE_CONV_X])};
}

static Status fill_operand(Specimen *specimen, const Call *call, int operand)
{
    const Tensor *tensor = &call->operands[operand];
    TRY(gpu_set_bytes(specimen->backend, tensor->data, POISON, guarded_bytes(tensor)));
    if (call_access(call, operand) == ACCESS_WRITE)
        return STATUS_OK;
    return gpu_generate(specimen->backend, tensor, pattern_of(specimen, call, operand), (uint64_t)operand);
}

Status specimen_fill(Specimen *specimen)
{
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++)
        if (tensor_present(&specimen->expected.operands[operand]))
            TRY(fill_operand(specimen, &specimen->expected, operand));
    return STATUS_OK;
}

Status specimen_reset(Specimen *specimen)
{
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++)
        if (is_output(&specimen->actual, operand))
            TRY(fill_operand(specimen, &specimen->actual, operand));
    return gpu_set_bytes(specimen->backend, specimen->scratch, POISON, specimen->scratch_bytes);
}

Status specimen_compare(Specimen *specimen)
{
    Backend *backend = specimen->backend;
    TRY(gpu_set_bytes(backend, specimen->on_device, 0, sizeof specimen->deviations));
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++) {
        if (!is_output(&specimen->actual, operand))
            continue;
        const Tensor *actual = &specimen->actual.operands[operand];
        TRY(gpu_deviation(backend, actual, specimen->expected.operands[operand].data, guarded_bytes(actual),
                          &specimen->on_device[operand]));
    }
    return gpu_transfer(backend, &(Transfer){STREAM_COMPUTE, COPY_TO_HOST, specimen->deviations,
                                             specimen->on_device, sizeof specimen->deviations});
}

/* As a part of the largest element: two roundings to 16 bits, or room for Winograd's and Fourier's methods.
 */
static double tolerance_of(const Specimen *specimen)
{
    DType type = call_precision(&specimen->actual);
    if (type != DTYPE_F32)
        return type == DTYPE_BF16 ? 0x1p-6 : 0x1p-9;
    return specimen->backend->tf32 ? 0x1p-9 : 1e-4;
}

Status specimen_judge(const Specimen *specimen)
{
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++) {
        double largest = float_from_bits(specimen->deviations[operand].largest);
        double error = float_from_bits(specimen->deviations[operand].error);
        if (specimen->exact && error > 0)
            return FAIL(STATUS_FAILED, "its %s differs from one run to the next",
                        call_operand_name(specimen->actual.kind, operand));
        if (error > tolerance_of(specimen) * largest)
            return FAIL(STATUS_FAILED,
                        "its %s differs from the plain method's by %.3g, in values of up to %.3g",
                        call_operand_name(specimen->actual.kind, operand), error, largest);
    }
    return STATUS_OK;
}
