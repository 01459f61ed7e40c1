/* Checkpoints, and finding the right one in a run folder. */
#include "tests/support/scratch.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/run_folder.h"
#include "base/safetensors.h"

#define STEP_FILE(digits) RUN_CHECKPOINTS "/step-000000" digits ".safetensors"

static const StateTensor SMALL = {"model.weight", DTYPE_F32, {1, {2}}, false, 0};
static int notices;

static void count_notice(const char *text)
{
    assert_non_null(strstr(text, "is damaged"));
    notices++;
}

static void write_small(const char *path, const char *step)
{
    EXPECT_OK(folder_make(RUN_CHECKPOINTS));
    json_t *metadata = json_pack("{ss}", CHECKPOINT_STEP, step);
    EXPECT_OK(checkpoint_write(path, (StateView){&SMALL, 1, (float[]){1, 2}}, metadata, NULL));
    json_decref(metadata);
}

static void filters_are_stored_as_pytorch_has_them(void **state)
{
    (void)state;
    enum { K = 70, C = 500, R = 3, S = 5, COUNT = K * C * R * S }; /* several chunks of the writer */
    StateTensor tensor = {"model.filter", DTYPE_F32, SHAPE(K, C, R, S), true, 0};
    float *ours = memory_new(COUNT, sizeof(float));
    float *read = memory_new(COUNT, sizeof(float));
    for (int i = 0; i < COUNT; i++)
        ours[i] = (float)i;
    EXPECT_OK(checkpoint_write("file", (StateView){&tensor, 1, ours}, NULL, NULL));
    Checkpoint *checkpoint = NULL;
    EXPECT_OK(checkpoint_open("file", &checkpoint));
    EXPECT_OK(checkpoint_read(checkpoint, (StateView){&tensor, 1, read}));
    assert_memory_equal(read, ours, COUNT * sizeof(float));

    tensor.channels_last = false;
    EXPECT_OK(checkpoint_read(checkpoint, (StateView){&tensor, 1, read}));
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(read[i], (i / (C * R * S) * R * S + i % (R * S)) * C + i / (R * S) % C);

    tensor.shape.dims[0] = 1;
    EXPECT_FAILURE(checkpoint_read(checkpoint, (StateView){&tensor, 1, read}), STATUS_BAD_INPUT,
                   "as F32 [1, 500, 3, 5], and it has F32 [70, 500, 3, 5]");
    checkpoint_close(checkpoint);
    free(ours);
    free(read);
}

static void every_flipped_bit_and_every_cut_is_damage(void **state)
{
    (void)state;
    write_small("file", "5");
    char *contents = NULL;
    size_t bytes = 0;
    EXPECT_OK(file_read("file", SIZE_MAX, &contents, &bytes));
    free(contents);
    Checkpoint *checkpoint = NULL;
    for (size_t bit = 0; bit < 8 * bytes; bit++) {
        scratch_flip("file", bit);
        EXPECT_FAILURE(checkpoint_open("file", &checkpoint), STATUS_DAMAGED, "file is damaged");
        scratch_flip("file", bit);
    }
    EXPECT_OK(checkpoint_open("file", &checkpoint));
    checkpoint_close(checkpoint);
    while (bytes-- > 0) {
        assert_int_equal(truncate("file", (off_t)bytes), 0);
        EXPECT_FAILURE(checkpoint_open("file", &checkpoint), STATUS_DAMAGED, "file is damaged");
    }
}

static void write_foreign(const char *path, json_t *metadata, bool checksum)
{
    EXPECT_OK(safetensors_write(path, &(SafetensorsContents){.metadata = metadata, .checksum = checksum}));
    json_decref(metadata);
}

