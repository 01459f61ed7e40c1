/* The functions of one or two elements. A row here is all that one needs: networks, their gradients, both
 * backends and the self-test follow from it. Network files use the rows' names, so those never change. */
#ifndef TRAINER_CALLS_ELEMENTS_H
#define TRAINER_CALLS_ELEMENTS_H

#include "trainer/calls/activation.h"
#include "trainer/calls/likelihood.h"

/* ROW(NAME, y, da, db): y is a function of a and perhaps b, and da and db are dy times its derivatives. These
 * may name a, b and y, and the backward pass keeps only what they do name. Slopes are 0 at corners. */
/* clang-format off */
#define FOR_ELEMENTS(ROW)                                                                                  \
    ROW(COPY,       a,                              dy,                                0)                  \
    ROW(ADD,        a + b,                          dy,                                dy)                 \
    ROW(SUB,        a - b,                          dy,                                -dy)                \
    ROW(MUL,        a * b,                          dy * b,                            dy * a)             \
    ROW(DIV,        a / b,                          dy / b,                            -dy * (a / b) / b)  \
    ROW(MAXIMUM,    a < b ? b : a,                  a < b ? 0 : dy,                    a < b ? dy : 0)     \
    ROW(MINIMUM,    a > b ? b : a,                  a > b ? 0 : dy,                    a > b ? dy : 0)     \
    ROW(ABS,        fabsf(a),                       a == 0 ? 0 : copysignf(1, a) * dy, 0)                  \
    ROW(SQUARE,     a * a,                          2 * a * dy,                        0)                  \
    ROW(SQRT,       sqrtf(a),                       dy / (2 * y),                      0)                  \
    ROW(RSQRT,      1 / sqrtf(a),                   -0.5F * dy * y * y * y,            0)                  \
    ROW(POWER,      power_of(a, b),                 dy * b * power_of(a, b - 1),       dy * power_rise(a, y)) \
    ROW(EXP,        exponential(a),                 dy * y,                            0)                  \
    ROW(LOG,        any_logarithm(a),               dy / a,                            0)                  \
    ROW(SIN,        sine(a, 0),                     dy * sine(a, 1),                   0)                  \
    ROW(COS,        sine(a, 1),                     -dy * sine(a, 0),                  0)                  \
    ROW(FLOOR,      floorf(a),                      0,                                 0)                  \
    ROW(ROUND,      rintf(a),                       0,                                 0)                  \
    ROW(RELU,       a < 0 ? 0 : a,                  y <= 0 ? 0 : dy,                   0)                  \
    ROW(RELU6,      a < 0 ? 0 : a > 6 ? 6 : a,      y <= 0 || y >= 6 ? 0 : dy,         0)                  \
    ROW(SIGMOID,    sigmoid(a),                     dy * y * (1 - y),                  0)                  \
    ROW(SILU,       a * sigmoid(a),                 dy * silu_slope(a),                0)                  \
    ROW(LEAKY_RELU, a > 0 ? a : b * a,              a > 0 ? dy : b * dy,               a > 0 ? 0 : a * dy) \
    ROW(CELU,       a > 0 ? a : exponential(a) - 1, a > 0 ? dy : dy * exponential(a),  0)                  \
    ROW(MISH,       a * mish_gate(a),               dy * mish_slope(a),                0)                  \
    ROW(TANH,       hyperbolic_tangent(a),          dy * tanh_slope(a),                0)                  \
    ROW(SOFTPLUS,   softplus(a),                    dy * sigmoid(a),                   0)                  \
    ROW(GELU,       a * normal_below(a),            dy * gelu_slope(a),                0)                  \
    ROW(GELU_TANH,  a * sigmoid(gelu_cubic(a)),     dy * gelu_tanh_slope(a),           0)                  \
    ROW(ERF,        1 - error_complement(a),        dy * erf_slope(a),                 0)                  \
    ROW(HARD_SIGMOID, hard_sigmoid(a),              a > -3 && a < 3 ? dy / 6 : 0,      0)                  \
    ROW(HARD_SWISH, a * hard_sigmoid(a),            dy * hard_swish_slope(a),          0)                  \
    /* Truth is 1 and falsehood 0. A gate passes a where b holds, and elsewhere 0 whatever a is. */        \
    ROW(LESS,       a < b ? 1 : 0,                  0,                                 0)                  \
    ROW(EQUAL,      a == b ? 1 : 0,                 0,                                 0)                  \
    ROW(GATE,       b == 0 ? 0 : a,                 b == 0 ? 0 : dy,                   0)                  \
    /* Dropout's factor for the draw a at the rate b. */                                                   \
    ROW(KEEP,       a >= b ? 1 / (1 - b) : 0,       0,                                 0)                  \
    /* Below the bound b, a gradient passes if it would raise a. */                                        \
    ROW(AT_LEAST,   a < b ? b : a,                  a < b && dy > 0 ? 0 : dy,          0)                  \
    /* Binary cross-entropy of the logit a. A negative target b takes no part. */                          \
    ROW(BCE,        b < 0 ? 0 : logit_loss(a, b),   b < 0 ? 0 : dy * (sigmoid(a) - b), 0)                  \
    /* What a costs to code under N(0, b^2). */                                                            \
    ROW(GAUSSIAN_BITS,                                                                                     \
        likelihood_bits(gaussian_mass(a, b)),                                                              \
        dy * gaussian_bits_by_value(a, b, y),                                                              \
        dy * gaussian_bits_by_scale(a, b, y))
