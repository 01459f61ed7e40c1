/* References for the losses and the optimizers. Doubles have the range to take exponentials as they come. */
#include <complex.h>
#include <math.h>

#include "tests/support/reference.h"

void reference_softmax_loss(const Call *call, double *const v[])
{
    int64_t classes = tensor_channels(&call->operands[SOFTMAX_LOSS_LOGITS]);
    double smoothing = call->params.loss.label_smoothing;
    for (int64_t row = 0; row < tensor_rows(&call->operands[SOFTMAX_LOSS_LOGITS]); row++) {
        const double *logits = v[SOFTMAX_LOSS_LOGITS] + row * classes;
        int64_t label = (int64_t)v[SOFTMAX_LOSS_LABELS][row];
        if (label < 0)
            continue;
        double total = 0;
        int64_t best = 0;
        for (int64_t k = 0; k < classes; k++) {
            total += exp(logits[k]);
            best = logits[k] > logits[best] ? k : best;
        }
        for (int64_t k = 0; k < classes; k++) {
            double target = smoothing / (double)classes + (k == label ? 1 - smoothing : 0);
            double probability = exp(logits[k]) / total;
            v[SOFTMAX_LOSS_LOSS][row] -= target * log(probability);
            if (v[SOFTMAX_LOSS_SLOPE])
                v[SOFTMAX_LOSS_SLOPE][row * classes + k] = probability - target;
        }
        if (v[SOFTMAX_LOSS_HITS])
            v[SOFTMAX_LOSS_HITS][row] = best == label;
    }
}

static double cross_entropy_at(double *const v[], int64_t i)
{
    double logit = v[MASK_LOSS_LOGITS][i];
    double truth = v[MASK_LOSS_TRUTH][i];
    return truth == MASK_IGNORED ? 0 : log1p(exp(truth == MASK_OBJECT ? -logit : logit));
}

/* The part of pixel i that is among the `kept` greatest losses of its frame. */
static double kept_part(double *const v[], int64_t i, int64_t pixels, int kept)
{
    double own = cross_entropy_at(v, i);
    double greater = 0;
    double equal = 0;
    for (int64_t other = i - i % pixels; kept < pixels && other < i - i % pixels + pixels; other++) {
        double loss = cross_entropy_at(v, other);
        greater += loss > own;
        equal += loss == own;
    }
    return kept < pixels ? fmin(fmax((kept - greater) / equal, 0), 1) : 1;
}

void reference_mask_loss(const Call *call, double *const v[])
{
    const Tensor *logits = &call->operands[MASK_LOSS_LOGITS];
    int64_t pixels = tensor_channels(logits);
    int64_t clip_pixels = logits->shape.dims[1] * pixels;
    int kept = call->params.kept_pixels;
    for (int64_t clip = 0; clip < logits->shape.dims[0]; clip++) {
        double both = 0;
        double either = 0;
        for (int64_t i = clip * clip_pixels; i < (clip + 1) * clip_pixels; i++) {
            double logit = v[MASK_LOSS_LOGITS][i];
            double truth = v[MASK_LOSS_TRUTH][i];
            if (truth == MASK_IGNORED)
                continue;
            double weight = kept_part(v, i, pixels, kept) / kept;
            v[MASK_LOSS_LOSS][i / pixels] += weight * cross_entropy_at(v, i);
            if (v[MASK_LOSS_SLOPE])
                v[MASK_LOSS_SLOPE][i] = weight * (1 / (1 + exp(-logit)) - truth);
            both += logit > 0 && truth == MASK_OBJECT;
            either += logit > 0 || truth == MASK_OBJECT;
        }
        v[MASK_LOSS_OVERLAP][clip] = either > 0 ? both / either : 1;
    }
}

/* With the slope as the imaginary part, by a complex step. */
static double complex centre_cost(CentreParams params, bool is_heat, double complex logit, double target)
{
    double complex p = 1 / (1 + cexp(-logit));
    double complex q = 1 / (1 + cexp(logit));
    if (is_heat && target == 1)
        return -cpow(q, params.alpha) * clog(p + 1e-7);
    if (is_heat)
        return -pow(1 - target, params.beta) * cpow(p, params.alpha) * clog(q + 1e-7);
    double complex error = (params.squashes ? p : logit) - target;
    return error * ((creal(error) > 0) - (creal(error) < 0));
}

