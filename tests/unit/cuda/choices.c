/* Which candidate a call gets, that a wrong one is passed over, and that the choice lasts. The emulated
 * engines are listed in tests/emulation/cudnn.c. */
#include "tests/unit/cuda/emulated.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memo.h"
#include "base/memory.h"
#include "base/text.h"
#include "tests/support/scratch.h"

#define NONDETERMINISTIC "cudnn.e4.k2:4"
#define SLOW "cudnn.e5.k2:5"
#define TENSOR_CORE "cudnn.e6.k2:6"
#define FALLBACK "cudnn.e7.k2:7"
#define ROUNDS_SUMS "cudnn.e8.k2:8"

typedef struct {
    BackendOptions options;
    const char *memo;
    const char *recalled;
    const char *in_force; /* what another rank has proposed first */

    char key[256];
    char proposal[64];
    char method[64];
    char notice[1024]; /* the first */
    int proposals;
    int notices;
} Run;

static const char *recall(void *context, const char *key)
{
    Run *run = context;
    snprintf(run->key, sizeof run->key, "%s", key);
    return run->recalled;
}

static const char *choose(void *context, const char *key, const char *proposal)
{
    (void)key;
    Run *run = context;
    run->proposals++;
    snprintf(run->proposal, sizeof run->proposal, "%s", proposal);
    return run->in_force ? run->in_force : run->proposal;
}

static void notice(void *context, const char *text)
{
    Run *run = context;
    if (run->notices++ == 0)
        snprintf(run->notice, sizeof run->notice, "%s", text);
}

static Call convolution(DType type, int64_t samples)
{
    return (Call){CALL_CONV,
                  {.conv = {.window = {{1, 3, 3}, {1, 1, 1}, {0, 1, 1}}, .groups = 1}},
                  {[CONV_X] = {NULL, type, SHAPE(samples, 4, 4, 8)},
                   [CONV_W] = {NULL, type, SHAPE(8, 3, 3, 8)},
                   [CONV_Y] = {NULL, type, SHAPE(samples, 4, 4, 8)}}};
}

static Backend *open_for(Run *run)
{
    run->options.host = (BackendHost){.context = run, .recall = recall, .choose = choose, .notice = notice};
    Backend *backend = emulated_open(run->options);
    backend->memo = run->memo;
    if (run->memo)
        EXPECT_OK(memo_create(run->memo));
    return backend;
}

/* Prepares the call twice, on a backend of its own. */
static Run prepare_call(Run run, Call call)
{
    Backend *backend = open_for(&run);
    Job job = {.call = call};
    Job twin = job;
    size_t available = backend->table->free_bytes(backend);
    MUST(backend, kernels[call.kind].prepare, &job);
    MUST(backend, kernels[call.kind].prepare, &twin);
    assert_ptr_equal(job.plan, twin.plan);
    assert_int_equal(backend->table->free_bytes(backend), available);
    snprintf(run.method, sizeof run.method, "%s", job.method);
    backend->table->close(backend);
    return run;
}

static Run prepare(Run run, DType type)
{
    run.options.deterministic = true;
    return prepare_call(run, convolution(type, 2));
}

static void assert_told(Run run, const char *words)
{
    if (!strstr(run.notice, words))
        fail_msg("\"%s\" lacks \"%s\"", run.notice, words);
}

static int restore_environment(void **state)
{
    static const char *const variables[] = {"MILLRACE_EMULATION_FAULT",
                                            "MILLRACE_EMULATION_FASTEST",
                                            "MILLRACE_EMULATION_TICK",
                                            "MILLRACE_EMULATION_ARCHITECTURE",
                                            "MILLRACE_EMULATION_MIB",
                                            CUDA_METHODS_VARIABLE,
                                            PLAIN_VARIABLE};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        unsetenv(variables[i]);
    return scratch_leave(state);
}

/* ---- Timing ---- */

