/* The stateless sampler. */
#include "loader/sampler.h"

#include <sys/param.h>

/* With fewer rounds or narrower halves, the shuffles of a few samples are measurably uneven. */
enum { FEISTEL_ROUNDS = 8, MIN_HALF_BITS = 4 };

/* A Feistel network permutes a power of four. Applied until the result is in range, it permutes the range. */
int64_t sampler_permute(uint64_t key, int64_t count, int64_t place)
{
    int half_bits = MIN_HALF_BITS;
    while (INT64_C(1) << (2 * half_bits) < count)
        half_bits++;
    uint64_t mask = (UINT64_C(1) << half_bits) - 1;
    uint64_t value = (uint64_t)place;
    do {
        for (uint64_t round = 0; round < FEISTEL_ROUNDS; round++) {
            uint64_t low = value & mask;
            uint64_t mixed = (value >> half_bits) ^ (random_at(key, low * FEISTEL_ROUNDS + round) & mask);
            value = low << half_bits | mixed;
        }
    } while (value >= (uint64_t)count);
    return (int64_t)value;
}

static Deal deal_training(const Sampler *sampler, int64_t position)
{
    const Settings *settings = sampler->settings;
    int64_t step = position / settings->data.accumulate;
    int64_t epoch_steps = batch_epoch_steps(settings, sampler->dataset);
    Span places = batch_share(settings, position, sampler->rank, sampler->ranks);
    places.first += step % epoch_steps * settings->data.batch;
    return (Deal){.epoch = step / epoch_steps, .places = places};
}

/* The nearest place at or after `sample` where the validation data may be cut. */
static int64_t next_boundary(const Sampler *sampler, int64_t sample)
{
    while (sampler->index && index_continues(sampler->index, SPLIT_VAL, sample))
        sample++;
    return sample;
}

static Deal deal_validation(const Sampler *sampler, int64_t position)
{
    Span even = span_part((Span){0, sampler->dataset->val_samples}, sampler->ranks, sampler->rank);
    Span share = {.first = next_boundary(sampler, even.first)};
    share.count = next_boundary(sampler, even.first + even.count) - share.first;
    int64_t capacity = batch_rows(sampler->settings, SPLIT_VAL, sampler->ranks);
    int64_t batches = MAX(1, (share.count + capacity - 1) / capacity);
    int64_t done = position % batches * capacity;
    return (Deal){.places = {share.first + done, MIN(capacity, share.count - done)},
                  .last = position % batches == batches - 1};
}

Deal sampler_deal(const Sampler *sampler, int64_t position)
{
    return sampler->split == SPLIT_TRAIN ? deal_training(sampler, position)
                                         : deal_validation(sampler, position);
}

static uint64_t epoch_key(const Settings *settings, int64_t epoch, RandomPurpose purpose)
{
    return random_at(random_key((uint64_t)settings->run.seed, purpose), (uint64_t)epoch);
}

uint64_t draw_key(const Settings *settings, const Draw *draw, RandomPurpose purpose)
{
    return random_at(epoch_key(settings, draw->epoch, purpose), (uint64_t)draw->place);
}

static int64_t any_sample(const Sampler *sampler, const Draw *draw, RandomPurpose purpose, int attempt)
{
    Random random = {draw_key(sampler->settings, draw, purpose), (uint64_t)attempt};
    return (int64_t)random_below(&random, (uint64_t)sampler->dataset->train_samples);
}

/* The classes take turns, and each goes through its samples in one shuffle after another. The turns are
 * shuffled over the epoch. */
static int64_t balanced_sample(const Sampler *sampler, const Draw *draw)
{
    const Roster *roster = sampler->roster;
    int64_t places = batch_epoch_steps(sampler->settings, sampler->dataset) * sampler->settings->data.batch;
    Random keys = {.key = epoch_key(sampler->settings, draw->epoch, RANDOM_ORDER)};
    int64_t turn = sampler_permute(random_next(&keys), places, draw->place % places);
    int64_t number = sampler_permute(random_next(&keys), roster->group_count, turn % roster->group_count);
    RosterGroup group = roster->groups[number];
    int64_t earlier = turn / roster->group_count;
    uint64_t key =
        random_at(random_at(random_next(&keys), (uint64_t)number), (uint64_t)(earlier / group.count));
    return group.samples[sampler_permute(key, group.count, earlier % group.count)];
}

Draw sampler_draw(const Sampler *sampler, const Deal *deal, int64_t row)
{
    int64_t place = deal->places.first + row;
    Draw draw = {.split = sampler->split, .sample = place, .epoch = deal->epoch, .place = place};
    if (sampler->split == SPLIT_VAL)
        return draw;
    if (sampler->settings->data.balance) {
        draw.sample = balanced_sample(sampler, &draw);
        return draw;
    }
    if (sampler->settings->data.samples_per_epoch > 0) {
        draw.sample = any_sample(sampler, &draw, RANDOM_ORDER, 0);
        return draw;
    }
    /* Data that is smaller than a batch is gone through several times, in a new order each time. */
    int64_t count = sampler->dataset->train_samples;
    uint64_t key =
        random_at(epoch_key(sampler->settings, draw.epoch, RANDOM_ORDER), (uint64_t)(place / count));
    draw.sample = sampler_permute(key, count, place % count);
    return draw;
}

bool sampler_pairs(const Sampler *sampler)
{
    return sampler->split == SPLIT_TRAIN && batch_mixes(sampler->settings);
}

int64_t sampler_partner(const Sampler *sampler, const Deal *deal, int64_t row)
{
    int64_t batch = sampler->settings->data.batch;
    int64_t own = (deal->places.first + row) % batch;
    return sampler_pairs(sampler) && (own ^ 1) < batch ? row + (own ^ 1) - own : row;
}

int64_t sampler_substitute(const Sampler *sampler, const Draw *draw, int attempt)
{
    return any_sample(sampler, draw, RANDOM_SUBSTITUTE, attempt);
}
