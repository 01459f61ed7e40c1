/* A random resized crop, flips, and all that is then done to its pixels; or a resize and centre crop.
 *
 * Crops are chosen on the full-size image, so the scale of the decode does not move them. */
#include "loader/augment.h"

#include <sys/param.h>

#include "base/memory.h"
#include "loader/erase.h"
#include "loader/image/colour.h"
#include "loader/image/focus.h"
#include "loader/image/resize.h"
#include "loader/image/warp.h"
#include "loader/policy.h"

enum { CROP_TRIES = 10 };

/* Each part has its own draws, so that turning one on leaves the others as they were. */
typedef enum {
    DRAWS_CROP,
    DRAWS_FLIP,
    DRAWS_COLOUR,
    DRAWS_LIGHTING,
    DRAWS_HUE,
    DRAWS_GREY,
    DRAWS_BLUR,
    DRAWS_ROTATION,
    DRAWS_POLICY,
    DRAWS_ERASE,
} DrawKind;

static Random draws_for(uint64_t key, DrawKind kind)
{
    return (Random){.key = random_at(key, kind)};
}

bool augment_applies(const Settings *settings, Split split)
{
    return split == SPLIT_TRAIN && settings->augment.enabled;
}

/* The size that validation gives the whole image, before it crops the centre. */
static Extent validation_extent(const DataSettings *data, Extent extent)
{
    BatchSize size = batch_cover_size(data);
    if (size.height * extent.width >= size.width * extent.height)
        size.width = size.height * extent.width / extent.height;
    else
        size.height = size.width * extent.height / extent.width;
    return (Extent){(int)MIN(size.width, INT_MAX), (int)MIN(size.height, INT_MAX)};
}

/* Even the smallest training crop keeps as many pixels as the output has. Validation keeps twice as many each
 * way, which leaves its pixels close to those of a full decode. */
static double shrink_limit(const Settings *settings, Split split, Extent extent)
{
    if (!augment_applies(settings, split))
        return (double)extent.height / validation_extent(&settings->data, extent).height / 2;
    BatchSize largest = batch_largest_size(settings, split);
    double height = (double)largest.height;
    double width = (double)largest.width;
    double by_area = sqrt(settings->augment.crop_area[0] * extent.width * extent.height / (width * height));
    return fmin(by_area, fmin(extent.width / width, extent.height / height));
}

Rect augment_random_crop(const AugmentSettings *augment, Extent extent, Random *random)
{
    const double *aspects = augment->crop_aspect;
    for (int attempt = 0; attempt < CROP_TRIES; attempt++) {
        double area = random_uniform(random, augment->crop_area[0], augment->crop_area[1]) * extent.width *
                      extent.height;
        double aspect = exp(random_uniform(random, log(aspects[0]), log(aspects[1])));
        double width = round(sqrt(area * aspect));
        double height = round(sqrt(area / aspect));
        if (width < 1 || width > extent.width || height < 1 || height > extent.height)
            continue;
        int x = (int)random_below(random, (uint64_t)(extent.width - width) + 1);
        int y = (int)random_below(random, (uint64_t)(extent.height - height) + 1);
        return (Rect){x, y, (int)width, (int)height};
    }
    /* The largest central rectangle whose aspect is allowed. */
    int width = (int)fmax(1, fmin(extent.width, round(extent.height * aspects[1])));
    int height = (int)fmax(1, fmin(extent.height, round(extent.width / aspects[0])));
    return rect_central(extent, (Extent){width, height});
}

/* Stretches `length` pixels from `start`, of a side that is `full` long and decoded as `decoded`. */
static ResizeAxis crop_axis(int start, int length, int64_t full, int64_t decoded, int count)
{
    double scale = (double)decoded / (double)full;
    return (ResizeAxis){
        .count = count,
        .origin = start * scale,
        .step = length * scale / count,
        .low = (int)(start * decoded / full),
        .high = (int)(((start + length) * decoded + full - 1) / full),
    };
}

static ResizePlan plan_training(const AugmentSettings *augment, ImageSize size, Image out, uint64_t key)
{
    Random random = draws_for(key, DRAWS_CROP);
    Rect crop = augment_random_crop(augment, size.full, &random);
    ResizePlan plan = {crop_axis(crop.x, crop.width, size.full.width, size.decoded.width, out.width),
                       crop_axis(crop.y, crop.height, size.full.height, size.decoded.height, out.height)};
    random = draws_for(key, DRAWS_FLIP);
    plan.x.flip = random_uniform(&random, 0, 1) < augment->flip;
    plan.y.flip = random_uniform(&random, 0, 1) < augment->flip_vertical;
    return plan;
}

