/* The training loop.
 *
 * A step is queued, retired (its numbers are read back) and closed (logged, validated, compared with the
 * best). On a GPU the host queues a step before it retires the one before, so that the device never idles,
 * except after a step whose weights someone needs. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/run_folder.h"
#include "ipc/stage/life.h"
#include "ipc/stage/row.h"
#include "trainer/modes.h"
#include "trainer/stage/evaluation.h"
#include "trainer/stage/training.h"

/* What the ranks tell each other on each step's collective. */
enum { VOTE_HALT, VOTE_BAD_SAMPLES };

static void show_samples(Training *training, const Input *input)
{
    const Rank *rank = training->rank;
    rank->task->show(&rank->context, input->batch, input->payload, &training->journal.row);
}

static Status show_owed_samples(Training *training)
{
    Feed *feed = &training->feeds[SPLIT_TRAIN];
    for (int index = 0; index < training->rank->settings->data.accumulate; index++) {
        Input input;
        TRY(feed_next(feed, &input));
        if (index == 0)
            show_samples(training, &input);
        TRY(feed_done(feed));
    }
    return STATUS_OK;
}

static Status queue_step(Training *training)
{
    Rank *rank = training->rank;
    Feed *feed = &training->feeds[SPLIT_TRAIN];
    int64_t step = ++training->queued_step;
    StepOrder order = {.rate_factor = schedule_rate_factor(&training->schedule, step)};

    learner_train_head_only(rank->learner, step <= training->schedule.head_steps);
    for (int index = 0; index < rank->settings->data.accumulate; index++) {
        Input input;
        TRY(feed_next(feed, &input));
        TRY(learner_accumulate(rank->learner, index, input.batch, input.inputs));
        order.votes[VOTE_BAD_SAMPLES] += (float)input.batch->bad_samples;
        if (training->leads && index == 0 && schedule_shows_samples(&training->schedule, step))
            show_samples(training, &input);
        TRY(feed_done(feed));
    }

    training_take_orders(training);
    order.votes[VOTE_HALT] = training->orders.halt;
    return learner_update(rank->learner, &order);
}

static Status report_divergence(Training *training)
{
    Learner *learner = training->rank->learner;
    int64_t step = training->progress.step + 1;
    for (int64_t later = step; later < training->queued_step; later++)
        TRY(learner_retire(learner, &(StepReport){0}));
    const char *layer = NULL;
    if (learner_diagnose(learner, &layer) != STATUS_OK)
        layer = NULL;
    const char *doubt = training->rank->brief->doubt;
    return stage_final(FAIL(
        STATUS_FAILED,
        RUN_DIVERGED " at step %" PRId64
                     "%s%s; the checkpoints are untouched. %s%s%s optimizer.lr, lengthen the warm-up or set "
                     "optimizer.clip_norm",
        step, layer ? ", first in " : "", layer ? layer : "", doubt[0] ? "First look at the data: " : "",
        doubt, doubt[0] ? ". If the data is right, lower" : "Lower"));
}

static Status retire_step(Training *training)
{
    StepReport report = {0};
    TRY(learner_retire(training->rank->learner, &report));
    /* In fp16 an overflow only means that the loss scale was too high, for as long as it can be lowered. */
    if (report.skipped && (training->rank->precision != DTYPE_F16 || report.loss_scale <= 1))
        return report_divergence(training);

    Progress *progress = &training->progress;
    progress_advance(progress, &report, (int64_t)report.votes[VOTE_BAD_SAMPLES]);
    training->unsaved = true;
    training->just_closed = false;
    stage_set_step(progress->step);
    training_count_time(training, &report);

    /* Another rank may already have queued `lag` more steps, so that is where all can stop. */
    if (report.votes[VOTE_HALT] > 0 && progress->step + training->lag < training->last_step)
        training->last_step = progress->step + training->lag;
    return STATUS_OK;
}