void reference_centre_loss(const Call *call, double *const v[])
{
    const double step = 1e-20;
    const Tensor *logits = &call->operands[CENTRE_LOSS_LOGITS];
    const double *census = v[CENTRE_LOSS_CENSUS];
    double scale = census ? census[1] / fmax(1, census[0]) : 1;
    for (int64_t i = 0; i < tensor_count(logits); i++) {
        if (v[CENTRE_LOSS_TARGETS][i] < 0)
            continue;
        bool is_heat = i % tensor_channels(logits) < call->params.centre.heat_channels;
        double complex cost = centre_cost(call->params.centre, is_heat, v[CENTRE_LOSS_LOGITS][i] + step * I,
                                          v[CENTRE_LOSS_TARGETS][i]);
        v[CENTRE_LOSS_LOSS][i] = scale * creal(cost);
        if (v[CENTRE_LOSS_SLOPE])
            v[CENTRE_LOSS_SLOPE][i] = scale * cimag(cost) / step;
    }
}

/* A row or a column. */
typedef struct {
    int64_t first;
    int64_t step;
    int64_t length;
} Line;

static bool has_positive(const double *targets, Line line)
{
    for (int64_t k = 0; k < line.length; k++)
        if (targets[line.first + k * line.step] > 0)
            return true;
    return false;
}

/* Adds weight * log(1 + (sum of exp(-x / Tp) over positives)^Tp * (sum of exp(x / Tn) over negatives)^Tn). */
static void add_line(const LossParams *params, double *const v[], Line line, double weight)
{
    const double *x = v[TWO_WAY_LOSS_LOGITS];
    const double *targets = v[TWO_WAY_LOSS_TARGETS];
    double tp = params->positive_temperature;
    double tn = params->negative_temperature;
    double positives = 0;
    double negatives = 0;
    int64_t end = line.first + line.length * line.step;
    for (int64_t i = line.first; i < end; i += line.step) {
        positives += targets[i] >= 0 ? targets[i] * exp(-x[i] / tp) : 0;
        negatives += targets[i] >= 0 ? (1 - targets[i]) * exp(x[i] / tn) : 0;
    }
    double product = pow(positives, tp) * pow(negatives, tn);
    v[TWO_WAY_LOSS_LOSS][0] += weight * log1p(product);
    for (int64_t i = line.first; v[TWO_WAY_LOSS_SLOPE] && i < end; i += line.step)
        if (targets[i] >= 0)
            v[TWO_WAY_LOSS_SLOPE][i] +=
                weight * product / (1 + product) *
                ((targets[i] < 1 ? (1 - targets[i]) * exp(x[i] / tn) / negatives : 0) -
                 targets[i] * exp(-x[i] / tp) / positives);
}

static void add_mean_of_lines(const Call *call, double *const v[], int64_t lines, int64_t pitch, Line line)
{
    double counted = 0;
    for (line.first = 0; line.first < lines * pitch; line.first += pitch)
        counted += has_positive(v[TWO_WAY_LOSS_TARGETS], line);
    for (line.first = 0; line.first < lines * pitch; line.first += pitch)
        if (has_positive(v[TWO_WAY_LOSS_TARGETS], line))
            add_line(&call->params.loss, v, line, 1 / counted);
}

void reference_two_way_loss(const Call *call, double *const v[])
{
    int64_t rows = tensor_rows(&call->operands[TWO_WAY_LOSS_LOGITS]);
    int64_t columns = tensor_channels(&call->operands[TWO_WAY_LOSS_LOGITS]);
    add_mean_of_lines(call, v, rows, columns, (Line){.step = 1, .length = columns});
    add_mean_of_lines(call, v, columns, 1, (Line){.step = columns, .length = rows});
}

void reference_sum_squares(const Call *call, double *const v[])
{
    for (int64_t i = 0; i < tensor_count(&call->operands[SUM_SQUARES_X]); i++)
        v[SUM_SQUARES_Y][0] += v[SUM_SQUARES_X][i] * v[SUM_SQUARES_X][i];
}