/* Launched one by one, the engine for tensor cores would be the slowest. */
static void the_allowed_engine_that_replays_fastest_is_proposed_once(void **state)
{
    (void)state;
    Run run = prepare((Run){0}, DTYPE_BF16);
    assert_string_equal(run.proposal, TENSOR_CORE);
    assert_int_equal(run.proposals, 1);
    assert_int_equal(run.notices, 0);
    assert_string_equal(prepare((Run){0}, DTYPE_F32).proposal, FALLBACK);
    assert_string_equal(prepare_call((Run){0}, convolution(DTYPE_F32, 2)).proposal, NONDETERMINISTIC);
    setenv("MILLRACE_EMULATION_TICK", "1", true);
    assert_string_equal(prepare((Run){0}, DTYPE_BF16).proposal, TENSOR_CORE);
}

static void tf32_takes_the_tensor_cores_where_they_have_it(void **state)
{
    (void)state;
    Run tf32 = {.options.tf32 = true};
    Call product = {CALL_MATMUL, .operands = {[MATMUL_A] = {NULL, DTYPE_F32, SHAPE(5, 7)},
                                              [MATMUL_B] = {NULL, DTYPE_F32, SHAPE(7, 3)},
                                              [MATMUL_Y] = {NULL, DTYPE_F32, SHAPE(5, 3)}}};
    assert_string_equal(prepare(tf32, DTYPE_F32).proposal, TENSOR_CORE);
    assert_string_equal(prepare_call(tf32, product).method, "tf32");
    assert_string_equal(prepare_call((Run){0}, product).method, METHOD_PLAIN);
    setenv("MILLRACE_EMULATION_ARCHITECTURE", "75", true);
    assert_string_equal(prepare(tf32, DTYPE_F32).proposal, FALLBACK);
    assert_string_equal(prepare_call(tf32, product).method, METHOD_PLAIN);
}

static void a_convolution_too_large_to_time_is_still_planned_and_a_huge_one_is_split(void **state)
{
    (void)state;
    assert_non_null(
        text_after(prepare_call((Run){0}, convolution(DTYPE_BF16, (1 << 24) - 1)).proposal, "cudnn."));
    assert_non_null(
        text_after(prepare_call((Run){0}, convolution(DTYPE_BF16, 1 << 24)).proposal, "split_batch."));
}

/* ---- The run's choices ---- */

static void a_kept_choice_beats_a_faster_engine(void **state)
{
    (void)state;
    Run resumed = prepare((Run){.recalled = FALLBACK}, DTYPE_BF16);
    assert_string_equal(resumed.method, "cudnn.e7");
    assert_int_equal(resumed.proposals + resumed.notices, 0);

    Run second_rank = prepare((Run){.in_force = SLOW}, DTYPE_BF16);
    assert_string_equal(second_rank.method, "cudnn.e5");
    assert_int_equal(second_rank.notices, 0);
}

static void the_plain_variable_beats_a_kept_choice_and_makes_none(void **state)
{
    (void)state;
    setenv(PLAIN_VARIABLE, "1", true);
    setenv(CUDA_METHODS_VARIABLE, "cudnn", true);
    assert_string_equal(prepare((Run){.recalled = FALLBACK}, DTYPE_BF16).method, METHOD_PLAIN);
    Run fresh = prepare((Run){0}, DTYPE_BF16);
    assert_string_equal(fresh.method, METHOD_PLAIN);
    assert_int_equal(fresh.proposals + fresh.notices, 0);
}

static void a_choice_of_the_first_release_is_honoured(void **state)
{
    (void)state;
    Run resumed = prepare((Run){.recalled = "e7.k2:7"}, DTYPE_BF16);
    assert_string_equal(strchr(resumed.key, '.'), ".sm90x3.conv.bf16.2d.x2x1x4x4x8.w8x1x3x3x8.s1x1x1.p0x1x1");
    assert_string_equal(resumed.method, "cudnn.e7");
    assert_int_equal(resumed.notices, 0);
}

