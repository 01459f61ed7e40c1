/* Elementary functions of one number, for the element maths of every operation.
 *
 * A call of the C library keeps a loop on the host from being vectorised, so these do without. */
#ifndef TRAINER_CALLS_ELEMENTARY_H
#define TRAINER_CALLS_ELEMENTARY_H

#include <float.h>
#include <math.h>

#include "base/dtype.h"

#define LOG2_E 1.44269504F

PORTABLE bool float_is_finite(float value)
{
    return (float_bits(value) & 0x7f800000U) != 0x7f800000U;
}

/* e^x to two units in the last place, with 0 below 2^-126 and infinity above 2^127. */
PORTABLE float exponential(float x)
{
#ifdef __CUDA_ARCH__
    return expf(x);
#else
    const float ln2_high = 0.693359375F; /* few enough bits that its multiples are exact */
    const float ln2_low = -2.12194440e-4F;
    const float rounder = 12582912.0F; /* 1.5 * 2^23: adding it leaves an integer in the low bits */

    x = x < -88.0F ? -88.0F : x;
    x = x > 89.0F ? 89.0F : x;
    float shifted = x * LOG2_E + rounder;
    float power = shifted - rounder;
    float r = x - power * ln2_high - power * ln2_low;
    float tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
    float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * tail)));
    return series * float_from_bits((float_bits(shifted) + 127) << 23);
#endif
}

/* Of a positive normal number, to a few units in the last place. */
PORTABLE float logarithm(float x)
{
#ifdef __CUDA_ARCH__
    return logf(x);
#else
    /* x = 2^power * m, with m between the roots of a half and of two; then log m = 2 artanh(r). */
    const uint32_t root_of_half = 0x3f3504f3;
    int32_t power = (int32_t)(float_bits(x) - root_of_half) >> 23;
    float m = float_from_bits(float_bits(x) - ((uint32_t)power << 23));
    float r = (m - 1) / (m + 1);
    float s = r * r;
    return (float)power * 0.693147181F +
           2 * r * (1 + s * (1.0F / 3 + s * (1.0F / 5 + s * (1.0F / 7 + s / 9))));
#endif
}

/* The same of any number. Those too small to be normal count as 0. */
PORTABLE float any_logarithm(float x)
{
    float odd = x < 0 ? NAN : x < FLT_MIN ? -INFINITY : x;
    return x >= FLT_MIN && x <= FLT_MAX ? logarithm(x) : odd;
}

/* A negative base needs a whole exponent. */
PORTABLE float power_of(float base, float exponent)
{
    float size = exponential(exponent * any_logarithm(fabsf(base)));
    float signed_size = exponent == 2 * rintf(exponent / 2) ? size : -size;
    return exponent == 0 ? 1 : !(base < 0) ? size : exponent == rintf(exponent) ? signed_size : NAN;
}

/* sin(x + quarters * pi / 2), to 2e-7 for x within some thousands. */
PORTABLE float sine(float x, float quarters)
{
    const float pi_high = 3.140625F; /* as for ln2_high above */
    const float pi_low = 9.67653590e-4F;
    float halves = rintf(x * 0.318309886F + quarters / 2);
    float gone = halves - quarters / 2;
    float r = x - gone * pi_high - gone * pi_low;
    r = r > 1.6F ? 1.6F : r < -1.6F ? -1.6F : r; /* so that it stays bounded beyond that range */
    float s = r * r;
    float tail = 1.0F / 5040 - s * (1.0F / 362880 - s * (1.0F / 39916800));
    float series = r * (1 - s * (1.0F / 6 - s * (1.0F / 120 - s * tail)));
    return halves == 2 * rintf(halves / 2) ? series : -series;
}

/* log(1 + x) for x from 0 to 1, as 2 atanh(x / (2 + x)). */
PORTABLE float log_one_plus(float x)
{
    float s = x / (2 + x);
    float q = s * s;
    float tail = 1.0F / 7 + q * (1.0F / 9 + q * (1.0F / 11 + q * (1.0F / 13)));
    return 2 * s * (1 + q * (1.0F / 3 + q * (1.0F / 5 + q * tail)));
}

/* 1 - erf(x). From 0 up that is e^(-x^2) times a smooth function of t, to which the polynomial is fitted
 * within 6e-8 as far as the product is a normal number. */
PORTABLE float error_complement(float x)
{
    float t = 2 / (2 + fabsf(x));
    float u = 2 * t - 1;
    float tail = -0.0107419342F +
                 u * (-0.00322320232F + u * (0.00149172762F + u * (0.000382899323F - u * 0.000234796651F)));
    float fitted = 0.510791372F + u * (0.343580422F + u * (0.139734785F + u * (0.0182186772F + u * tail)));
    float upper = t * fitted * exponential(-x * x);
    return x < 0 ? 2 - upper : upper;
}

PORTABLE float sigmoid(float x)
{
    return 1 / (1 + exponential(-x));
}

PORTABLE float hyperbolic_tangent(float x)
{
    return 2 * sigmoid(2 * x) - 1;
}

/* log(1 + e^x), without overflow. */
PORTABLE float softplus(float x)
{
    return (x < 0 ? 0 : x) + log_one_plus(exponential(-fabsf(x)));
}

/* a * b + c. If c is a product too, compilers differ in which of the two they would fuse. */
PORTABLE float multiply_add(float a, float b, float c)
{
#if defined(__CUDACC__) || defined(FP_FAST_FMAF)
    return fmaf(a, b, c);
#else
    return a * b + c;
#endif
}

#endif
