/* The fusions that only a GPU asks for, carried out by the CPU in fp32: they must change nothing but
 * rounding.
 */
#include "tests/support/expect.h"

#include "tests/support/small_step.h"

static StepResults take_step(NetworkBuilder *build, bool recomputes, bool as_gpu)
{
    Backend *backend = NULL;
    EXPECT_OK(cpu_backend()->open(&(BackendOptions){.threads = 1}, &backend));
    BackendTable table = *backend->table;
    table.fusions = as_gpu ? FUSIONS_ALL : FUSIONS_USUAL;
    backend->table = &table;
    backend->schemes = as_gpu ? SCHEME_FOLD_BATCHES : 0;
    backend->folds_from[DTYPE_F32] = 1;
    StepResults results = small_step_take((SmallStep){build, backend, NULL, DTYPE_F32, recomputes});
    table.close(backend);
    return results;
}

/* `signs` are what the listing must show of the fusions, and end with NULL. */
static void compare(NetworkBuilder *build, const char *const *signs)
{
    for (int recomputes = 0; recomputes < 2; recomputes++) {
        StepResults usual = take_step(build, recomputes, false);
        StepResults fused = take_step(build, recomputes, true);
        for (const char *const *sign = signs; *sign; sign++)
            assert_true(!strstr(usual.listing.data, *sign) && strstr(fused.listing.data, *sign));
        assert_true(numbers_distance(fused.gradients, usual.gradients) < 1e-4);
        assert_true(numbers_distance(fused.state, usual.state) < 1e-5);
        step_results_free(&usual);
        step_results_free(&fused);
    }
}

static void norms_that_are_folded_in_training_give_the_same_gradients_and_statistics(void **state)
{
    (void)state;
    compare(build_bottlenecks, (const char *[]){"fold_norm_backward", "activated", "dbias", NULL});
}

static void layer_norms_that_add_up_their_stream_give_the_same_gradients(void **state)
{
    (void)state;
    compare(build_stream, (const char *[]){"addend", NULL});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(norms_that_are_folded_in_training_give_the_same_gradients_and_statistics),
        cmocka_unit_test(layer_norms_that_add_up_their_stream_give_the_same_gradients),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
