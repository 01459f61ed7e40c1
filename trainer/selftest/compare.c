/* Decides whether two results differ by more than rounding.
 *
 * An element may be off by one step of its own type, plus the error of fp32 arithmetic. That error follows
 * the size of the terms and not of a sum that may have cancelled, so it is measured against a yardstick. */
#include "trainer/selftest/trial.h"

/* About a hundred fp32 roundings, which covers sums of some thousand terms and a fast exp. */
static const double USUAL_TOLERANCE = 1e-5;
/* Both factors of a product may be cut to 11 bits. */
static const double TF32_TOLERANCE = 0x1p-9;
/* The spacing of fp16's subnormal numbers. */
static const double F16_LEAST = 0x1p-24;
/* So few elements may all have cancelled. Their terms are then taken to be of size 1, as inputs are. */
enum { FEW_ELEMENTS = 8 };

/* The gap between neighbouring values, relative to them, at its widest. */
static double step_of(DType type)
{
    static const double steps[DTYPE_I64 + 1] = {
        [DTYPE_F32] = 0x1p-23, [DTYPE_BF16] = 0x1p-7, [DTYPE_F16] = 0x1p-10};
    return steps[type];
}

static double yardstick(const Tensor *tensor, Yardstick against, int64_t first, int64_t count)
{
    double largest = against != AGAINST_ITSELF && count < FEW_ELEMENTS ? 1 : 0;
    for (int64_t i = first; i < first + count; i++) {
        double size = fabs(element_get(tensor, i));
        if (isfinite(size) && size > largest)
            largest = size;
    }
    return largest;
}

/* As a part of what is allowed. */
static double error_share(double actual, double expected, double allowed)
{
    if (actual == expected || (isnan(actual) && isnan(expected)))
        return 0;
    return isfinite(actual) && isfinite(expected) && allowed > 0 ? fabs(actual - expected) / allowed
                                                                 : INFINITY;
}

static Status compare_operand(const Trial *actual, const Trial *expected, int operand, bool tf32,
                              double *worst)
{
    const Case *source = expected->spec.source;
    const Tensor *got = &actual->call.operands[operand];
    Call live = call_live_part(&expected->call);
    const Tensor *wanted = &live.operands[operand];
    Yardstick against = source->operands[operand].against;
    bool exact = against == AGAINST_NOTHING || step_of(wanted->type) == 0;
    double tolerance = source->tolerance > 0 ? source->tolerance : USUAL_TOLERANCE;
    if (source->rounds_midway)
        tolerance += step_of(expected->spec.precision);
    if (tf32)
        tolerance += TF32_TOLERANCE * (1 + source->inner_products);

    int64_t count = tensor_count(wanted);
    int64_t stretch = against == AGAINST_ITSELF ? 1
                      : against == AGAINST_ROW  ? tensor_channels(wanted)
                                                : count;
    double slack = 0;
    for (int64_t i = 0; i < count; i++) {
        if (i % stretch == 0)
            slack = tolerance * yardstick(wanted, against, i, stretch) +
                    (wanted->type == DTYPE_F16 ? F16_LEAST : 0);
        double value = element_get(wanted, i);
        double allowed = exact ? 0 : slack + step_of(wanted->type) * fabs(value);
        if (source->unspecified && source->unspecified(&expected->call, operand, i))
            continue;
        double error = error_share(element_get(got, i), value, allowed);
        *worst = fmax(*worst, error);
        if (error <= 1)
            continue;
        return FAIL(STATUS_FAILED, "%s[%lld] is %.9g, not %.9g (give or take %.2g)",
                    call_operand_name(source->kind, operand), (long long)i, element_get(got, i), value,
                    allowed);
    }
    return STATUS_OK;
}

Status trial_compare(const Trial *actual, const Trial *expected, bool tf32, double *worst)
{
    for (int operand = 0; operand < CALL_MAX_OPERANDS; operand++)
        if (call_access(&expected->call, operand) >= ACCESS_WRITE)
            TRY(compare_operand(actual, expected, operand, tf32, worst));
    return STATUS_OK;
}
