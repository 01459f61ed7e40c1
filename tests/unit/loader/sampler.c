/* The sampler, and the crops that are drawn. */
#include "tests/support/expect.h"

#include <stdlib.h>

#include "base/memory.h"
#include "loader/augment.h"

static Settings settings;

static int reset(void **state)
{
    (void)state;
    return settings_parse("", "test", &settings) != STATUS_OK;
}

static void every_size_is_permuted(void **state)
{
    (void)state;
    static const int64_t counts[] = {1, 2, 3, 15, 16, 17, 255, 256, 257, 1000, 4097, 70001};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        bool *seen = memory_new((size_t)counts[i], sizeof *seen);
        for (int64_t place = 0; place < counts[i]; place++) {
            int64_t sample = sampler_permute(random_mix(i), counts[i], place);
            assert_in_range(sample, 0, counts[i] - 1);
            assert_false(seen[sample]);
            seen[sample] = true;
        }
        free(seen);
    }
}

static void pairs_of_neighbours_are_equally_likely(void **state)
{
    (void)state;
    enum { COUNT = 6, EXPECTED = 500, KEYS = COUNT * (COUNT - 1) * EXPECTED, FIVE_SIGMA = 110 };
    int pairs[COUNT][COUNT] = {0};
    for (uint64_t key = 0; key < KEYS; key++)
        pairs[sampler_permute(random_mix(key), COUNT, 0)][sampler_permute(random_mix(key), COUNT, 1)]++;
    for (int first = 0; first < COUNT; first++)
        for (int step = 1; step < COUNT; step++)
            assert_in_range(pairs[first][(first + step) % COUNT], EXPECTED - FIVE_SIGMA,
                            EXPECTED + FIVE_SIGMA);
}

/* The draws of one step, gathered from all its micro-batches and ranks. */
static void draw_step(const Dataset *dataset, int64_t step, int ranks, Draw *draws)
{
    int64_t count = 0;
    for (int64_t part = 0; part < settings.data.accumulate; part++) {
        for (int rank = 0; rank < ranks; rank++) {
            Sampler sampler = {&settings, dataset, SPLIT_TRAIN, rank, ranks, NULL, NULL};
            Deal deal = sampler_deal(&sampler, step * settings.data.accumulate + part);
            for (int64_t row = 0; row < deal.places.count; row++)
                draws[count++] = sampler_draw(&sampler, &deal, row);
        }
    }
    assert_int_equal(count, settings.data.batch);
}

/* An epoch of any shape, dealt to any ranks, uses no sample twice, and is the epoch of one rank. */
static void check_random_epoch(Random *random)
{
    enum { MOST_BATCH = 24, MOST_SAMPLES = 200, MOST_RANKS = 8, MOST_PARTS = 3 };
    int64_t batch = settings.data.batch = 1 + (int64_t)random_below(random, MOST_BATCH);
    Dataset dataset = {.train_samples = batch + (int64_t)random_below(random, MOST_SAMPLES - MOST_BATCH)};
    settings.run.seed = (int64_t)(random_next(random) >> 1);
    int64_t steps = dataset.train_samples / batch;
    int64_t epoch = (int64_t)random_below(random, UINT32_MAX);
    bool used[MOST_SAMPLES] = {0};
    for (int64_t step = epoch * steps; step < (epoch + 1) * steps; step++) {
        Draw alone[MOST_BATCH] = {0};
        Draw shared[MOST_BATCH] = {0};
        settings.data.accumulate = 1;
        draw_step(&dataset, step, 1, alone);
        settings.data.accumulate = 1 + (int64_t)random_below(random, MOST_PARTS);
        draw_step(&dataset, step, 1 + (int)random_below(random, MOST_RANKS), shared);
        for (int64_t i = 0; i < batch; i++) {
            assert_int_equal(shared[i].epoch, epoch);
            assert_int_equal(shared[i].sample, alone[i].sample);
            assert_int_equal(draw_key(&settings, &shared[i], RANDOM_AUGMENT),
                             draw_key(&settings, &alone[i], RANDOM_AUGMENT));
            assert_in_range(shared[i].sample, 0, dataset.train_samples - 1);
            assert_false(used[shared[i].sample]);
            used[shared[i].sample] = true;
        }
    }
}

