/* The trial of schemes at a run's first step, on the emulation. */
#include "tests/unit/cuda/emulated.h"

#include <jansson.h>
#include <stdio.h>

#include "tests/support/scratch.h"
#include "tests/support/small_step.h"

typedef struct {
    json_t *choices;
    char notice[512]; /* the latest */
    StepResults results;
} Run;

static const char *recall(void *context, const char *key)
{
    return json_string_value(json_object_get(((Run *)context)->choices, key));
}

static const char *choose(void *context, const char *key, const char *proposal)
{
    if (!recall(context, key))
        json_object_set_new(((Run *)context)->choices, key, json_string(proposal));
    return recall(context, key);
}

static void notice(void *context, const char *text)
{
    Run *run = context;
    snprintf(run->notice, sizeof run->notice, "%s", text);
}

/* `methods` may be empty, and `choices` is JSON. */
static Run take_step(const char *methods, const char *choices)
{
    setenv(CUDA_METHODS_VARIABLE, methods, true);
    Run run = {.choices = json_loads(choices, 0, NULL)};
    BackendHost host = {.context = &run, .recall = recall, .choose = choose, .notice = notice};
    Backend *backend = emulated_open((BackendOptions){.deterministic = true, .host = host});
    backend->folds_from[DTYPE_BF16] = 1;
    Gate *gate = gate_open(backend, host);
    run.results = small_step_take((SmallStep){build_bottlenecks, backend, gate, .precision = DTYPE_BF16});
    gate_close(gate);
    backend->table->close(backend);
    return run;
}

#define KEY(scheme) scheme " on CUDA emulation on the host"

static void assert_verdict(Run *run, const char *key, const char *verdict, const char *sign)
{
    assert_string_equal(recall(run, key), verdict);
    assert_int_equal(strstr(run->results.listing.data, sign) != NULL, strcmp(verdict, "on") == 0);
}

static void run_free(Run *run)
{
    json_decref(run->choices);
    step_results_free(&run->results);
}

/* So the trial has also left the stored statistics alone. */
static void a_second_stream_changes_no_bit(void **state)
{
    (void)state;
    Run single = take_step("cudnn,cublas", "{}");
    Run both = take_step("cudnn,cublas,second_stream", "{}");
    assert_verdict(&both, KEY("second_stream"), "on", ", aside");
    assert_true(numbers_distance(both.results.gradients, single.results.gradients) == 0);
    assert_true(numbers_distance(both.results.state, single.results.state) == 0);
    run_free(&single);
    run_free(&both);
}

static void a_second_stream_that_is_not_waited_for_is_found_out(void **state)
{
    (void)state;
    setenv("MILLRACE_EMULATION_FAULT", "wait", true);
    Run run = take_step("cudnn,second_stream", "{}");
    unsetenv("MILLRACE_EMULATION_FAULT");
    assert_verdict(&run, KEY("second_stream"), "off", ", aside");
    assert_non_null(strstr(run.notice, "second_stream is off"));
    run_free(&run);
}

static void folding_follows_the_usual_step_and_a_resumed_run_keeps_it(void **state)
{
    (void)state;
    const char *methods = "fold_batches,pointwise,warps,one_launch,cudnn";
    Run usual = take_step(methods, "{\"" KEY("fold_batches") "\": \"off\"}");
    Run tried = take_step(methods, "{}");
    Run resumed = take_step(methods, "{\"" KEY("fold_batches") "\": \"on\"}");
    assert_verdict(&usual, KEY("fold_batches"), "off", "fold_norm");
    assert_verdict(&tried, KEY("fold_batches"), "on", "fold_norm");
    assert_string_equal(tried.notice, "");
    assert_true(numbers_distance(tried.results.gradients, usual.results.gradients) < 0.05);
    assert_true(numbers_distance(tried.results.state, usual.results.state) < 0.002);
    assert_true(numbers_distance(resumed.results.gradients, tried.results.gradients) == 0);
    assert_true(numbers_distance(resumed.results.state, tried.results.state) == 0);
    run_free(&usual);
    run_free(&tried);
    run_free(&resumed);
}

/* On the emulation a second stream takes no time at all. */
static void the_faster_way_wins_and_the_card_remembers_it(void **state)
{
    (void)state;
    const char *unfolded = "{\"" KEY("fold_batches") "\": \"off\"}";
    Run first = take_step("", unfolded);
    assert_verdict(&first, KEY("second_stream"), "on", ", aside");
    setenv("MILLRACE_EMULATION_TICK", "0", true); /* which would make it a draw */
    Run second = take_step("", unfolded);
    unsetenv("MILLRACE_EMULATION_TICK");
    assert_verdict(&second, KEY("second_stream"), "on", ", aside");
    run_free(&first);
    run_free(&second);
}

static int set_up(void **state)
{
    int failed = scratch_enter(state);
    char *folder = realpath(".", NULL);
    setenv("XDG_CACHE_HOME", folder, true);
    setenv("MILLRACE_EMULATION_CONCURRENT", "1", true);
    free(folder);
    return failed;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_second_stream_changes_no_bit),
        cmocka_unit_test(a_second_stream_that_is_not_waited_for_is_found_out),
        cmocka_unit_test(folding_follows_the_usual_step_and_a_resumed_run_keeps_it),
        cmocka_unit_test(the_faster_way_wins_and_the_card_remembers_it),
    };
    return cmocka_run_group_tests(tests, set_up, scratch_leave);
}