void reference_step_control(const Call *call, double *const v[])
{
    const OptimizerParams *params = &call->params.optimizer;
    double *control = v[STEP_CONTROL_CONTROL];
    double *scale = v[STEP_CONTROL_LOSS_SCALE];
    double *streak = v[STEP_CONTROL_STREAK];
    double norm = sqrt(*v[STEP_CONTROL_SQUARES]) / *scale;
    bool skip = !isfinite(norm) || !isfinite(*v[STEP_CONTROL_LOSS]);
    double clipping = params->clip_norm > 0 ? fmin(1, params->clip_norm / (norm + 1e-6)) : 1;

    *v[STEP_CONTROL_UPDATES] += !skip;
    double late_updates = *v[STEP_CONTROL_UPDATES];
    if (v[STEP_CONTROL_HEAD_UPDATES]) {
        *v[STEP_CONTROL_HEAD_UPDATES] += !skip && *v[STEP_CONTROL_HEAD_ONLY] != 0;
        late_updates -= *v[STEP_CONTROL_HEAD_UPDATES];
    }
    for (int i = 0; i < 2; i++)
        control[CONTROL_LATE_CORRECTION_1 + i] = 1 - pow(params->betas[i], fmax(1, late_updates));
    control[CONTROL_SKIP] = skip;
    control[CONTROL_GRADIENT_NORM] = norm;
    control[CONTROL_GRADIENT_FACTOR] = clipping / *scale;
    control[CONTROL_CORRECTION_1] = 1 - pow(params->betas[0], *v[STEP_CONTROL_UPDATES]);
    control[CONTROL_CORRECTION_2] = 1 - pow(params->betas[1], *v[STEP_CONTROL_UPDATES]);
    if (params->loss_scale_interval == 0)
        return;
    *streak += 1;
    if (skip || *streak == params->loss_scale_interval) {
        *scale *= skip ? 0.5 : 2;
        *streak = 0;
    }
}

static double sgd_direction(const OptimizerParams *params, double gradient, double *momentum)
{
    if (!momentum)
        return gradient;
    *momentum = params->momentum * *momentum + gradient;
    return params->nesterov ? gradient + params->momentum * *momentum : *momentum;
}

static const double *terms_of(double *const v[], int64_t i)
{
    return v[OPTIMIZE_TERMS] + (int)v[OPTIMIZE_GROUPS][i / OPTIMIZER_CHUNK] * GROUP_TERMS;
}

static double adam_direction(const OptimizerParams *params, double gradient, double *const v[], int64_t i)
{
    const double *corrections =
        v[OPTIMIZE_CONTROL] +
        (terms_of(v, i)[GROUP_LATE] != 0 ? CONTROL_LATE_CORRECTION_1 : CONTROL_CORRECTION_1);
    double *mean = v[OPTIMIZE_SLOT_1] + i;
    double *square = v[OPTIMIZE_SLOT_2] + i;
    *mean = params->betas[0] * *mean + (1 - params->betas[0]) * gradient;
    *square = params->betas[1] * *square + (1 - params->betas[1]) * gradient * gradient;
    return *mean / corrections[0] / (sqrt(*square / corrections[1]) + params->epsilon);
}

void reference_optimize(const Call *call, double *const v[])
{
    const OptimizerParams *params = &call->params.optimizer;
    if (v[OPTIMIZE_CONTROL][CONTROL_SKIP] != 0)
        return;
    for (int64_t i = 0; i < tensor_count(&call->operands[OPTIMIZE_WEIGHTS]); i++) {
        double decay = terms_of(v, i)[GROUP_DECAY] * v[OPTIMIZE_WEIGHTS][i];
        double gradient = v[OPTIMIZE_GRADIENTS][i] * v[OPTIMIZE_CONTROL][CONTROL_GRADIENT_FACTOR];
        double direction = 0;
        if (params->kind == OPTIMIZER_SGD)
            direction =
                sgd_direction(params, gradient + decay, v[OPTIMIZE_SLOT_1] ? v[OPTIMIZE_SLOT_1] + i : NULL);
        else if (params->kind == OPTIMIZER_ADAM)
            direction = adam_direction(params, gradient + decay, v, i);
        else
            direction = adam_direction(params, gradient, v, i) + decay;
        v[OPTIMIZE_WEIGHTS][i] -= terms_of(v, i)[GROUP_RATE] * direction;
        if (v[OPTIMIZE_EMA])
            v[OPTIMIZE_EMA][i] += (1 - params->ema_decay) * (v[OPTIMIZE_WEIGHTS][i] - v[OPTIMIZE_EMA][i]);
    }
}
