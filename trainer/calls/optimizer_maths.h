/* The decision that steers an update, and the update of one weight. */
#ifndef TRAINER_CALLS_OPTIMIZER_MATHS_H
#define TRAINER_CALLS_OPTIMIZER_MATHS_H

#include "trainer/calls/calls.h"
#include "trainer/calls/elementary.h"

/* The operands of CALL_STEP_CONTROL. */
typedef struct {
    const float *squares;
    const float *loss;
    int64_t *updates;
    float *loss_scale; /* NULL stands for 1 */
    int64_t *streak;
    float *control;
    const float *head_only;
    int64_t *head_updates; /* may be NULL */
} StepState;

static inline StepState step_state(const Call *call)
{
    const Tensor *operands = call->operands;
    StepState state = {
        (const float *)operands[STEP_CONTROL_SQUARES].data,
        (const float *)operands[STEP_CONTROL_LOSS].data,
        (int64_t *)operands[STEP_CONTROL_UPDATES].data,
        (float *)operands[STEP_CONTROL_LOSS_SCALE].data,
        (int64_t *)operands[STEP_CONTROL_STREAK].data,
        (float *)operands[STEP_CONTROL_CONTROL].data,
        (const float *)operands[STEP_CONTROL_HEAD_ONLY].data,
        (int64_t *)operands[STEP_CONTROL_HEAD_UPDATES].data,
    };
    return state;
}

/* The scale stays a normal, finite number, from which it can always recover. */
PORTABLE void step_adapt_loss_scale(StepState state, int interval, bool skipped)
{
    float scale = *state.loss_scale;
    *state.streak = skipped ? 0 : *state.streak + 1;
    if (skipped && scale > 0x1p-126F)
        *state.loss_scale = scale / 2;
    if (*state.streak >= interval) {
        *state.streak = 0;
        if (float_is_finite(scale * 2))
            *state.loss_scale = scale * 2;
    }
}

/* All of CALL_STEP_CONTROL. */
PORTABLE void step_control(const OptimizerParams *params, StepState state)
{
    const float clip_epsilon = 1e-6F; /* as in PyTorch's clip_grad_norm_ */
    float scale = state.loss_scale ? *state.loss_scale : 1;
    float norm = sqrtf(*state.squares) / scale;
    bool skip = !float_is_finite(*state.squares) || !float_is_finite(*state.loss);
    float clip = params->clip_norm > 0 ? fminf(params->clip_norm / (norm + clip_epsilon), 1) : 1;
    if (!skip)
        *state.updates += 1;
    if (!skip && state.head_updates && *state.head_only != 0)
        *state.head_updates += 1;
    /* While there have been none, any count will do that leaves nothing to be divided by 0. */
    double late_updates =
        fmax(1.0, (double)(*state.updates - (state.head_updates ? *state.head_updates : 0)));
    state.control[CONTROL_SKIP] = skip ? 1 : 0;
    state.control[CONTROL_GRADIENT_NORM] = norm;
    state.control[CONTROL_GRADIENT_FACTOR] = clip / scale;
    state.control[CONTROL_CORRECTION_1] = (float)(1 - pow(params->betas[0], (double)*state.updates));
    state.control[CONTROL_CORRECTION_2] = (float)(1 - pow(params->betas[1], (double)*state.updates));
    state.control[CONTROL_LATE_CORRECTION_1] = (float)(1 - pow(params->betas[0], late_updates));
    state.control[CONTROL_LATE_CORRECTION_2] = (float)(1 - pow(params->betas[1], late_updates));
    if (state.loss_scale && params->loss_scale_interval > 0)
        step_adapt_loss_scale(state, params->loss_scale_interval, skip);
}

/* What all weights of one group share in one step. */
typedef struct {
    float gradient_factor;
    float coupled_decay; /* the share of the weight that joins its gradient */
    float shrink;        /* AdamW multiplies the weight by this instead */
    float rate;          /* Adam: with the first correction */
    float momentum;
    bool nesterov;
    float fresh_1; /* Adam: 1 - beta */
    float fresh_2;
    float inverse_root_correction_2;
    float epsilon;
} Update;

PORTABLE Update update_for_group(const OptimizerParams *params, const float *control, const float *terms,
                                 int group)
{
    bool adam = params->kind != OPTIMIZER_SGD;
    bool decoupled = params->kind == OPTIMIZER_ADAMW;
    float rate = terms[group * GROUP_TERMS + GROUP_RATE];
    float decay = terms[group * GROUP_TERMS + GROUP_DECAY];
    bool late = terms[group * GROUP_TERMS + GROUP_LATE] != 0;
    Update update;
    update.gradient_factor = control[CONTROL_GRADIENT_FACTOR];
    update.coupled_decay = decoupled ? 0 : decay;
    update.shrink = decoupled ? 1 - rate * decay : 1;
    update.rate = adam ? rate / control[late ? CONTROL_LATE_CORRECTION_1 : CONTROL_CORRECTION_1] : rate;
    update.momentum = params->momentum;
    update.nesterov = params->nesterov;
    update.fresh_1 = (float)(1 - params->betas[0]);
    update.fresh_2 = (float)(1 - params->betas[1]);
    update.inverse_root_correction_2 =
        adam ? 1 / sqrtf(control[late ? CONTROL_LATE_CORRECTION_2 : CONTROL_CORRECTION_2]) : 1;
    update.epsilon = params->epsilon;
    return update;
}

PORTABLE float update_gradient(Update update, float weight, float gradient)
{
    return gradient * update.gradient_factor + update.coupled_decay * weight;
}

PORTABLE float update_average(float average, float weight, float decay)
{
    return multiply_add(decay, average, (1 - decay) * weight);
}

/* These three return the new weight. Slots start at zero. */

PORTABLE float update_sgd(Update update, float weight, float gradient)
{
    return weight - update.rate * update_gradient(update, weight, gradient);
}

PORTABLE float update_momentum(Update update, float weight, float gradient, float *velocity)
{
    gradient = update_gradient(update, weight, gradient);
    float moved = update.momentum * *velocity + gradient;
    *velocity = moved;
    return weight - update.rate * (update.nesterov ? gradient + update.momentum * moved : moved);
}

PORTABLE float update_adam(Update update, float weight, float gradient, float *mean, float *square)
{
    gradient = update_gradient(update, weight, gradient);
    float first = *mean + update.fresh_1 * (gradient - *mean);
    float second = *square + update.fresh_2 * (gradient * gradient - *square);
    *mean = first;
    *square = second;
    return weight * update.shrink -
           update.rate * first / (sqrtf(second) * update.inverse_root_correction_2 + update.epsilon);
}

#endif
