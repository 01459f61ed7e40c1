/* Reading, overriding, writing and comparing settings. */
#include "tests/support/scratch.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/setting_value.h"

/* Two lines, so what follows it is on line 3. */
#define MINIMAL "run.task = 'classify'\ndata.train = 'train'\n"
#define SET(...) ((const char *const[]){__VA_ARGS__, NULL})

static Settings settings;
static Settings other;

static Status load(const char *text, const char *const *overrides)
{
    scratch_write("sub/my.toml", text);
    SettingsSource source = {"sub/my.toml", overrides, 0, NULL};
    while (overrides && overrides[source.override_count])
        source.override_count++;
    return settings_load(&source, &settings);
}

static void expect_round_trip(void)
{
    char *text = settings_format(&settings);
    assert_true(text_is_utf8(text, strlen(text)));
    EXPECT_OK(settings_parse(text, "stored", &other));
    assert_memory_equal(&settings, &other, sizeof settings);
    EXPECT_OK(load(text, NULL));
    assert_memory_equal(&settings, &other, sizeof settings);
    free(text);
}

static void defaults_follow_the_task_and_other_choices(void **state)
{
    (void)state;
    EXPECT_OK(load(MINIMAL, NULL));
    assert_true(settings.optimizer.lr == 0.02 && settings_loss_is(&settings, "cross_entropy"));
    assert_true(settings.data.size[1] == 224 && settings.data.cache == CACHE_AUTO &&
                settings.model.dropout < 0);
    EXPECT_OK(load(MINIMAL, SET("run.task=multilabel", "optimizer.kind=AdamW", "model.arch=resnet_small")));
    assert_true(settings.optimizer.lr == 0.001 && settings_loss_is(&settings, "two_way"));
    assert_int_equal(settings.data.size[0], 32);
}

static void every_default_is_valid_for_every_task(void **state)
{
    (void)state;
    for (TaskKind task = 0; task < TASK_COUNT; task++) {
        char *choice = string_format("run.task=%s", settings_task_name(task));
        EXPECT_OK(load(MINIMAL, SET(choice)));
        free(choice);
        expect_round_trip();
    }
    for (const SettingRow *row = SCHEMA.rows; row < SCHEMA.rows + SCHEMA.count; row++) {
        assert_ptr_equal(schema_find(SCHEMA, row->key), row);
        for (size_t i = 0; i < COUNT_OF(row->when) && row->when[i].key; i++) {
            EXPECT_OK(setting_read_text(row, row->when[i].value, &other));
            EXPECT_OK(setting_read_text(schema_find(SCHEMA, row->when[i].key), row->when[i].equals, &other));
        }
    }
}

static void the_keys_of_a_section_stay_together(void **state)
{
    (void)state;
    Schema schema = SCHEMA;
    for (size_t i = 1; i < schema.count; i++) {
        if (schema_same_section(&schema.rows[i], &schema.rows[i - 1]))
            continue;
        for (size_t earlier = 0; earlier < i; earlier++)
            assert_false(schema_same_section(&schema.rows[i], &schema.rows[earlier]));
    }
}

static void paths_start_from_the_file_or_the_current_folder(void **state)
{
    (void)state;
    EXPECT_OK(load(MINIMAL, SET("data.val=2024", "model.weights='a b.safetensors'")));
    assert_string_equal(path_brief(settings.run.dir), "sub/runs/my");
    assert_string_equal(path_brief(settings.data.train), "sub/train");
    assert_string_equal(path_brief(settings.data.val), "2024");
    assert_string_equal(path_brief(settings.model.weights), "a b.safetensors");
}

static void values_may_be_written_as_people_do(void **state)
{
    (void)state;
    EXPECT_OK(
        load(MINIMAL "run.steps = 1e3\noptimizer.lr = 1\ndata.size = 96\ndata.cache = '1.5 GiB'\n", NULL));
    assert_true(settings.run.steps == 1000 && settings.optimizer.lr == 1 && settings.data.size[1] == 96);
    assert_int_equal(settings.data.cache, 3 << 29);
    EXPECT_OK(load("\xef\xbb\xbf# an old Mac\rrun.task = 'Classify'\rdata.train = 'train'\r", NULL));
    EXPECT_OK(load(MINIMAL, SET("optimizer.lr=.5", "data.size=48,64", "log.images=False", "data.cache=8GB",
                                "model.freeze=[conv1.*, layer[1,2].*]", "run.seed = 9223372036854775807")));
    assert_true(settings.optimizer.lr == 0.5 && settings.data.size[1] == 64 && !settings.log.images);
    assert_true(settings.data.cache == 8000000000 && settings.run.seed == INT64_MAX);
    assert_int_equal(settings.model.freeze.count, 2);
    assert_string_equal(settings.model.freeze.items[1], "layer[1,2].*");
    expect_round_trip();
}

