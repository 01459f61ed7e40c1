/* Which sample goes into each row of each batch, and the key of its random draws.
 *
 * Everything here is a pure function of the settings, the size of the data and a position, so there is no
 * state to save, and threads, ranks and accumulation only decide who computes what. */
#ifndef LOADER_SAMPLER_H
#define LOADER_SAMPLER_H

#include "base/random.h"
#include "loader/roster.h"

/* The batches of one ring. */
typedef struct {
    const Settings *settings;
    const Dataset *dataset;
    Split split;
    int rank;
    int ranks;
    const Index *index;   /* tells which validation samples belong together; NULL: none */
    const Roster *roster; /* listed, for data.balance */
} Sampler;

/* One batch: a run of places in an epoch, or in the validation data. */
typedef struct {
    int64_t epoch;
    Span places;
    bool last; /* of a validation pass */
} Deal;

/* One row. */
typedef struct {
    Split split;
    int64_t sample;
    int64_t epoch;
    int64_t place;
} Draw;

Deal sampler_deal(const Sampler *sampler, int64_t position);
Draw sampler_draw(const Sampler *sampler, const Deal *deal, int64_t row);

/* Where samples are mixed, a step's rows are in pairs: its first two, its next two, and so on. */
bool sampler_pairs(const Sampler *sampler);

/* The row that a row is mixed with, which may lie just outside the deal; `row` itself if there is none. */
int64_t sampler_partner(const Sampler *sampler, const Deal *deal, int64_t row);

/* The sample that stands in for a bad training sample; `attempt` counts from 0. */
int64_t sampler_substitute(const Sampler *sampler, const Draw *draw, int attempt);

static inline const IndexSample *draw_sample(const Index *index, const Draw *draw)
{
    return &index->samples[draw->split][draw->sample];
}

/* The key of the row's draws for one purpose. */
uint64_t draw_key(const Settings *settings, const Draw *draw, RandomPurpose purpose);

/* Where `place` goes under the shuffle of 0 to before `count` that `key` picks. */
int64_t sampler_permute(uint64_t key, int64_t count, int64_t place);

#endif
