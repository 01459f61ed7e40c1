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
    static const char *const variables[] = {"MILLRACE_EMULATION_FAULT", "MILLRACE_EMULATION_FASTEST",
                                            "MILLRACE_EMULATION_TICK",  "MILLRACE_EMULATION_ARCHITECTURE",
                                            "MILLRACE_EMULATION_MIB",   "MILLRACE_EMULATION_CUDNN",
                                            CUDA_METHODS_VARIABLE,      PLAIN_VARIABLE};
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

static void a_convolution_with_a_bias_is_timed_with_it(void **state)
{
    (void)state;
    Call call = convolution(DTYPE_BF16, 200);
    call.operands[CONV_BIAS] = (Tensor){NULL, DTYPE_F32, SHAPE(8)};
    call.params.conv.activation = ACTIVATION_RELU;
    Run run = prepare_call((Run){.options.deterministic = true}, call);
    assert_string_equal(run.method, "cudnn_tail.e6");
    assert_non_null(strstr(run.key, ".bias.v1"));
}

/* ---- Products and attention ---- */

static Call dense_layer(int64_t outputs)
{
    return (Call){CALL_MATMUL, .operands = {[MATMUL_A] = {NULL, DTYPE_BF16, SHAPE(200, 8)},
                                            [MATMUL_B] = {NULL, DTYPE_BF16, SHAPE(8, outputs)},
                                            [MATMUL_BIAS] = {NULL, DTYPE_F32, SHAPE(outputs)},
                                            [MATMUL_Y] = {NULL, DTYPE_BF16, SHAPE(200, outputs)}}};
}

static void a_bias_is_added_by_an_epilogue_if_there_is_one_and_it_is_right(void **state)
{
    (void)state;
    assert_string_equal(prepare_call((Run){0}, dense_layer(64)).method, "cublaslt");
    Run without = prepare_call((Run){0}, dense_layer(1));
    assert_string_equal(without.method, METHOD_PLAIN);
    assert_int_equal(without.notices, 0);
    setenv("MILLRACE_EMULATION_FAULT", "epilogue", true);
    Run wrong = prepare_call((Run){0}, dense_layer(64));
    assert_string_equal(wrong.method, METHOD_PLAIN);
    assert_told(wrong, "matmul by cublaslt is off");
}

static void a_product_that_accumulates_does_not_inherit_an_epilogue(void **state)
{
    (void)state;
    Backend *backend = open_for(&(Run){0});
    Job first = {.call = dense_layer(64)};
    Job second = first;
    second.call.params.matmul.accumulate = true;
    MUST(backend, kernels[CALL_MATMUL].prepare, &first);
    MUST(backend, kernels[CALL_MATMUL].prepare, &second);
    assert_string_equal(first.method, "cublaslt");
    assert_string_equal(second.method, METHOD_PLAIN);
    backend->table->close(backend);
}

/* As in a transformer, with queries, keys and values in one tensor. A scale of 4 would overflow made-up
 * weights. */
static Call attention(CallKind kind, DType type, int64_t width)
{
    enum { SAMPLES = 2, HEADS = 3, TOKENS = 9 };
    Call call = {kind, .params.attention = {SAMPLES, HEADS, TOKENS, TOKENS, width, width, .scale = 4}};
    for (int i = 0; i <= (kind == CALL_ATTENTION ? ATTENTION_LOG_TOTALS : ATTENTION_DV); i++) {
        int part = i <= ATTENTION_V ? i : i - ATTENTION_DQ;
        int64_t token = (part >= 0 ? 3 : 1) * HEADS * width;
        call.params.attention.strides[i] =
            (HeadStrides){part > 0 ? part * HEADS * width : 0, TOKENS * token, width, token};
        call.operands[i] = (Tensor){NULL, type, SHAPE(token * SAMPLES * TOKENS)};
    }
    call.params.attention.strides[ATTENTION_LOG_TOTALS] =
        (HeadStrides){0, (int64_t)HEADS * TOKENS, TOKENS, 1};
    call.operands[ATTENTION_LOG_TOTALS] = (Tensor){NULL, DTYPE_F32, SHAPE((int64_t)SAMPLES * HEADS * TOKENS)};
    call.operands[ATTENTION_BIAS] = (Tensor){0};
    return call;
}

static bool fuses(CallKind kind, DType type, int64_t width, bool deterministic)
{
    Run run = prepare_call((Run){.options.deterministic = deterministic}, attention(kind, type, width));
    assert_int_equal(run.notices, 0);
    return strcmp(run.method, "cudnn_fused.e6") == 0;
}