static void one_alternative_clears_the_others(void **state)
{
    (void)state;
    EXPECT_OK(load(MINIMAL "run.epochs = 3\nschedule.warmup_steps = 0\n", SET("run.steps=7")));
    assert_true(settings.run.epochs == 0 && settings.run.steps == 7 && settings.schedule.warmup_epochs == 0);
    expect_round_trip();
    EXPECT_OK(load(MINIMAL "run.epochs = 3\nrun.steps = 0\n", NULL));
    assert_int_equal(settings.run.epochs, 3);
}

static void groups_and_odd_names_survive_storage(void **state)
{
    (void)state;
    EXPECT_OK(load(MINIMAL "[[optimizer.group]]\nmatch = 'fc.*'\nlr = 0.1\n"
                           "[[optimizer.group]]\nmatch = ['*.bias', '*bn*']\nweight_decay = 0\n",
                   SET("data.val=caf\xe9 \"é\" \\ \x7f", "optimizer.eps=1e300")));
    const GroupSettings *groups = settings.optimizer.groups;
    assert_int_equal(settings.optimizer.group_count, 2);
    assert_true(groups[0].lr == 0.1 && groups[0].weight_decay < 0 && groups[1].match.count == 2);
    assert_string_equal(path_brief(settings.data.val), "caf\xe9 \"é\" \\ \x7f");
    expect_round_trip();
}

static void mistakes_are_placed_and_explained(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "my.toml: run.task is missing"},
        {"run.task = 'classify'", "data.train is missing"},
        {MINIMAL "[optimizer]\nmomentun = 1",
         ":4: unknown key \"optimizer.momentun\"; did you mean \"momentum\"?"},
        {MINIMAL "[optimiser]\nlr = 1", "did you mean \"optimizer.lr\"?"},
        {MINIMAL "run.batch_size = 1", "did you mean \"data.batch\"?"},
        {MINIMAL "model = 'resnet18'", "did you mean \"model.arch\"?"},
        {MINIMAL "model.arch = 'resnet81'", "did you mean \"resnet18\"?"},
        {MINIMAL "model.arch = resnet18", ":3: `model.arch = resnet18` is not valid TOML"},
        {MINIMAL "model.arch = “resnet18”", "plain quotes"},
        {MINIMAL "data.val = \"C:\\data\"", "with / and not"},
        {MINIMAL "data.val = \"data\\test\"", "with / and not"},
        {MINIMAL "data.val = \"a\\u0000b\"", "control character"},
        {MINIMAL "optimizer.lr = 0,01", "write numbers like"},
        {MINIMAL "optimizer.lr = nan", ":3: optimizer.lr must be a number from 0 up, not nan"},
        {MINIMAL "data.batch = 2.5", "whole number"},
        {MINIMAL "data.batch = 0", "from 1 to"},
        {MINIMAL "data.size = [1, 2, 3]", "not a list of 3"},
        {MINIMAL "data.cache = 8", "such as \"8GB\""},
        {MINIMAL "data.val_fraction = 1", "below 1"},
        {MINIMAL "run.epochs = 1\nrun.steps = 1", ":4: run.steps and run.epochs (line 3) are alternatives"},
        {MINIMAL "run.epochs = 0", ":3: the run has no length"},
        {MINIMAL "loss.kind = 'bce'", ":3: the classify task needs"},
        {MINIMAL "loss.positive_temperature = 2", ":3: the classify task has no"},
        {MINIMAL "schedule.kind = 'multistep'", "schedule.milestones = "},
        {MINIMAL "checkpoint.best = 'val/top1'", "set data.val"},
        {MINIMAL "[[model]]\narch = 'resnet18'", "single brackets"},
        {MINIMAL "[[optimizer.group]]\nlr = 1", ":3: an optimizer.group needs"},
        {MINIMAL "[[optimizer.group]]\nmatch = 'a'\nlrr = 1", ":5: in optimizer.group: unknown key"},
        {MINIMAL "\"\\u001b[2J\" = 1", "\\x1b[2J"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        EXPECT_FAILURE(load(cases[i][0], NULL), STATUS_BAD_INPUT, cases[i][1]);
    EXPECT_FAILURE(load(MINIMAL, SET("run.seed")), STATUS_BAD_INPUT, "--set run.seed: the value is missing");
    EXPECT_FAILURE(load(MINIMAL, SET("run.seed=1\nx=2")), STATUS_BAD_INPUT, "--set run.seed: run.seed must");
}

