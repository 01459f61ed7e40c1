/* Expressions on the emulation: random ones by each method against the CPU, and the choice of a method. */
#include "tests/unit/cuda/emulated.h"

#include "tests/support/random_expression.h"
#include "trainer/calls/elements.h"

/* Returns how many the method took. One draw in `large_every` may be large. */
static int compare_draws(const char *method, int draws, int large_every)
{
    Backend *emulated = emulated_open((BackendOptions){.deterministic = true});
    Backend *cpu = NULL;
    EXPECT_OK(cpu_backend()->open(&(BackendOptions){.threads = 1}, &cpu));
    int taken = 0;
    for (int seed = 0; seed < draws; seed++) {
        ExpressionDraw draw = {seed, .most_points = seed % large_every ? 1 << 11 : 1 << 16, .exact = true};
        EXPECT_OK(random_expression_compare(draw, (Contender){emulated, method},
                                            (Contender){cpu, METHOD_PLAIN}, &taken));
    }
    cpu->table->close(cpu);
    emulated->table->close(emulated);
    return taken;
}

static void the_plain_method_agrees(void **state)
{
    (void)state;
    assert_int_equal(compare_draws(METHOD_PLAIN, 300, 8), 300);
}

static void packs_agree(void **state)
{
    (void)state;
    assert_int_equal(compare_draws("packs", 1000, 8), 1000);
}

/* Only the largest are taken, each of which keeps the host's compiler busy for a while. */
static void compiled_kernels_agree(void **state)
{
    (void)state;
    int taken = compare_draws("compiled", 80, 1);
    print_message("%d were compiled\n", taken);
    assert_true(taken >= 5);
}

static const char *chosen_for_roots(Backend *backend, int64_t count)
{
    Tensor array = {NULL, DTYPE_BF16, SHAPE(count)};
    Job job = {.call = {CALL_EXPRESSION, .operands = {array, [EXPRESSION_OUTPUT] = array}}};
    job.call.params.expression = (ExpressionParams){
        .space = SHAPE(count),
        .indexers = {{.strides = {1}}, [EXPRESSION_OUTPUT] = {.strides = {1}}},
        .step_count = 1,
        .steps = {{ELEMENT_SQRT, FORMULA_Y, .arguments = {0, NO_TERM, NO_TERM, NO_TERM}}},
        .results = {EXPRESSION_INPUTS},
    };
    MUST(backend, kernels[CALL_EXPRESSION].prepare, &job);
    return job.method;
}

/* Half of a trial's inputs are negative, and the two methods round the NaNs of their roots to other bits. */
static void packs_pass_their_trial_where_it_is_worth_one(void **state)
{
    (void)state;
    Backend *backend = emulated_open((BackendOptions){.deterministic = true});
    assert_string_equal(chosen_for_roots(backend, 1 << 16), "packs");
    assert_string_equal(chosen_for_roots(backend, 1 << 10), METHOD_PLAIN);
    backend->table->close(backend);
}

static void a_kernel_that_cannot_be_compiled_is_done_without(void **state)
{
    (void)state;
    setenv(CUDA_METHODS_VARIABLE, "compiled", true);
    for (int fails = 0; fails < 2; fails++) {
        setenv("MILLRACE_EMULATION_FAULT", fails ? "nvrtc" : "", true);
        Backend *backend = emulated_open((BackendOptions){.deterministic = true});
        assert_string_equal(chosen_for_roots(backend, 1 << 15), fails ? METHOD_PLAIN : "compiled");
        backend->table->close(backend);
    }
    unsetenv("MILLRACE_EMULATION_FAULT");
    unsetenv(CUDA_METHODS_VARIABLE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_plain_method_agrees),
        cmocka_unit_test(packs_agree),
        cmocka_unit_test(compiled_kernels_agree),
        cmocka_unit_test(a_kernel_that_cannot_be_compiled_is_done_without),
        cmocka_unit_test(packs_pass_their_trial_where_it_is_worth_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