static void an_engine_that_rounds_its_sums_is_kept_but_never_proposed(void **state)
{
    (void)state;
    assert_string_equal(prepare((Run){0}, DTYPE_F16).proposal, TENSOR_CORE);
    Run resumed = prepare((Run){.recalled = ROUNDS_SUMS}, DTYPE_F16);
    assert_string_equal(resumed.method, "cudnn.e8");
    assert_int_equal(resumed.notices, 0);
}

static void a_choice_that_cannot_be_honoured_is_reported(void **state)
{
    (void)state;
    static const char *const choices[] = {"cudnn.e99", "cudnn",      "stem_4.e5.k2:5",
                                          "plain.e5",  "unheard_of", ""};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        Run run = prepare((Run){.recalled = choices[i]}, DTYPE_BF16);
        assert_string_equal(run.method, "cudnn.e6");
        assert_int_equal(run.notices, 1);
        assert_told(run, "may differ");
    }
}

/* ---- The card's ---- */

static void a_second_run_takes_the_choice_of_the_first(void **state)
{
    (void)state;
    assert_string_equal(prepare((Run){.memo = "memo"}, DTYPE_BF16).proposal, TENSOR_CORE);
    setenv("MILLRACE_EMULATION_FASTEST", "5", true);
    assert_string_equal(prepare((Run){0}, DTYPE_BF16).proposal, SLOW);
    assert_string_equal(prepare((Run){.memo = "memo"}, DTYPE_BF16).proposal, TENSOR_CORE);
    assert_string_equal(prepare((Run){.memo = "memo", .options.device = 1}, DTYPE_BF16).proposal,
                        TENSOR_CORE);
}

static void each_card_checks_a_choice_once_for_itself(void **state)
{
    (void)state;
    prepare((Run){.memo = "memo"}, DTYPE_BF16);
    setenv("MILLRACE_EMULATION_FAULT", "engine", true);
    assert_int_equal(prepare((Run){.memo = "memo"}, DTYPE_BF16).notices, 0);

    Run other_card = {.memo = "memo", .options.device = 1};
    assert_told(prepare(other_card, DTYPE_BF16), "conv by cudnn.e6 is off");
    setenv("MILLRACE_EMULATION_FASTEST", "5", true);
    assert_string_equal(prepare(other_card, DTYPE_BF16).proposal, FALLBACK);
}

/* ---- Wrong candidates ---- */

static void a_wrong_engine_gives_way_to_the_next_and_at_last_to_the_plain_method(void **state)
{
    (void)state;
    setenv("MILLRACE_EMULATION_FAULT", "engine", true);
    Run run = prepare((Run){0}, DTYPE_BF16);
    assert_string_equal(run.proposal, FALLBACK);
    assert_int_equal(run.notices, 1);
    assert_told(run, "its y differs from the plain method's");

    setenv("MILLRACE_EMULATION_FAULT", "engines", true);
    assert_string_equal(prepare((Run){.memo = "memo"}, DTYPE_BF16).proposal, METHOD_PLAIN);

    /* That says nothing about another day, or another card. */
    unsetenv("MILLRACE_EMULATION_FAULT");
    assert_string_equal(prepare((Run){.memo = "memo"}, DTYPE_BF16).proposal, TENSOR_CORE);
}

/* Takes all the card's memory but `spare` bytes, and prepares a convolution in fp32. */
static Run prepare_crowded(size_t spare)
{
    Run run = {.memo = "memo", .options.deterministic = true};
    Backend *backend = open_for(&run);
    void *ballast = NULL;
    MUST(backend, allocate, backend->table->free_bytes(backend) - spare, &ballast);
    Job job = {.call = convolution(DTYPE_F32, 2)};
    job.call.operands[CONV_W].shape = SHAPE(8, 1, 1, 8);
    job.call.params.conv.window = (Window){{1, 1, 1}, {1, 1, 1}, {0}};
    MUST(backend, kernels[CALL_CONV].prepare, &job);
    backend->table->release(backend, ballast);
    backend->table->close(backend);
    return run;
}

