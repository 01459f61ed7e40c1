/* Our own kernels for products, attention and layer norm cut their work to suit the threads, and must give
 * the same bits however they cut it. */
#include "tests/support/expect.h"

#include "trainer/selftest/rig.h"
#include "trainer/selftest/trial.h"

enum { VARIANTS = 3 };

/* False if the variant is not allowed. */
static bool compute(const TrialSpec *spec, const char *method, int threads, Trial *trial)
{
    if (!trial_create(spec, true, trial))
        return false;
    Backend *backend = NULL;
    Rig rig;
    EXPECT_OK(cpu_backend()->open(&(BackendOptions){.threads = threads}, &backend));
    EXPECT_OK(rig_open(&rig, backend, &trial->call, trial->home, method));
    EXPECT_OK(rig_run(&rig));
    rig_collect(&rig);
    rig_close(&rig);
    cpu_backend()->close(backend);
    return true;
}

/* Yields whether there was anything to compare. */
static bool compare_variant(const TrialSpec *spec, const char *method)
{
    Trial alone;
    if (!compute(spec, method, 1, &alone))
        return false;
    for (int threads = 2; threads <= 5; threads += 3) {
        Trial shared;
        assert_true(compute(spec, method, threads, &shared));
        for (int i = 0; i < CALL_MAX_OPERANDS; i++) {
            const Tensor *operand = &alone.call.operands[i];
            if (operand->data &&
                memcmp(operand->data, shared.call.operands[i].data, tensor_bytes(operand)) != 0)
                fail_msg("%d threads change %s", threads, trial_describe(&alone));
        }
        trial_free(&shared);
    }
    trial_free(&alone);
    return true;
}

static int compare_case(const Case *source, const char *method)
{
    Random random = {.key = 1};
    int compared = 0;
    for (const Size *size = source->sizes; size->c; size++) {
        for (int i = 0; i < VARIANTS; i++) {
            DType precision = i % 2 ? DTYPE_BF16 : DTYPE_F32;
            int variant = (int)random_below(&random, (uint64_t)trial_variants(source, precision));
            compared += compare_variant(&(TrialSpec){source, size, precision, variant}, method);
        }
    }
    return compared;
}

static void threads_change_no_bit(void **state)
{
    (void)state;
    static const char *const methods[CALL_COUNT] = {
        [CALL_MATMUL] = "blocks",
        [CALL_ATTENTION] = "tiles",
        [CALL_ATTENTION_BACKWARD] = "tiles",
        [CALL_SOFTMAX] = "vectors",
        [CALL_LAYER_NORM] = METHOD_PLAIN,
        [CALL_LAYER_NORM_BACKWARD] = METHOD_PLAIN,
    };
    for (const Case *const *list = case_lists; *list; list++)
        for (const Case *source = *list; source->sizes; source++)
            if (methods[source->kind])
                assert_true(compare_case(source, methods[source->kind]) > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(threads_change_no_bit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
