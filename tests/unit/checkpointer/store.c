/* Which files the checkpointer keeps. */
#include "tests/support/scratch.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/run_folder.h"
#include "base/text.h"
#include "checkpointer/store.h"

static CheckpointSettings policy;
static float weight;
static const StateTensor TENSOR = {"model.weight", DTYPE_F32, {0}, false, 0};

static Status save_step(int step)
{
    json_t *metadata =
        json_pack("{so ss}", CHECKPOINT_STEP, json_sprintf("%d", step), CHECKPOINT_EPOCH_STEPS, "10");
    Status status = store_step(&(Deposit){".", &policy, step, {&TENSOR, 1, &weight}, metadata});
    json_decref(metadata);
    return status;
}

static bool becomes_best(const char *tag, const char *mode, const char *score)
{
    json_t *metadata = json_pack("{ss ss ss*}", CHECKPOINT_BEST_TAG, tag, CHECKPOINT_BEST_MODE, mode,
                                 CHECKPOINT_SCORE, score);
    bool written = false;
    EXPECT_OK(store_best(&(Deposit){".", &policy, 1, {&TENSOR, 1, &weight}, metadata}, &written));
    json_decref(metadata);
    return written;
}

static void expect_steps(const char *expected)
{
    int64_t *steps = NULL;
    size_t count = 0;
    EXPECT_OK(run_folder_steps(".", &steps, &count));
    Text text = {0};
    for (size_t i = 0; i < count; i++)
        text_add(&text, "%s%d", i ? " " : "", (int)steps[i]);
    assert_string_equal(text.data, expected);
    text_free(&text);
    free(steps);
}

static void set_policy(int64_t keep, int64_t keep_every_epochs)
{
    policy = (CheckpointSettings){.keep = keep, .keep_every_epochs = keep_every_epochs};
}

static void the_newest_and_one_of_each_period_stay(void **state)
{
    (void)state;
    set_policy(2, 2);
    for (int step = 7; step <= 70; step += 7)
        EXPECT_OK(save_step(step));
    expect_steps("21 42 63 70");
    assert_true(file_is_same(RUN_LAST, RUN_CHECKPOINTS "/step-00000070.safetensors"));
}

static void higher_steps_are_never_deleted(void **state)
{
    (void)state;
    set_policy(1, 0);
    EXPECT_OK(save_step(50));
    EXPECT_OK(save_step(10));
    EXPECT_OK(save_step(20));
    EXPECT_OK(save_step(20));
    expect_steps("20 50");
}

static void a_full_disk_costs_no_old_file(void **state)
{
    (void)state;
    set_policy(1, 0);
    EXPECT_OK(save_step(1));
    scratch_limit_files(50);
    EXPECT_FAILURE(save_step(2), STATUS_FAILED, "step-00000002");
    scratch_limit_files(SIZE_MAX);
    assert_string_equal(scratch_names(RUN_CHECKPOINTS), "last.safetensors step-00000001.safetensors");
    EXPECT_OK(save_step(2));
    expect_steps("2");
}

static void best_falls_only_to_a_better_score(void **state)
{
    (void)state;
    set_policy(1, 0);
    assert_false(becomes_best("val/top1", "max", "nan"));
    assert_false(becomes_best("val/top1", "max", NULL));
    assert_true(becomes_best("val/top1", "max", "0.5"));
    assert_false(becomes_best("val/top1", "max", "0.5"));
    assert_false(becomes_best("val/top1", "max", "0.4"));
    assert_true(becomes_best("val/top1", "max", "0.6"));
    assert_true(becomes_best("val/loss", "min", "2"));
    assert_false(becomes_best("val/loss", "min", "3"));
    assert_true(becomes_best("val/loss", "min", "1"));
    scratch_flip(RUN_BEST, 200);
    assert_true(becomes_best("val/loss", "min", "3"));
    assert_string_equal(scratch_names(RUN_CHECKPOINTS), "best.safetensors best.safetensors.damaged");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_newest_and_one_of_each_period_stay),
        SCRATCH_TEST(higher_steps_are_never_deleted),
        SCRATCH_TEST(a_full_disk_costs_no_old_file),
        SCRATCH_TEST(best_falls_only_to_a_better_score),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