static void only_related_keys_are_offered(void **state)
{
    (void)state;
    static const char *const related[][2] = {
        {"optimizer.rl=1", "mean \"lr\"?"},
        {"optimizer.learning_rate=1", "mean \"lr\"?"},
        {"run.num_epochs=1", "mean \"epochs\"?"},
        {"data.train_dir=1", "mean \"train\"?"},
        {"loss.smoothing=1", "mean \"label_smoothing\"?"},
        {"schedule.warmup=1", "mean \"warmup_epochs\" or \"warmup_steps\"?"},
        {"train.epochs=1", "mean \"run.epochs\"?"},
        {"epoch=1", "mean \"run.epochs\"?"},
        {"model.type=1", "mean \"arch\"?"},
    };
    static const char *const unrelated[] = {
        "data.shuffle=1",    "model.num_classes=1", "optimizer.lr_decay=1", "augment.elastic=1",
        "augment.jpeg=1",    "model.path=1",        "log.name=1",           "loss.scale=1",
        "run.resume=1",      "model.swa=1",         "data.mode=1",          "checkpoint.save_best_only=1",
        "data.pin_memory=1", "model.head=1",        "run.device=gpu",       "optimizer.kind=rmsprop",
    };
    for (size_t i = 0; i < COUNT_OF(related); i++)
        EXPECT_FAILURE(load(MINIMAL, SET(related[i][0])), STATUS_BAD_INPUT, related[i][1]);
    for (size_t i = 0; i < COUNT_OF(unrelated); i++) {
        assert_int_equal(load(MINIMAL, SET(unrelated[i])), STATUS_BAD_INPUT);
        if (strstr(error_message(), "did you mean"))
            fail_msg("%s", error_message());
    }
}

static void deep_nesting_is_an_error(void **state)
{
    (void)state;
    static const char *const shapes[][3] = {{"a = ", "[", ""}, {"a = ", "{a = ", ""}, {"", "a.", "a = 1"}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        for (int depth = 200; depth <= 200000; depth *= 4) {
            Text text = {0};
            text_add(&text, "%s", shapes[i][0]);
            for (int level = 0; level < depth; level++)
                text_add(&text, "%s", shapes[i][1]);
            text_add(&text, "%s", shapes[i][2]);
            EXPECT_FAILURE(load(text.data, NULL), STATUS_BAD_INPUT, "my.toml");
            text_free(&text);
        }
    }
}

static void a_key_can_be_located(void **state)
{
    (void)state;
    scratch_write("my.toml", MINIMAL);
    SettingsSource source = {"my.toml", SET("data.val=x"), 1, NULL};
    static const char *const places[][2] = {
        {"data.train", "my.toml:2"}, {"data.val", "--set data.val"}, {"data.batch", "my.toml"}};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char *place = settings_locate(&source, places[i][0]);
        assert_string_equal(place, places[i][1]);
        free(place);
    }
}

static void changes_are_listed_and_taken(void **state)
{
    (void)state;
    EXPECT_OK(load(MINIMAL, NULL));
    other = settings;
    EXPECT_OK(settings_override(&other, SET("model.arch=resnet50", "data.threads=2"), 2));
    SettingChange *changes = NULL;
    assert_int_equal(settings_compare(&settings, &other, &changes), 2);
    assert_string_equal(changes[0].before, "\"auto\"");
    assert_true(changes[0].owner == OWNER_LOADER && changes[1].effect == EFFECT_FIXED);
    settings_take(&settings, &other, changes[0].key);
    settings_take(&settings, &other, changes[1].key);
    assert_memory_equal(&settings, &other, sizeof settings);
    free(changes);
    EXPECT_FAILURE(settings_override(&other, SET("data.accumulate=64"), 1), STATUS_BAD_INPUT, "data.batch");
}

static void the_reference_page_is_current(void **state)
{
    (void)state;
    char *page = NULL;
    EXPECT_OK(file_read("docs/settings.md", SIZE_MAX, &page, NULL));
    char *current = schema_reference();
    bool same = strcmp(page, current) == 0;
    free(page);
    free(current);
    if (!same)
        fail_msg("docs/settings.md is stale; run `make docs`");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(defaults_follow_the_task_and_other_choices),
        SCRATCH_TEST(every_default_is_valid_for_every_task),
        SCRATCH_TEST(the_keys_of_a_section_stay_together),
        SCRATCH_TEST(paths_start_from_the_file_or_the_current_folder),
        SCRATCH_TEST(values_may_be_written_as_people_do),
        SCRATCH_TEST(one_alternative_clears_the_others),
        SCRATCH_TEST(groups_and_odd_names_survive_storage),
        SCRATCH_TEST(mistakes_are_placed_and_explained),
        SCRATCH_TEST(only_related_keys_are_offered),
        SCRATCH_TEST(deep_nesting_is_an_error),
        SCRATCH_TEST(a_key_can_be_located),
        SCRATCH_TEST(changes_are_listed_and_taken),
        cmocka_unit_test(the_reference_page_is_current),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
