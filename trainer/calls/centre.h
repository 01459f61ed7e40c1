/* CenterNet's losses, in fp32, and slope?, their derivative by the logits. */
#ifndef TRAINER_CALLS_CENTRE_H
#define TRAINER_CALLS_CENTRE_H

#include "trainer/calls/common.h"

/* The loss is taken element by element, and a negative target gives zeros. With p the sigmoid of the logit, a
 * channel of heat costs
 *
 *     -(1 - p)^alpha log(p + 1e-7)                     where the target is 1,
 *     -(1 - target)^beta p^alpha log(1 - p + 1e-7)     elsewhere.
 *
 * Any other channel costs the distance of the logit, or of p, from the target. Given census? (fp32 [2]), all
 * is multiplied by census[1] / max(1, census[0]). */
enum { CENTRE_LOSS_LOGITS, CENTRE_LOSS_TARGETS, CENTRE_LOSS_LOSS, CENTRE_LOSS_SLOPE, CENTRE_LOSS_CENSUS };
typedef struct {
    int heat_channels; /* they come first */
    int alpha;         /* the two powers are at most 15 */
    int beta;
    bool squashes; /* distances are those of p */
} CentreParams;

/* clang-format off */
#define CENTRE_PARAMS CentreParams centre;

#define CENTRE_CALLS(ROW, PORTABLE_ROW)         \
    PORTABLE_ROW(CALL_CENTRE_LOSS, centre_loss, \
        IN("logits"), IN("targets"), OUT("loss"), OUT("slope"), IN("census"))
/* clang-format on */

#endif

#ifdef PORTABLE_KERNELS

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

PORTABLE int64_t centre_loss_items(const Call *call)
{
    return tensor_count(&call->operands[CENTRE_LOSS_LOGITS]);
}

PORTABLE void centre_loss_item(const Call *call, int64_t item)
{
    CentreParams params = call->params.centre;
    float logit = operand_floats(call, CENTRE_LOSS_LOGITS)[item];
    float target = operand_floats(call, CENTRE_LOSS_TARGETS)[item];
    float scale = centre_scale(operand_floats(call, CENTRE_LOSS_CENSUS));
    bool is_heat = item % tensor_channels(&call->operands[CENTRE_LOSS_LOGITS]) < params.heat_channels;
    CentreTerm term =
        is_heat ? focal_term(params, logit, target, scale) : distance_term(params, logit, target, scale);
    operand_floats(call, CENTRE_LOSS_LOSS)[item] = term.loss;
    if (tensor_present(&call->operands[CENTRE_LOSS_SLOPE]))
        operand_floats(call, CENTRE_LOSS_SLOPE)[item] = term.slope;
}

#endif