/* The operands of a trial take under 5 KiB, and the fastest engine 2 KiB more. */
static void a_choice_made_for_want_of_room_is_not_the_cards(void **state)
{
    (void)state;
    setenv("MILLRACE_EMULATION_MIB", "8", true);
    assert_told(prepare_crowded(1024), "no room to try its kernels for conv");
    assert_string_equal(prepare_crowded(6144).proposal, SLOW);
    assert_string_equal(prepare_crowded(1 << 20).proposal, FALLBACK);
}

static void a_kernel_of_ours_is_checked_too(void **state)
{
    (void)state;
    Call sparse = {CALL_SPARSE_CONV, .operands = {[SPARSE_CONV_X] = {NULL, DTYPE_BF16, SHAPE(150, 8)},
                                                  [SPARSE_CONV_W] = {NULL, DTYPE_F32, SHAPE(8, 27, 8)},
                                                  [SPARSE_CONV_TABLE] = {NULL, DTYPE_I32, SHAPE(140, 27)},
                                                  [SPARSE_CONV_LIVE] = {NULL, DTYPE_I32, SHAPE(2)},
                                                  [SPARSE_CONV_Y] = {NULL, DTYPE_BF16, SHAPE(140, 8)}}};
    setenv(CUDA_METHODS_VARIABLE, "tables,pairs", true);
    assert_string_equal(prepare_call((Run){0}, sparse).method, "pairs");
    assert_string_equal(prepare((Run){0}, DTYPE_BF16).method, METHOD_PLAIN);

    setenv("MILLRACE_EMULATION_FAULT", "mma", true);
    Run run = prepare_call((Run){0}, sparse);
    assert_string_equal(run.method, METHOD_PLAIN);
    assert_told(run, "sparse_conv by pairs is off");
}

static void an_engine_that_brings_the_device_down_is_not_tried_again(void **state)
{
    (void)state;
    setenv("MILLRACE_EMULATION_FAULT", "crash", true);
    pid_t child = fork();
    if (child == 0) {
        Backend *backend = open_for(&(Run){.memo = "memo", .options.deterministic = true});
        _exit(
            backend->table->kernels[CALL_CONV].prepare(backend, &(Job){.call = convolution(DTYPE_BF16, 2)}));
    }
    int outcome = 0;
    assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_int_equal(WEXITSTATUS(outcome), STATUS_FAILED);

    Run run = prepare_call((Run){.memo = "memo", .options.deterministic = true}, convolution(DTYPE_BF16, 3));
    assert_string_equal(run.proposal, FALLBACK);
    assert_told(run, "illegal memory access; to try it again, delete memo");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, scratch_enter, restore_environment)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_engine_that_brings_the_device_down_is_not_tried_again), /* it forks, so before any threads
                                                                           start */
        TEST(the_allowed_engine_that_replays_fastest_is_proposed_once),
        TEST(tf32_takes_the_tensor_cores_where_they_have_it),
        TEST(a_convolution_too_large_to_time_is_still_planned_and_a_huge_one_is_split),
        TEST(a_kept_choice_beats_a_faster_engine),
        TEST(the_plain_variable_beats_a_kept_choice_and_makes_none),
        TEST(a_choice_of_the_first_release_is_honoured),
        TEST(an_engine_that_rounds_its_sums_is_kept_but_never_proposed),
        TEST(a_choice_that_cannot_be_honoured_is_reported),
        TEST(a_second_run_takes_the_choice_of_the_first),
        TEST(each_card_checks_a_choice_once_for_itself),
        TEST(a_wrong_engine_gives_way_to_the_next_and_at_last_to_the_plain_method),
        TEST(a_choice_made_for_want_of_room_is_not_the_cards),
        TEST(a_kernel_of_ours_is_checked_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
