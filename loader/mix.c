/* Draws how a pair of samples is mixed, and mixes it. */
#include "loader/mix.h"

#include <sys/param.h>

#include "loader/image/colour.h"

/* The logarithm of a draw of Gamma(shape), since with a small shape the draw itself would vanish. It is one
 * of Gamma(shape + 1), by Marsaglia and Tsang's method, times U^(1 / shape). */
static double draw_log_gamma(Random *random, double shape)
{
    double offset = shape + 2.0 / 3;
    for (;;) {
        double normal = random_normal(random);
        double cube = pow(1 + normal / sqrt(9 * offset), 3);
        double log_uniform = log(1 - random_uniform(random, 0, 1));
        if (cube > 0 && log_uniform < normal * normal / 2 + offset * (1 - cube + log(cube)))
            return log(offset * cube) + log(1 - random_uniform(random, 0, 1)) / shape;
    }
}

static double draw_beta(Random *random, double alpha)
{
    double first = draw_log_gamma(random, alpha);
    return 1 / (1 + exp(draw_log_gamma(random, alpha) - first));
}

/* Swaps about 1 - `share` of the images around a random centre, and returns the share that really stays. */
static double cut(Image a, Image b, double share, Random *random)
{
    int x = (int)random_below(random, (uint64_t)a.width);
    int y = (int)random_below(random, (uint64_t)a.height);
    int across = (int)(sqrt(1 - share) * a.width / 2);
    int down = (int)(sqrt(1 - share) * a.height / 2);
    Rect rect = {.x = MAX(x - across, 0), .y = MAX(y - down, 0)};
    rect.width = MIN(x + across, a.width) - rect.x;
    rect.height = MIN(y + down, a.height) - rect.y;
    colour_exchange(image_part(a, rect), image_part(b, rect), 0);
    return 1 - (double)rect.width * rect.height / ((double)a.width * a.height);
}

/* With `marks_unknown`, a negative value is one that is not known, and so is anything mixed with it. */
static void mix_floats(const Row rows[2], const char *name, double share, bool marks_unknown)
{
    float *a = row_data(rows[0], name);
    float *b = row_data(rows[1], name);
    for (int64_t i = 0, count = a ? batch_find(rows[0].batch, name)->shape.dims[1] : 0; i < count; i++) {
        double gap = (1 - share) * (b[i] - a[i]);
        if (marks_unknown && MIN(a[i], b[i]) < 0) {
            a[i] = b[i] = MIN(a[i], b[i]);
        } else {
            a[i] = (float)(a[i] + gap);
            b[i] = (float)(b[i] - gap);
        }
    }
}

double mix_rows(const Settings *settings, const Draw draws[2], const Row rows[2])
{
    const AugmentSettings *augment = &settings->augment;
    Random random = {.key = draw_key(settings, &draws[draws[1].place < draws[0].place], RANDOM_MIX)};
    if (random_uniform(&random, 0, 1) >= augment->mix_chance)
        return 1;
    bool cuts = augment->cutmix > 0 && (random_below(&random, 2) || augment->mixup == 0);
    double share = draw_beta(&random, cuts ? augment->cutmix : augment->mixup);
    if (cuts)
        share = cut(row_image(rows[0]), row_image(rows[1]), share, &random);
    else
        colour_exchange(row_image(rows[0]), row_image(rows[1]), share);
    if (share < 1) {
        mix_floats(rows, "target", share, true);
        mix_floats(rows, "shift", share, false);
    }
    return share;
}

Status mix_fill(Fetcher *fetcher, const Sampler *sampler, const Deal *deal, Row *row, int64_t *bad)
{
    int64_t partner = sampler_partner(sampler, deal, row->number);
    Row rows[2] = {*row, {row->batch, row->payload, partner}};
    Draw draws[2] = {sampler_draw(sampler, deal, row->number)};
    bool is_bad = false;
    TRY(row_fill(fetcher, sampler, draws[0], rows[0], &is_bad));
    *bad += is_bad;
    if (partner == row->number++)
        return STATUS_OK;

    bool is_next = partner == row->number && partner < deal->places.count;
    if (!is_next) {
        TRY(scratch_reserve(&fetcher->spare, row->batch->bytes));
        rows[1] = (Row){row->batch, fetcher->spare.memory, 0};
    }
    draws[1] = sampler_draw(sampler, deal, partner);
    TRY(row_fill(fetcher, sampler, draws[1], rows[1], &is_bad));
    *bad += is_bad && is_next;
    row->number += is_next;
    mix_rows(sampler->settings, draws, rows);
    return STATUS_OK;
}