static void sound_files_are_never_called_damaged(void **state)
{
    (void)state;
    Checkpoint *checkpoint = NULL;
    write_foreign("weights", json_pack("{ss}", "format", "pt"), false);
    EXPECT_FAILURE(checkpoint_open("weights", &checkpoint), STATUS_BAD_INPUT, "model.weights");
    write_small(STEP_FILE("10"), "10");
    write_foreign(STEP_FILE("20"), json_pack("{ss ss}", "format", "millrace", "format_version", "99"), true);
    EXPECT_FAILURE(run_folder_resume(".", NULL, &checkpoint), STATUS_BAD_INPUT, "use a newer Millrace");
    assert_null(checkpoint);
    assert_true(file_exists(STEP_FILE("20")));
}

static int64_t chosen_step(const char *choice)
{
    Checkpoint *checkpoint = NULL;
    EXPECT_OK(run_folder_choose(".", choice, count_notice, &checkpoint));
    int64_t step = checkpoint_step(checkpoint);
    checkpoint_close(checkpoint);
    return step;
}

static int64_t resumed_step(void)
{
    Checkpoint *checkpoint = NULL;
    EXPECT_OK(run_folder_resume(".", count_notice, &checkpoint));
    int64_t step = checkpoint ? checkpoint_step(checkpoint) : -1;
    checkpoint_close(checkpoint);
    return step;
}

static void a_damaged_checkpoint_is_set_aside_by_a_resume_only(void **state)
{
    (void)state;
    assert_int_equal(resumed_step(), -1);
    write_small(STEP_FILE("10"), "10");
    write_small(STEP_FILE("20"), "20");
    EXPECT_OK(file_link(STEP_FILE("20"), RUN_LAST));
    scratch_flip(RUN_LAST, 100);
    notices = 0;
    assert_int_equal(chosen_step(NULL), 10);
    assert_true(notices > 0 && file_exists(STEP_FILE("20")));
    assert_int_equal(resumed_step(), 10);
    assert_string_equal(scratch_names(RUN_CHECKPOINTS),
                        "last.safetensors last.safetensors.damaged "
                        "step-00000010.safetensors step-00000020.safetensors.damaged");
    assert_true(file_is_same(RUN_LAST, STEP_FILE("10")));
}

static void nothing_but_damage_is_an_error_every_time(void **state)
{
    (void)state;
    scratch_write(STEP_FILE("10"), "");
    Checkpoint *checkpoint = NULL;
    for (int launch = 0; launch < 2; launch++)
        EXPECT_FAILURE(run_folder_resume(".", NULL, &checkpoint), STATUS_FAILED, "--fresh");
    write_small(RUN_BEST, "5");
    assert_int_equal(resumed_step(), 5);
}

static void the_newest_wins_whatever_its_name(void **state)
{
    (void)state;
    Checkpoint *checkpoint = NULL;
    EXPECT_FAILURE(run_folder_choose(".", NULL, NULL, &checkpoint), STATUS_BAD_INPUT, "no checkpoint yet");
    write_small(RUN_LAST, "5");
    write_small(STEP_FILE("10"), "10");
    EXPECT_FAILURE(run_folder_choose(".", "best", NULL, &checkpoint), STATUS_BAD_INPUT, "no best");
    assert_int_equal(chosen_step("last"), 10);
    write_small(RUN_LAST, "30");
    write_small(RUN_BEST, "7");
    assert_int_equal(resumed_step(), 30);
    assert_int_equal(chosen_step(NULL), 7);
    assert_int_equal(chosen_step(STEP_FILE("10")), 10);
    write_small(RUN_CHECKPOINTS "/step-99999999.safetensors", "99999999");
    write_small(RUN_CHECKPOINTS "/step-100000000.safetensors", "100000000");
    assert_int_equal(resumed_step(), 100000000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(filters_are_stored_as_pytorch_has_them),
        SCRATCH_TEST(every_flipped_bit_and_every_cut_is_damage),
        SCRATCH_TEST(sound_files_are_never_called_damaged),
        SCRATCH_TEST(a_damaged_checkpoint_is_set_aside_by_a_resume_only),
        SCRATCH_TEST(nothing_but_damage_is_an_error_every_time),
        SCRATCH_TEST(the_newest_wins_whatever_its_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
