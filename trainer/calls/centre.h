/* CenterNet's losses and their slopes, for one element. */
#ifndef TRAINER_CALLS_CENTRE_H
#define TRAINER_CALLS_CENTRE_H

#include "trainer/calls/calls.h"
#include "trainer/calls/elementary.h"

typedef struct {
    float loss;
    float slope;
} CentreTerm;

/* For powers up to 15. */
PORTABLE float whole_power(float x, int power)
{
    float result = 1;
    for (int bit = 0; bit < 4; bit++) {
        float taken = (float)(power >> bit & 1);
        result *= taken * x + (1 - taken);
        x *= x;
    }
    return result;
}

PORTABLE CentreTerm term_if_known(float target, float scale, float loss, float slope)
{
    CentreTerm term = {target < 0 ? 0 : scale * loss, target < 0 ? 0 : scale * slope};
    return term;
}

/* Both chances come from the logit, since 1 - p would lose the small one. It compiles without branches. */
PORTABLE CentreTerm focal_term(CentreParams params, float logit, float heat, float scale)
{
    const float epsilon = 1e-7F;
    float is_centre = (float)(heat == 1);
    float side = 2 * is_centre - 1;
    float right = sigmoid(side * logit);
    float wrong = sigmoid(-side * logit);
    float weight = whole_power(1 - heat + is_centre, params.beta) * whole_power(wrong, params.alpha);
    float log_right = logarithm(right + epsilon);
    float slope = side * weight * right * ((float)params.alpha * log_right - wrong / (right + epsilon));
    return term_if_known(heat, scale, -weight * log_right, slope);
}

PORTABLE CentreTerm distance_term(CentreParams params, float logit, float target, float scale)
{
    float guess = params.squashes ? sigmoid(logit) : logit;
    float sign = (float)((guess > target) - (guess < target));
    return term_if_known(target, scale, fabsf(guess - target),
                         params.squashes ? sign * guess * (1 - guess) : sign);
}

/* `census` may be NULL. */
PORTABLE float centre_scale(const float *census)
{
    return census ? census[1] / fmaxf(1, census[0]) : 1;
}

#endif