/* clang-format on */

#define ELEMENT_ENUMERATOR(NAME, ...) ELEMENT_##NAME,
typedef enum { FOR_ELEMENTS(ELEMENT_ENUMERATOR) ELEMENT_COUNT } Element;

/* The columns of a row. */
typedef enum { FORMULA_Y, FORMULA_DA, FORMULA_DB, FORMULA_COUNT } Formula;

/* What a formula may name. */
typedef enum { ARGUMENT_A, ARGUMENT_B, ARGUMENT_Y, ARGUMENT_DY, ARGUMENT_COUNT } Argument;

/* As in the row. */
const char *element_name(Element element);
const char *element_text(Element element, Formula formula);
bool element_reads(Element element, Formula formula, Argument argument);

PORTABLE float silu_slope(float x)
{
    return activation_backward_from_input(ACTIVATION_SILU, 1, x);
}

/* The chance that a draw of N(0, 1) is less than x. */
PORTABLE float normal_below(float x)
{
    return 0.5F * error_complement(-0.707106781F * x);
}

/* The density is written so that it has the exponential of normal_below, which is then computed once. */
PORTABLE float gelu_slope(float x)
{
    float scaled = -0.707106781F * x;
    return normal_below(x) + 0.398942280F * x * exponential(-scaled * scaled);
}

/* Twice the argument of the tanh in GELU's approximation. */
PORTABLE float gelu_cubic(float x)
{
    return 1.59576912F * x * (1 + 0.044715F * x * x);
}

PORTABLE float gelu_tanh_slope(float x)
{
    float gate = sigmoid(gelu_cubic(x));
    return gate + x * gate * (1 - gate) * 1.59576912F * (1 + 3 * 0.044715F * x * x);
}

PORTABLE float erf_slope(float x)
{
    return 1.12837917F * exponential(-x * x);
}

/* The slope of `power`, which is base^b, by b. */
PORTABLE float power_rise(float base, float power)
{
    return base == 0 ? 0 : power * any_logarithm(fabsf(base));
}

PORTABLE float hard_sigmoid(float x)
{
    return x < -3 ? 0 : x > 3 ? 1 : (x + 3) / 6;
}

PORTABLE float hard_swish_slope(float x)
{
    return x <= -3 ? 0 : x >= 3 ? 1 : x / 3 + 0.5F;
}

/* 1 - tanh(x)^2, in a form that does not cancel far from 0. */
PORTABLE float tanh_slope(float x)
{
    float power = exponential(-2 * fabsf(x));
    return 4 * power / ((1 + power) * (1 + power));
}

/* softplus(logit) - logit * target, in an order that keeps a small loss from being rounded away. */
PORTABLE float logit_loss(float logit, float target)
{
    return (logit < 0 ? 0 : logit) - logit * target + softplus(-fabsf(logit));
}

/* tanh(softplus(x)), with one exponential. From 20 on it is 1. */
PORTABLE float mish_gate(float x)
{
    float power = exponential(x > 20 ? 20 : x);
    float rise = power * (power + 2);
    return rise / (rise + 2);
}

PORTABLE float mish_slope(float x)
{
    float gate = mish_gate(x);
    return gate + x * (1 - gate * gate) * sigmoid(x);
}

/* With constants for the first two, this is the one formula and has no branch. */
PORTABLE float element_apply(Element element, Formula formula, float a, float b, float y, float dy)
{
    switch (element) {
#define ELEMENT_CASE(NAME, Y, DA, DB) \
    case ELEMENT_##NAME:              \
        return formula == FORMULA_Y ? (Y) : formula == FORMULA_DA ? (DA) : (DB);
        FOR_ELEMENTS(ELEMENT_CASE) /* NOLINT(bugprone-branch-clone) */
    default:
        return 0;
    }
}

#endif
