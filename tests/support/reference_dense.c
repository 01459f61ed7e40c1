/* References for resizing and for the loss against masks. */
#include <math.h>

#include "tests/support/reference.h"

/* What the input position `in` of `inputs` contributes to the output position `out` of `outputs`. */
static double contribution(Interpolation interpolation, int64_t in, int64_t inputs, int64_t out,
                           int64_t outputs)
{
    if (interpolation == INTERPOLATE_NEAREST)
        return in == out * inputs / outputs;
    double centre = ((double)out + 0.5) * (double)inputs / (double)outputs - 0.5;
    return fmax(0, 1 - fabs(fmin(fmax(centre, 0), (double)inputs - 1) - (double)in));
}

static double row_contribution(const Call *call, const Tensor *x, int64_t in, const Tensor *y, int64_t out)
{
    double weight = 1;
    for (int axis = x->shape.rank - 2; axis >= 1 && weight != 0; axis--) {
        int64_t inputs = x->shape.dims[axis];
        int64_t outputs = y->shape.dims[axis];
        weight *= contribution(call->params.interpolation, in % inputs, inputs, out % outputs, outputs);
        in /= inputs;
        out /= outputs;
    }
    return in == out ? weight : 0;
}

void reference_resize(const Call *call, double *const v[])
{
    const Tensor *from = &call->operands[RESIZE_FROM];
    const Tensor *to = &call->operands[RESIZE_TO];
    int64_t channels = tensor_channels(to);
    int64_t sources = tensor_rows(from);
    for (int64_t row = 0; row < tensor_rows(to); row++)
        for (int64_t source = 0; source < sources; source++) {
            double weight = call->op == OP_RESIZE ? row_contribution(call, from, source, to, row)
                                                  : row_contribution(call, to, row, from, source);
            for (int64_t c = 0; weight != 0 && c < channels; c++)
                v[RESIZE_TO][row * channels + c] += weight * v[RESIZE_FROM][source * channels + c];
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