static void attention_is_fused_only_where_that_is_sound(void **state)
{
    (void)state;
    setenv("MILLRACE_EMULATION_CUDNN", "91900", true);
    for (CallKind kind = CALL_ATTENTION; kind <= CALL_ATTENTION_BACKWARD; kind++) {
        assert_true(fuses(kind, DTYPE_BF16, 16, true) && fuses(kind, DTYPE_F16, 64, true));
        assert_false(fuses(kind, DTYPE_F32, 16, true) || fuses(kind, DTYPE_BF16, 20, true));
    }
    setenv("MILLRACE_EMULATION_ARCHITECTURE", "100", true);
    assert_true(fuses(CALL_ATTENTION, DTYPE_BF16, 16, true) &&
                fuses(CALL_ATTENTION_BACKWARD, DTYPE_BF16, 16, false));
    assert_false(fuses(CALL_ATTENTION_BACKWARD, DTYPE_BF16, 16, true));
    setenv("MILLRACE_EMULATION_CUDNN", "91001", true);
    assert_false(fuses(CALL_ATTENTION_BACKWARD, DTYPE_BF16, 16, false));
}

static void fused_attention_is_never_taken_unchecked(void **state)
{
    (void)state;
    Call call = attention(CALL_ATTENTION, DTYPE_BF16, 16);
    setenv("MILLRACE_EMULATION_FAULT", "engine", true);
    Run wrong = prepare_call((Run){0}, call);
    assert_string_equal(wrong.method, "tiles");
    assert_told(wrong, "attention by cudnn_fused.e6 is off");

    call.operands[ATTENTION_Q].shape = call.operands[ATTENTION_K].shape = SHAPE(INT32_MAX);
    Run crowded = prepare_call((Run){0}, call);
    assert_string_equal(crowded.method, METHOD_PLAIN);
    assert_told(crowded, "no room");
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

/* Its noise is in the last place, and so within what the plain method is allowed to differ by. */
static void an_engine_that_does_not_repeat_itself_is_found_out_though_it_has_no_note(void **state)
{
    (void)state;
    setenv("MILLRACE_EMULATION_FAULT", "noise", true);
    Run run = prepare((Run){.options.tf32 = true}, DTYPE_F32);
    assert_string_equal(run.proposal, FALLBACK);
    assert_told(run, "differs from one run to the next");
}

/* Takes all the card's memory but `spare` bytes, and prepares a convolution in fp32. */
static Run prepare_crowded(size_t spare)
{
    Run run = {.memo = "memo", .options.deterministic = true};
    Backend *backend = open_for(&run);
    void *ballast = NULL;
    MUST(backend, allocate, backend->table->free_bytes(backend) - spare, &ballast);
    Job job = {.call = convolution(DTYPE_F32, 2)};
    job.call.operands[CONV_W].shape = SHAPE(8, 1, 1, 4);
    job.call.params.conv = (ConvParams){{{1, 1, 1}, {1, 1, 1}, {0}}, .groups = 2};
    MUST(backend, kernels[CALL_CONV].prepare, &job);
    backend->table->release(backend, ballast);
    backend->table->close(backend);
    return run;
}

/* The operands of a trial take under 5 KiB, and the fastest engine 2 KiB more. */
static void a_choice_made_for_want_of_room_is_not_the_cards(void **state)
{
    (void)state;
    setenv("MILLRACE_EMULATION_MIB", "16", true);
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
        TEST(a_bias_is_added_by_an_epilogue_if_there_is_one_and_it_is_right),
        TEST(a_product_that_accumulates_does_not_inherit_an_epilogue),
        TEST(attention_is_fused_only_where_that_is_sound),
        TEST(fused_attention_is_never_taken_unchecked),
        TEST(a_kept_choice_beats_a_faster_engine),
        TEST(the_plain_variable_beats_a_kept_choice_and_makes_none),
        TEST(a_choice_of_the_first_release_is_honoured),
        TEST(an_engine_that_rounds_its_sums_is_kept_but_never_proposed),
        TEST(a_choice_that_cannot_be_honoured_is_reported),
        TEST(a_second_run_takes_the_choice_of_the_first),
        TEST(each_card_checks_a_choice_once_for_itself),
        TEST(a_wrong_engine_gives_way_to_the_next_and_at_last_to_the_plain_method),
        TEST(a_choice_made_for_want_of_room_is_not_the_cards),
        TEST(an_engine_that_does_not_repeat_itself_is_found_out_though_it_has_no_note),
        TEST(a_convolution_with_a_bias_is_timed_with_it),
        TEST(a_kernel_of_ours_is_checked_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
