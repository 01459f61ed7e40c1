/* The reference of expressions. It reads the rows of elements.h in double precision, with its own version of
 * each function that they call. One that has none here is taken as the backends have it. */
#include "tests/support/reference_expression.h"

#include "tests/support/reference.h"

static double logistic(double x)
{
    return 1 / (1 + exp(-x));
}

static double smooth_ramp(double x)
{
    return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x));
}

static double normal_cdf(double x)
{
    return erfc(-x / sqrt(2)) / 2;
}

/* The slope of N(0, deviation^2)'s distribution function at x. */
static double normal_pdf(double x, double deviation)
{
    return exp(-pow(x / deviation, 2) / 2) / (sqrt(2 * M_PI) * deviation);
}

#define fabsf fabs
#define sqrtf sqrt
#define exponential exp
#define logarithm log
#define any_logarithm log
#define power_of pow
#define power_rise(base, power) ((base) == 0 ? 0 : (power)*log(fabs(base)))
#define sine(x, quarters) ((quarters) ? cos(x) : sin(x))
#define floorf floor
#define error_complement erfc
#define erf_slope(x) (M_2_SQRTPI * exp(-(x) * (x)))
#define gelu_cubic(x) (sqrt(8 / M_PI) * ((x) + 0.044715 * pow(x, 3)))
#define gelu_tanh_slope(x)    \
    (sigmoid(gelu_cubic(x)) + \
     (x)*sqrt(2 / M_PI) * (1 + 0.134145 * (x) * (x)) / (2 * pow(cosh(gelu_cubic(x) / 2), 2)))
#define log_one_plus log1p
#define hyperbolic_tangent tanh
#define sigmoid logistic
#define softplus smooth_ramp
#define silu_slope(x) (sigmoid(x) + sigmoid(x) * sigmoid(-(x)) * (x))
#define normal_below normal_cdf
#define gelu_slope(x) (normal_cdf(x) + normal_pdf(x, 1) * (x))
#define hard_sigmoid(x) ((x) < -3 ? 0 : (x) > 3 ? 1 : (x) / 6 + 0.5)
#define hard_swish_slope(x) ((x) <= -3 ? 0 : (x) >= 3 ? 1 : (2 * (x) + 3) / 6)
#define tanh_slope(x) pow(cosh(x), -2)
#define logit_loss(x, target) (softplus(-(x)) * (target) + softplus(x) * (1 - (target)))
#define mish_gate(x) tanh(softplus(x))
#define mish_slope(x) (mish_gate(x) + sigmoid(x) * (x) / pow(cosh(softplus(x)), 2))
#define likelihood_bits(mass) (-log2((mass) + 1e-6))
#define gaussian_mass(x, s) (normal_cdf((0.5 - fabs(x)) / (s)) - normal_cdf((-0.5 - fabs(x)) / (s)))
#define gaussian_bits_by_value(x, s, bits) \
    (exp2(bits) / M_LN2 * (normal_pdf(-0.5 + (x), s) - normal_pdf(0.5 + (x), s)))
#define gaussian_bits_by_scale(x, s, bits) \
    (exp2(bits) / M_LN2 *                  \
     ((0.5 + (x)) / (s)*normal_pdf(0.5 + (x), s) + (0.5 - (x)) / (s)*normal_pdf(0.5 - (x), s)))

double reference_element(Element element, Formula formula, const double arguments[ARGUMENT_COUNT])
{
    double a = arguments[ARGUMENT_A];
    double b = arguments[ARGUMENT_B];
    double y = arguments[ARGUMENT_Y];
    double dy = arguments[ARGUMENT_DY];
    switch (element) {
        FOR_ELEMENTS(ELEMENT_CASE) /* NOLINT(*-clone, *-expression, performance-*) */
    default:
        return NAN;
    }
}

static int64_t element_at(const ExpressionParams *params, int operand, int64_t point)
{
    int64_t index = params->indexers[operand].offset;
    for (int axis = params->space.rank - 1; axis >= 0; axis--) {
        index += point % params->space.dims[axis] * params->indexers[operand].strides[axis];
        point /= params->space.dims[axis];
    }
    return index;
}

static double take_step(const ExpressionStep *step, const double *terms)
{
    if (step->element == STEP_CONSTANT)
        return step->constant;
    double arguments[ARGUMENT_COUNT];
    for (int i = 0; i < ARGUMENT_COUNT; i++)
        arguments[i] = step->arguments[i] == NO_TERM ? NAN : terms[step->arguments[i]];
    return reference_element(step->element, step->formula, arguments);
}

void reference_expression(const Call *call, double *const v[])
{
    const ExpressionParams *params = &call->params.expression;
    int64_t points = shape_count(params->space);
    for (int64_t point = 0; v[EXPRESSION_SUM] && !params->accumulate && point < points; point++)
        v[EXPRESSION_SUM][element_at(params, EXPRESSION_SUM, point)] = 0;

    for (int64_t point = 0; point < points; point++) {
        double terms[EXPRESSION_TERMS];
        for (int input = 0; input < EXPRESSION_INPUTS; input++)
            terms[input] = v[input] ? v[input][element_at(params, input, point)] : NAN;
        for (int i = 0; i < params->step_count; i++)
            terms[EXPRESSION_INPUTS + i] = take_step(&params->steps[i], terms);
        for (int output = EXPRESSION_OUTPUT; output < EXPRESSION_OPERANDS; output++) {
            if (!v[output])
                continue;
            double *element = &v[output][element_at(params, output, point)];
            double result = terms[params->results[output - EXPRESSION_OUTPUT]];
            *element = output == EXPRESSION_SUM ? *element + params->scale * result : result;
        }
    }
}
