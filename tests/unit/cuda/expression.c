/* Expressions on the emulation: random ones by each method against the CPU, and the choice of a method. */
#include "tests/unit/cuda/emulated.h"

#include "tests/support/random_expression.h"
#include "trainer/calls/elements.h"

static void compare_draws(const char *method, int draws)
{
    Backend *emulated = emulated_open((BackendOptions){.deterministic = true});
    Backend *cpu = NULL;
    EXPECT_OK(cpu_backend()->open(&(BackendOptions){.threads = 1}, &cpu));
    int taken = 0;
    for (int seed = 0; seed < draws; seed++) {
        ExpressionDraw draw = {seed, .most_points = seed % 8 ? 1 << 11 : 1 << 16, .exact = true};
        EXPECT_OK(random_expression_compare(draw, (Contender){emulated, method},
                                            (Contender){cpu, METHOD_PLAIN}, &taken));
    }
    assert_int_equal(taken, draws);
    cpu->table->close(cpu);
    emulated->table->close(emulated);
}

static void the_plain_method_agrees(void **state)
{
    (void)state;
    compare_draws(METHOD_PLAIN, 300);
}

static void packs_agree(void **state)
{
    (void)state;
    compare_draws("packs", 1000);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_plain_method_agrees),
        cmocka_unit_test(packs_agree),
        cmocka_unit_test(packs_pass_their_trial_where_it_is_worth_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