static Status attend_during_validation(void *context, bool *stop)
{
    Training *training = context;
    training_take_orders(training);
    *stop = training->orders.halt;
    return training_snapshot(training);
}

/* Adds the scores to the step's row, unless a halt cuts the pass short. */
static Status validate(Training *training, bool *abandoned)
{
    Rank *rank = training->rank;
    Evaluation evaluation = {rank, &training->feeds[SPLIT_VAL], .attend = attend_during_validation,
                             .context = training};
    double start = clock_now();
    stage_set_phase(PHASE_VALIDATING);
    Status status = evaluation_run(&evaluation);
    *abandoned = evaluation.abandoned;
    if (status == STATUS_OK && !evaluation.abandoned && training->leads) {
        rank->task->score(&rank->context, &evaluation.records, &training->journal.row);
        metric_row_scalar(&training->journal.row, "val/left_out", (double)evaluation.left_out);
    }
    free(evaluation.records.data);
    stage_set_phase(PHASE_WORKING);
    training->last_retired += clock_now() - start;
    return status;
}

/* Nothing in `progress` changes until the validation is through, so a snapshot taken during it owes the whole
 * closing, and the step's metrics go out as one row or not at all. */
static Status close_step(Training *training)
{
    const Schedule *schedule = &training->schedule;
    Progress *progress = &training->progress;
    int64_t step = progress->step;
    bool judged = schedule_validates(schedule, step);

    if (judged && training->rank->context.dataset->val_samples > 0) {
        bool abandoned = false;
        TRY(validate(training, &abandoned));
        if (abandoned) {
            training->last_step = step;
            return STATUS_OK;
        }
    }
    progress->closed_step = step;
    training->unsaved = true;
    training->just_closed = true;
    if (training->leads)
        TRY(training_log(training, judged));
    return judged ? training_weigh_patience(training) : STATUS_OK;
}

/* Whether this step must be closed before the next is queued: something looks at the weights as they are
 * after it, or the next puts a picture into the row of metrics as it is queued. */
static bool must_settle(const Training *training, int64_t step)
{
    const Schedule *schedule = &training->schedule;
    return step >= training->last_step || schedule_validates(schedule, step) ||
           schedule_logs_histograms(schedule, step) || training_wants_snapshot(training, step) ||
           schedule_shows_samples(schedule, step + 1);
}

/* The host stays ahead of the device only while batches keep coming. */
static bool must_retire(const Training *training, bool fed)
{
    bool may_lag = fed && !must_settle(training, training->queued_step);
    return training->queued_step - training->progress.step > (may_lag ? training->lag : 0);
}

/* Rank 0 waits for the logger here and not within a step, so that it can still save and halt. */
static bool has_room_to_log(Training *training)
{
    return !training->leads || training->orders.halt || journal_await_room(&training->journal);
}

/* A rank on its own need not wait for a batch, which may never come, in order to halt. */
static Status await_batch(Training *training, bool *ready)
{
    if (has_room_to_log(training))
        TRY(feed_poll(&training->feeds[SPLIT_TRAIN], ready));
    if (*ready)
        return STATUS_OK;
    training_take_orders(training);
    if (training->orders.halt && training->rank->context.ranks == 1)
        training->last_step = training->queued_step;
    return STATUS_OK;
}

static Status run_steps(Training *training)
{
    Progress *progress = &training->progress;
    if (training_owes_samples(training))
        TRY(show_owed_samples(training));
    if (progress->closed_step < progress->step)
        TRY(close_step(training));

    while (progress->step < training->last_step) {
        TRY(training_snapshot(training));
        bool ready = false;
        TRY(await_batch(training, &ready));
        if (ready)
            TRY(queue_step(training));

        while (must_retire(training, ready)) {
            TRY(retire_step(training));
            TRY(close_step(training));
        }
    }
    return training_end(training);
}

Status mode_train(Rank *rank)
{
    Training training;
    Status status = training_open(&training, rank);
    if (status == STATUS_OK)
        status = run_steps(&training);
    training_close(&training);
    return status;
}
