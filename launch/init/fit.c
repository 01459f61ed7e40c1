/* Choices of settings that several tasks make alike. */
#include "launch/init/init.h"

#include <sys/param.h>

enum { SMALL_IMAGE_SIDE = 48, USUAL_SIZE = 224, USUAL_BATCH = 32, LEAST_EPOCH_STEPS = 4 };

int64_t fit_batch(const Survey *survey)
{
    int64_t batch = USUAL_BATCH;
    while (survey->samples > 0 && batch > 2 && survey->samples < LEAST_EPOCH_STEPS * batch)
        batch /= 2;
    return batch;
}

int fit_side(const Survey *survey, int most)
{
    return survey->short_side > 0 ? MIN(survey->short_side, most) : most;
}

bool fit_is_tiny(const Survey *survey)
{
    return survey->short_side > 0 && survey->short_side <= SMALL_IMAGE_SIDE;
}

void fit_image_network(const Survey *survey, const char *small_optimizer, Text *toml)
{
    int side = survey->short_side;
    if (fit_is_tiny(survey)) {
        /* There is no margin to crop away. */
        text_add(toml, "model.arch = 'resnet_small'\ndata.size = %d\ndata.crop_fraction = 1\n", side);
        text_add(toml, "augment.crop_area = [0.8, 1]\n%s", small_optimizer);
    } else if (side > 0) {
        /* The most that the validation crop (7/8) gives without enlarging, in whole multiples of 8. */
        int size = side / 8 * 7 / 8 * 8;
        text_add(toml, "data.size = %d\n", MIN(size, USUAL_SIZE));
    }
    text_add(toml, "data.batch = %d\n", (int)fit_batch(survey));
}