/* The middle `count` pixels of a side that is resized from `decoded` to `resized`. */
static ResizeAxis centre_axis(int decoded, int resized, int count)
{
    int skipped = (int)nearbyint((resized - count) / 2.0); /* ties go to even, as in torchvision */
    return resize_axis_part(decoded, resized, skipped, count);
}

static ResizePlan plan_validation(const DataSettings *data, ImageSize size, Image out)
{
    Extent resized = validation_extent(data, size.full);
    return (ResizePlan){centre_axis(size.decoded.width, resized.width, out.width),
                        centre_axis(size.decoded.height, resized.height, out.height)};
}

void augment_jitter_colour(const AugmentSettings *augment, Image image, uint64_t key)
{
    struct {
        double strength;
        void (*adjust)(Image image, double factor);
    } left[] = {
        {augment->brightness, colour_brightness},
        {augment->contrast, colour_contrast},
        {augment->saturation, colour_saturation},
    };
    Random random = draws_for(key, DRAWS_COLOUR);
    Random hue = draws_for(key, DRAWS_HUE);
    size_t after_hue = random_below(&hue, COUNT_OF(left) + 1);
    for (size_t count = COUNT_OF(left);; count--) {
        if (count == after_hue && augment->hue > 0)
            colour_hue(image, random_uniform(&hue, -augment->hue, augment->hue));
        if (count == 0)
            break;
        size_t next = random_below(&random, count);
        double strength = left[next].strength;
        double factor = random_uniform(&random, fmax(0, 1 - strength), 1 + strength);
        if (strength > 0)
            left[next].adjust(image, factor);
        left[next] = left[count - 1];
    }
    random = draws_for(key, DRAWS_GREY);
    if (random_uniform(&random, 0, 1) < augment->grey)
        colour_saturation(image, 0);
}

static Status distort(const Settings *settings, Image image, uint64_t key, Scratch *scratch)
{
    const AugmentSettings *augment = &settings->augment;
    Colour fill = erase_colour(&settings->data);
    Random random = draws_for(key, DRAWS_ROTATION);
    if (augment->rotation > 0) {
        double degrees = random_uniform(&random, -augment->rotation, augment->rotation);
        TRY(warp_filled(image, affine_rotation(image, degrees), fill, scratch));
    }
    random = draws_for(key, DRAWS_POLICY);
    TRY(policy_apply(augment, image, fill, &random, scratch));
    augment_jitter_colour(augment, image, key);
    random = draws_for(key, DRAWS_BLUR);
    if (random_uniform(&random, 0, 1) < augment->blur)
        TRY(focus_blur(image, random_uniform(&random, augment->blur_sigma[0], augment->blur_sigma[1]),
                       scratch));
    random = draws_for(key, DRAWS_ERASE);
    if (random_uniform(&random, 0, 1) < augment->erase)
        erase_rectangle(settings, image, &random);
    return STATUS_OK;
}

/* Noise along the principal components of ImageNet's colours, as in AlexNet. */
static void draw_lighting(double deviation, uint64_t key, float shift[IMAGE_CHANNELS])
{
    static const struct {
        double value;
        double vector[IMAGE_CHANNELS];
    } components[] = {
        {0.2175, {-0.5675, -0.5808, -0.5836}},
        {0.0188, {0.7192, -0.0045, -0.6948}},
        {0.0045, {0.4009, -0.8140, 0.4203}},
    };
    Random random = draws_for(key, DRAWS_LIGHTING);
    memset(shift, 0, IMAGE_CHANNELS * sizeof *shift);
    for (size_t i = 0; i < COUNT_OF(components); i++) {
        double amount = random_normal(&random) * deviation * components[i].value;
        for (int channel = 0; channel < IMAGE_CHANNELS; channel++)
            shift[channel] += (float)(amount * components[i].vector[channel]);
    }
}

Status augment_load_image(Fetcher *fetcher, const Draw *draw, int64_t file, Row row)
{
    const Settings *settings = fetcher->source->settings;
    bool augmented = augment_applies(settings, draw->split);
    uint64_t key = draw_key(settings, draw, RANDOM_AUGMENT);
    Image out = row_image(row);

    ImageSize size;
    TRY(fetcher_open_image(fetcher, file, draw->split, shrink_limit, &size));
    ResizePlan plan = augmented ? plan_training(&settings->augment, size, out, key)
                                : plan_validation(&settings->data, size, out);
    plan.x.filter = plan.y.filter = settings->data.interpolation;
    Image pixels;
    TRY(fetcher_read_image(fetcher, resize_rect(&plan), &pixels));
    TRY(resize_image(&plan, pixels, out, &fetcher->scratch));

    if (augmented)
        TRY(distort(settings, out, key, &fetcher->scratch));
    float *shift = row_data(row, "shift");
    if (shift)
        draw_lighting(augmented ? settings->augment.lighting : 0, key, shift);
    return STATUS_OK;
}
