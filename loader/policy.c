/* Draws a policy's operations, and gives each the amount that its magnitude stands for. */
#include "loader/policy.h"

#include "loader/image/colour.h"
#include "loader/image/focus.h"
#include "loader/image/levels.h"
#include "loader/image/warp.h"

/* The order shapes every run. */
typedef enum {
    OPERATION_IDENTITY,
    OPERATION_SHEAR_X,
    OPERATION_SHEAR_Y,
    OPERATION_TRANSLATE_X,
    OPERATION_TRANSLATE_Y,
    OPERATION_ROTATE,
    OPERATION_BRIGHTNESS,
    OPERATION_SATURATION,
    OPERATION_CONTRAST,
    OPERATION_SHARPNESS,
    OPERATION_POSTERIZE,
    OPERATION_SOLARIZE,
    OPERATION_AUTOCONTRAST,
    OPERATION_EQUALIZE,
    OPERATION_KINDS,
} PolicyOperation;

/* What the greatest magnitude comes to. */
typedef struct {
    double shear;
    double across; /* in pixels */
    double down;
    double degrees;
    double factor; /* how far one departs from 1 */
    double bits;   /* that are dropped */
} Extremes;

static Extremes extremes_of(Policy policy, Image image)
{
    const double side_part = 150.0 / 331;
    if (policy == POLICY_TRIVIAL)
        return (Extremes){.shear = 0.99, .across = 32, .down = 32, .degrees = 135, .factor = 0.99, .bits = 6};
    return (Extremes){.shear = 0.3,
                      .across = side_part * image.width,
                      .down = side_part * image.height,
                      .degrees = 30,
                      .factor = 0.9,
                      .bits = 4};
}

typedef struct {
    Image image;
    Extremes most;
    Colour fill;
    Scratch *scratch;
} Subject;

static Status warp(const Subject *on, Affine to_source)
{
    return warp_filled(on->image, to_source, on->fill, on->scratch);
}

/* `strength` runs from -1 to 1, and only some operations heed its sign. */
static Status apply(const Subject *on, PolicyOperation operation, double strength)
{
    double factor = 1 + strength * on->most.factor;
    switch (operation) {
    case OPERATION_SHEAR_X:
        return warp(on, (Affine){.xx = 1, .yy = 1, .xy = strength * on->most.shear});
    case OPERATION_SHEAR_Y:
        return warp(on, (Affine){.xx = 1, .yy = 1, .yx = strength * on->most.shear});
    case OPERATION_TRANSLATE_X:
        return warp(on, (Affine){.xx = 1, .yy = 1, .x0 = -trunc(strength * on->most.across)});
    case OPERATION_TRANSLATE_Y:
        return warp(on, (Affine){.xx = 1, .yy = 1, .y0 = -trunc(strength * on->most.down)});
    case OPERATION_ROTATE:
        return warp(on, affine_rotation(on->image, strength * on->most.degrees));
    case OPERATION_SHARPNESS:
        return focus_sharpen(on->image, factor, on->scratch);
    case OPERATION_BRIGHTNESS:
        colour_brightness(on->image, factor);
        break;
    case OPERATION_SATURATION:
        colour_saturation(on->image, factor);
        break;
    case OPERATION_CONTRAST:
        colour_contrast(on->image, factor);
        break;
    case OPERATION_POSTERIZE:
        levels_posterize(on->image, CHAR_BIT - (int)lround(fabs(strength) * on->most.bits));
        break;
    case OPERATION_SOLARIZE:
        levels_solarize(on->image,
                        (float)((1 - fabs(strength)) * UINT8_MAX)); /* so that 170 is not above 170 */
        break;
    case OPERATION_AUTOCONTRAST:
        levels_autocontrast(on->image);
        break;
    case OPERATION_EQUALIZE:
        levels_equalize(on->image);
        break;
    default:
        break;
    }
    return STATUS_OK;
}

Status policy_apply(const AugmentSettings *augment, Image image, Colour fill, Random *random,
                    Scratch *scratch)
{
    if (augment->policy == POLICY_NONE)
        return STATUS_OK;
    bool trivial = augment->policy == POLICY_TRIVIAL;
    Subject on = {image, extremes_of(augment->policy, image), fill, scratch};
    for (int64_t i = 0; i < (trivial ? 1 : augment->policy_count); i++) {
        PolicyOperation operation = (PolicyOperation)random_below(random, OPERATION_KINDS);
        int64_t magnitude =
            trivial ? (int64_t)random_below(random, POLICY_MOST_MAGNITUDE + 1) : augment->policy_magnitude;
        double strength = (random_below(random, 2) ? -1.0 : 1.0) * (double)magnitude / POLICY_MOST_MAGNITUDE;
        if (random_uniform(random, 0, 1) < augment->policy_chance)
            TRY(apply(&on, operation, strength));
    }
    return STATUS_OK;
}
