/* The run's calendar and learning rates, against values worked out by hand. */
#include "tests/support/expect.h"

#include <math.h>

#include "trainer/stage/schedule.h"

/* Ten steps an epoch. */
static Schedule schedule_from(const char *toml, Settings *settings)
{
    EXPECT_OK(settings_parse(toml, "test", settings));
    settings->data.batch = 4;
    settings->optimizer.lr = 2;
    return schedule_of(settings, &(Dataset){.train_samples = 43});
}

static void expect_rate(const Schedule *schedule, int64_t step, double expected)
{
    assert_true(fabs(schedule_rate_factor(schedule, step) * schedule->settings->optimizer.lr - expected) <
                1e-12);
}

static void cosine_follows_a_linear_warm_up(void **state)
{
    (void)state;
    Settings settings;
    Schedule schedule = schedule_from("run.epochs = 3\n"
                                      "schedule = {kind = 'cosine', warmup_epochs = 1, min_lr = 0.5}",
                                      &settings);
    assert_int_equal(schedule.total_steps, 30);
    expect_rate(&schedule, 1, 0.2);
    expect_rate(&schedule, 10, 2);
    expect_rate(&schedule, 11, 2);
    expect_rate(&schedule, 21, 1.25);
}

static void the_other_curves_change_between_epochs(void **state)
{
    (void)state;
    Settings settings;
    Schedule schedule = schedule_from(
        "schedule = {kind = 'multistep', warmup_steps = 0, milestones = [1, 3], gamma = 0.1}", &settings);
    expect_rate(&schedule, 10, 2);
    expect_rate(&schedule, 11, 0.2);
    expect_rate(&schedule, 31, 0.02);

    schedule = schedule_from("schedule = {kind = 'exponential', warmup_steps = 4, gamma = 0.5}", &settings);
    expect_rate(&schedule, 3, 1.5);
    expect_rate(&schedule, 30, 0.5);

    schedule = schedule_from("schedule = {kind = 'constant', warmup_steps = 0}", &settings);
    expect_rate(&schedule, 1, 2);
    expect_rate(&schedule, 99, 2);
}

static void the_last_step_is_logged_validated_and_saved(void **state)
{
    (void)state;
    Settings settings;
    Schedule schedule = schedule_from("run.steps = 23\nvalidate.every_epochs = 2\nlog.every_steps = 7\n"
                                      "checkpoint = {every_steps = 9, keep_every_epochs = 1}",
                                      &settings);
    for (int64_t step = 1; step <= 23; step++) {
        assert_int_equal(schedule_logs(&schedule, step), step % 7 == 0 || step == 23);
        assert_int_equal(schedule_validates(&schedule, step), step == 20 || step == 23);
        assert_int_equal(schedule_checkpoints(&schedule, step),
                         step % 9 == 0 || step % 10 == 0 || step == 23);
    }
    assert_int_equal(schedule_epoch(&schedule, 10), 1);
    assert_int_equal(schedule_epoch(&schedule, 11), 2);
}

static void patience_counts_the_validations_since_the_best(void **state)
{
    (void)state;
    Settings settings;
    Schedule schedule = schedule_from("validate = {every_epochs = 2, patience = 3}", &settings);
    for (int64_t step = 40; step <= 120; step++) {
        assert_int_equal(schedule_loses_patience(&schedule, step, 40), step == 100 || step == 120);
        assert_false(schedule_loses_patience(&schedule, step, 0));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cosine_follows_a_linear_warm_up),
        cmocka_unit_test(the_other_curves_change_between_epochs),
        cmocka_unit_test(the_last_step_is_logged_validated_and_saved),
        cmocka_unit_test(patience_counts_the_validations_since_the_best),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