static void ranks_and_accumulation_change_no_draw(void **state)
{
    (void)state;
    for (uint64_t trial = 0; trial < 500; trial++)
        check_random_epoch(&(Random){.key = trial});
}

static void a_small_data_set_fills_the_batch_evenly(void **state)
{
    (void)state;
    enum { BATCH = 32, SAMPLES = 5 };
    Draw draws[BATCH] = {0};
    int uses[SAMPLES] = {0};
    draw_step(&(Dataset){.train_samples = SAMPLES}, 3, 1, draws);
    for (int i = 0; i < BATCH; i++)
        uses[draws[i].sample]++;
    for (int i = 0; i < SAMPLES; i++)
        assert_in_range(uses[i], BATCH / SAMPLES, BATCH / SAMPLES + 1);
}

static void samples_per_epoch_sets_the_epoch_and_replaces(void **state)
{
    (void)state;
    enum { BATCH = 32, SAMPLES = 32 };
    settings.data.samples_per_epoch = 10 * BATCH;
    Draw draws[BATCH] = {0};
    draw_step(&(Dataset){.train_samples = SAMPLES}, 25, 1, draws);
    uint64_t drawn = 0;
    for (int i = 0; i < BATCH; i++)
        drawn |= UINT64_C(1) << draws[i].sample;
    assert_int_equal(draws[0].epoch, 2);
    assert_in_range(__builtin_popcountll(drawn), SAMPLES / 3, SAMPLES - 1);
}

static void validation_counts_each_sample_once(void **state)
{
    (void)state;
    enum { SAMPLES = 5 };
    settings.data.batch = 2;
    for (int ranks = 1; ranks <= 8; ranks++) {
        int64_t next = 0;
        for (int rank = 0; rank < ranks; rank++) {
            Sampler sampler = {&settings, &(Dataset){.val_samples = SAMPLES}, SPLIT_VAL, rank, ranks, NULL,
                               NULL};
            Deal deal = {0};
            int64_t position = 0;
            while (!deal.last) {
                deal = sampler_deal(&sampler, position++);
                for (int64_t row = 0; row < deal.places.count; row++)
                    assert_int_equal(sampler_draw(&sampler, &deal, row).sample, next++);
            }
            assert_int_equal(sampler_deal(&sampler, position).places.first,
                             sampler_deal(&sampler, 0).places.first);
        }
        assert_int_equal(next, SAMPLES);
    }
}

static void crops_lie_within_any_image(void **state)
{
    (void)state;
    static const Extent extents[] = {{1, 1}, {1, 900}, {900, 1}, {2, 3}, {500, 333}, {3000, 40}};
    Random random = {0};
    for (int i = 0; i < 6000; i++) {
        Extent extent = extents[i % COUNT_OF(extents)];
        Rect crop = augment_random_crop(&settings.augment, extent, &random);
        assert_in_range(crop.width, 1, extent.width);
        assert_in_range(crop.height, 1, extent.height);
        assert_in_range(crop.x, 0, extent.width - crop.width);
        assert_in_range(crop.y, 0, extent.height - crop.height);
    }
}

/* Checkpoints hold a step and no order, so a release that changed these would not continue a run exactly. */
static void the_order_is_the_same_in_every_release(void **state)
{
    (void)state;
    Draw draws[32] = {0};
    draw_step(&(Dataset){.train_samples = 1000}, 40, 1, draws);
    assert_int_equal(draws[0].sample, 593);
    assert_int_equal(draws[31].sample, 239);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_is_permuted),
        cmocka_unit_test(pairs_of_neighbours_are_equally_likely),
        cmocka_unit_test_setup(ranks_and_accumulation_change_no_draw, reset),
        cmocka_unit_test_setup(a_small_data_set_fills_the_batch_evenly, reset),
        cmocka_unit_test_setup(samples_per_epoch_sets_the_epoch_and_replaces, reset),
        cmocka_unit_test_setup(validation_counts_each_sample_once, reset),
        cmocka_unit_test_setup(crops_lie_within_any_image, reset),
        cmocka_unit_test_setup(the_order_is_the_same_in_every_release, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
