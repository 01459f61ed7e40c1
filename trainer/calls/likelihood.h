/* What it costs to code one rounded latent, and its mass under a Gaussian. */
#ifndef TRAINER_CALLS_LIKELIHOOD_H
#define TRAINER_CALLS_LIKELIHOOD_H

#include "trainer/calls/elementary.h"

/* Added to every probability, so that no latent costs more than 20 bits. */
#define LIKELIHOOD_FLOOR 1e-6F

PORTABLE float likelihood_bits(float mass)
{
    return float_is_finite(mass) ? -LOG2_E * logarithm(mass + LIKELIHOOD_FLOOR) : mass;
}

PORTABLE float likelihood_bits_slope(float mass)
{
    return -LOG2_E / (mass + LIKELIHOOD_FLOOR);
}

/* ---- A Gaussian of mean 0 ---- */

PORTABLE float normal_density(float x)
{
    return 0.398942280F * exponential(-0.5F * x * x);
}

/* Of the unit interval around y. It is taken in the lower tail, where the difference does not cancel. */
PORTABLE float gaussian_mass(float y, float deviation)
{
    float scale = 0.707106781F / deviation;
    return 0.5F * (error_complement((fabsf(y) - 0.5F) * scale) - error_complement((fabsf(y) + 0.5F) * scale));
}

/* The slopes of likelihood_bits(gaussian_mass(y, deviation)), which is `bits`. */
PORTABLE float gaussian_bits_by_value(float y, float deviation, float bits)
{
    float rise = normal_density((0.5F - y) / deviation) - normal_density((-0.5F - y) / deviation);
    return LOG2_E * exponential(bits / LOG2_E) * rise / deviation;
}

PORTABLE float gaussian_bits_by_scale(float y, float deviation, float bits)
{
    float upper = (0.5F - y) / deviation;
    float lower = (-0.5F - y) / deviation;
    float rise = upper * normal_density(upper) - lower * normal_density(lower);
    return LOG2_E * exponential(bits / LOG2_E) * rise / deviation;
}

#endif
