/* The arena's packing, on random lifetimes. */
#include "tests/support/expect.h"

#include "base/random.h"
#include "trainer/calls/calls.h"
#include "trainer/compiler/arena.h"

enum { TRIALS = 400, MOST_BLOCKS = 80, TIMES = 50 };

static bool apart(size_t a_start, size_t a_end, size_t b_start, size_t b_end)
{
    return a_end <= b_start || b_end <= a_start;
}

static void blocks_in_use_together_never_overlap(void **state)
{
    (void)state;
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        Random random = {.key = trial};
        Lifetime blocks[MOST_BLOCKS];
        size_t count = random_below(&random, MOST_BLOCKS + 1);
        for (Lifetime *block = blocks; block < blocks + count; block++) {
            block->first = random_below(&random, TIMES);
            block->last = block->first + random_below(&random, 1 + trial % TIMES);
            block->bytes = random_below(&random, (uint64_t)1 << random_below(&random, 16));
        }
        size_t bytes = arena_pack(blocks, count);
        for (const Lifetime *a = blocks; a < blocks + count; a++) {
            assert_int_equal(a->offset % TENSOR_ALIGNMENT, 0);
            assert_true(a->offset + a->bytes <= bytes);
            for (const Lifetime *b = blocks; b < a; b++)
                assert_true(apart(a->first, a->last + 1, b->first, b->last + 1) ||
                            apart(a->offset, a->offset + a->bytes, b->offset, b->offset + b->bytes));
        }
    }
}

static void a_chain_needs_two_blocks(void **state)
{
    (void)state;
    Lifetime blocks[MOST_BLOCKS];
    for (size_t i = 0; i < MOST_BLOCKS; i++)
        blocks[i] = (Lifetime){.first = i, .last = i + 1, .bytes = TENSOR_ALIGNMENT};
    assert_int_equal(arena_pack(blocks, MOST_BLOCKS), 2 * TENSOR_ALIGNMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_in_use_together_never_overlap),
        cmocka_unit_test(a_chain_needs_two_blocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
