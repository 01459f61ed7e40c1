/* The search for duplicates among far more images than it could compare in pairs. An argument gives another
 * number of them. */
#include "loader/review/duplicates.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "tests/support/expect.h"

enum { TWINS = 1000, KNOTS = 4, NOISE = 2 /* levels each way, as JPEG of a low quality leaves */ };

static size_t image_count = 30000;

/* Blocks with a little detail, which resemble each other more than photographs do. */
static Likeness scene(uint64_t key, uint64_t noise_key)
{
    Likeness likeness = {.contrast = 45};
    for (uint64_t y = 0; y < LIKENESS_SIDE; y++)
        for (uint64_t x = 0; x < LIKENESS_SIDE; x++)
            likeness.grey[y][x] = (uint8_t)(random_at(key, y / KNOTS * KNOTS + x / KNOTS) % 150 +
                                            random_at(~key, y * LIKENESS_SIDE + x) % 40 +
                                            random_at(noise_key, y * LIKENESS_SIDE + x) % (2 * NOISE + 1));
    return likeness;
}

static void noisy_twins_are_found_and_no_others(void **state)
{
    (void)state;
    Prints prints = {0};
    Print *items = NULL;
    EXPECT_OK(prints_extend(&prints, image_count + TWINS, &items));
    IndexSample *samples = memory_new(prints.count, sizeof *samples);
    for (size_t i = 0; i < prints.count; i++)
        items[i] =
            (Print){&samples[i], .look = i + 1, .likeness = scene(random_mix(i % image_count), i << 32)};
    duplicates_find(&prints);

    size_t found = 0;
    for (size_t i = 0; i < prints.count; i++) {
        assert_true(items[i].original == i || items[i].original == i - image_count);
        found += items[i].original != i;
    }
    print_message("%zu of %d twins among %zu images\n", found, TWINS, image_count);
    assert_true(found >= TWINS * 99 / 100);
    free(samples);
    free(prints.items);
}

static void any_number_of_identical_files_are_one_group(void **state)
{
    (void)state;
    Prints prints = {0};
    Print *items = NULL;
    EXPECT_OK(prints_extend(&prints, image_count, &items));
    IndexSample *samples = memory_new(prints.count, sizeof *samples);
    for (size_t i = 0; i < prints.count; i++)
        items[i] = (Print){&samples[i], .look = i % 3};
    duplicates_find(&prints);
    for (size_t i = 0; i < prints.count; i++)
        assert_int_equal(items[i].original, i % 3 ? i % 3 : i); /* a file that was not read has no look */
    free(samples);
    free(prints.items);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        image_count = strtoull(argv[1], NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noisy_twins_are_found_and_no_others),
        cmocka_unit_test(any_number_of_identical_files_are_one_group),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
