/* The loss of a frame's logits against its mask, pixel by pixel. */
#ifndef TRAINER_CALLS_MASK_LOSS_MATHS_H
#define TRAINER_CALLS_MASK_LOSS_MATHS_H

#include "trainer/calls/calls.h"
#include "trainer/calls/elementary.h"

/* The cross-entropy is the softplus of how far the logit is on the wrong side. */
PORTABLE float pixel_error(float logit, int truth)
{
    return truth == MASK_OBJECT ? -logit : logit;
}

PORTABLE float pixel_loss(float logit, int truth)
{
    float error = pixel_error(logit, truth);
    float loss = (error < 0 ? 0 : error) + log_one_plus(exponential(-fabsf(error)));
    return truth == MASK_IGNORED ? 0 : loss;
}

PORTABLE float pixel_slope(float logit, int truth)
{
    float slope = pixel_error(sigmoid(pixel_error(logit, truth)), truth);
    return truth == MASK_IGNORED ? 0 : slope;
}

/* A number that rises with the pixel's loss, and is free of its rounding. Ignored pixels come last. */
PORTABLE uint32_t pixel_hardness(float logit, int truth)
{
    const uint32_t sign = 1U << 31;
    uint32_t bits = float_bits(pixel_error(logit, truth));
    uint32_t hardness = bits & sign ? 0U - bits : bits | sign;
    return truth == MASK_IGNORED ? 0 : hardness;
}

/* Which pixels count: all that are harder than `hardness`, and those just that hard each in part. */
typedef struct {
    uint32_t hardness;
    float tied_weight;
    float weight;
} Cut;

/* `harder` pixels are above the hardness, and `as_hard` at or above it. */
PORTABLE Cut cut_at(uint32_t hardness, int kept, int harder, int as_hard)
{
    float weight = 1 / (float)kept;
    Cut cut = {hardness, weight * (float)(kept - harder) / (float)(as_hard - harder), weight};
    return cut;
}

PORTABLE float cut_weight(Cut cut, float logit, int truth)
{
    uint32_t hardness = pixel_hardness(logit, truth);
    float tied = hardness == cut.hardness ? cut.tied_weight : 0;
    return hardness > cut.hardness ? cut.weight : tied;
}

/* Pixels that are called an object and are one, and those for which either holds. */
typedef struct {
    int both;
    int either;
} Overlap;

PORTABLE Overlap pixel_overlap(float logit, int truth)
{
    int called = (logit > 0) & (truth != MASK_IGNORED);
    int object = truth == MASK_OBJECT;
    Overlap overlap = {called & object, called | object};
    return overlap;
}

PORTABLE float clip_overlap(const Overlap *frames, int count)
{
    float both = 0;
    float either = 0;
    for (int i = 0; i < count; i++) {
        both += (float)frames[i].both;
        either += (float)frames[i].either;
    }
    return either > 0 ? both / either : 1;
}

#endif
