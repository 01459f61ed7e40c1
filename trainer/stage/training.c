/* A training rank's start and end, and rank 0's chores between steps: orders, logging and snapshots. */
#include "trainer/stage/training.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "ipc/stage/channel.h"
#include "ipc/stage/life.h"
#include "ipc/stage/notice.h"
#include "ipc/stage/row.h"
#include "trainer/stage/best.h"
#include "trainer/stage/exchange.h"
#include "trainer/stage/restore.h"

/* An average that ends with more than this of the first weights in it says little about the run. */
static const double STALE_AVERAGE = 0.1;

static bool is_out_of_patience(const Training *training)
{
    const Progress *progress = &training->progress;
    return progress->closed_step == progress->step &&
           schedule_loses_patience(&training->schedule, progress->step, progress->best_step);
}

static void notice_doubts(const Training *training)
{
    const Settings *settings = training->rank->settings;
    int64_t steps = training->schedule.total_steps;
    double left = pow(settings->model.ema, (double)steps);
    if (left > STALE_AVERAGE)
        stage_notice(
            "after all %" PRId64 " steps, %.0f%% of the averaged weights will still be those that the run "
            "began with; lower model.ema to about %.*f",
            steps, 100 * left, (int)fmax(2, log10((double)steps)), fmax(0.5, 1 - 10 / (double)steps));
    if (training->schedule.head_steps >= steps)
        stage_notice("optimizer.head_epochs lasts for the whole run, so only the head is trained");
}

Status training_open(Training *training, Rank *rank)
{
    *training = (Training){
        .rank = rank,
        .leads = rank->context.rank == 0,
        .schedule = schedule_of(rank->settings, rank->context.dataset),
        .lag = rank->backend->table->host_memory ? 0 : LEARNER_MAX_QUEUED_STEPS - 1,
        .orders = {.tickets = json_array()},
    };
    Progress *progress = &training->progress;
    bool on_disk = false;
    TRY(best_resolve(rank, &training->best_tag));
    TRY(restore_state(rank, progress, &on_disk));
    rank->out_of_patience = is_out_of_patience(training);
    TRY(rank_start(rank));
    TRY(restore_other_ranks(rank, progress));

    int64_t stop_at = rank->brief->stop_at;
    int64_t total = training->schedule.total_steps;
    training->queued_step = progress->step;
    training->snapshot_step = progress->step;
    training->last_step = stop_at > 0 && stop_at < total ? stop_at : total;
    if (is_out_of_patience(training))
        training->last_step = progress->step;
    training->unsaved = !on_disk;

    int64_t position = (progress->step - training_owes_samples(training)) * rank->settings->data.accumulate;
    TRY(feed_open(&training->feeds[SPLIT_TRAIN], rank, SPLIT_TRAIN, position));
    if (rank->context.dataset->val_samples > 0)
        TRY(feed_open(&training->feeds[SPLIT_VAL], rank, SPLIT_VAL, 0));
    if (training->leads) {
        TRY(saver_open(&training->saver, rank, training->best_tag));
        TRY(journal_open(&training->journal, rank, progress->closed_step + 1));
        notice_doubts(training);
    }
    training->last_retired = clock_now();
    stage_ready(progress->step);
    return STATUS_OK;
}

bool training_owes_samples(const Training *training)
{
    const Progress *progress = &training->progress;
    return training->leads && progress->closed_step < progress->step &&
           schedule_shows_samples(&training->schedule, progress->step);
}

void training_close(Training *training)
{
    saver_close(&training->saver);
    journal_close(&training->journal);
    for (int split = 0; split < SPLIT_COUNT; split++)
        feed_close(&training->feeds[split]);
    json_decref(training->orders.tickets);
    free(training->orders.settings);
}

void training_take_orders(Training *training)
{
    Orders *orders = &training->orders;
    if (!training->leads)
        return;
    for (json_t *message = stage_receive(); message; message = stage_receive()) {
        if (control_is(message, "save")) {
            json_array_append_new(orders->tickets, json_integer(control_integer(message, "ticket")));
        } else if (control_is(message, "halt")) {
            orders->halt = true;
            orders->checkpoint = orders->checkpoint || control_flag(message, "checkpoint");
            if (*control_text(message, "settings")) {
                free(orders->settings);
                orders->settings = string_copy(control_text(message, "settings"));
            }
        }
        json_decref(message);
    }
    if (stage_orphaned())
        orders->halt = orders->checkpoint = true;
}

void training_count_time(Training *training, const StepReport *report)
{
    Timings *timings = &training->timings;
    Feed *feed = &training->feeds[SPLIT_TRAIN];
    double now = clock_now();
    timings->steps++;
    timings->total += now - training->last_retired;
    timings->forward += report->forward_seconds;
    timings->backward += report->backward_seconds;
    timings->data_wait += feed->waited_seconds;
    feed->waited_seconds = 0;
    training->last_retired = now;
}

Status training_log(Training *training, bool judged)
{
    const Schedule *schedule = &training->schedule;
    Journal *journal = &training->journal;
    Progress *progress = &training->progress;
    int64_t step = progress->step;
    bool logs = schedule_logs(schedule, step) || (judged && !best_needs_validation(training->best_tag));
    bool ends_epoch = schedule_ends_epoch(schedule, step);
    bool histograms = schedule_logs_histograms(schedule, step);

    if (logs) {
        double rate = schedule_rate_factor(schedule, step) * schedule->settings->optimizer.lr;
        journal_add_training(journal, progress, rate, &training->timings);
        progress->window = (Sums){0};
        training->timings = (Timings){.snapshot = training->timings.snapshot};
    }
    if (ends_epoch) {
        journal_add_means(&journal->row, training->rank, "epoch", &progress->epoch);
        progress->epoch = (Sums){0};
    }
    if (histograms)
        TRY(journal_add_histograms(journal));
    if (judged)
        best_consider(progress, training->best_tag, &journal->row);
    /* Nothing may stay in the row, which no snapshot holds. */
    if (journal->row.bytes > 0)
        TRY(journal_publish(journal, step, schedule_epoch(schedule, step)));
    return STATUS_OK;
}

Status training_weigh_patience(Training *training)
{
    Progress *progress = &training->progress;
    if (training->rank->settings->validate.patience == 0)
        return STATUS_OK;
    TRY(exchange_follow(training->rank, &progress->best_step, sizeof progress->best_step));
    if (is_out_of_patience(training))
        training->last_step = progress->step;
    return STATUS_OK;
}

static bool checkpoint_requested(const Training *training)
{
    return json_array_size(training->orders.tickets) > 0 || saver_checkpoint_overdue(&training->saver);
}

bool training_wants_snapshot(const Training *training, int64_t step)
{
    return training->leads && (schedule_checkpoints(&training->schedule, step) ||
                               checkpoint_requested(training) || saver_affordable(&training->saver));
}

/* The duties of a snapshot taken now. A step's own arise when it is closed, and are handed over once. */
static unsigned duties_due(const Training *training)
{
    const Progress *progress = &training->progress;
    unsigned duties = checkpoint_requested(training) ? DUTY_CHECKPOINT : 0;
    if (training->just_closed && schedule_checkpoints(&training->schedule, progress->step))
        duties |= DUTY_CHECKPOINT;
    if (training->just_closed && progress->best_step == progress->step)
        duties |= DUTY_BEST;
    return duties;
}

static Status take_snapshot(Training *training, unsigned duties, const char *settings, bool *taken)
{
    Saver *saver = &training->saver;
    SaveRequest request = {duties, &training->progress, metric_ring_published(&training->journal.ring),
                           settings};
    TRY(saver_begin(saver, &request, taken));
    if (!*taken)
        return STATUS_OK;
    training->snapshot_step = training->progress.step;
    training->timings.snapshot = saver->stall;

    size_t index = 0;
    json_t *ticket = NULL;
    json_array_foreach (training->orders.tickets, index, ticket) {
        TRY(saver_finish(saver));
        stage_send(control_message("saved", "{sO sI sI}", "ticket", ticket, "step",
                                   (json_int_t)training->progress.step, "sequence",
                                   (json_int_t)saver->snapshot.sequence));
    }
    json_array_clear(training->orders.tickets);
    return STATUS_OK;
}

Status training_snapshot(Training *training)
{
    if (!training->leads)
        return STATUS_OK;
    Saver *saver = &training->saver;
    unsigned duties = duties_due(training);
    bool settled = training->queued_step == training->progress.step;
    bool moved_on = training->progress.step > training->snapshot_step;
    training->just_closed = false;
    if (settled && (duties != 0 || (moved_on && saver_affordable(saver))))
        return take_snapshot(training, duties, NULL, &(bool){false});
    return saver_poll(saver);
}

static Status take_last_snapshot(Training *training, bool halted)
{
    const Orders *orders = &training->orders;
    unsigned duties = duties_due(training);
    if (orders->checkpoint || (!halted && training->unsaved))
        duties |= DUTY_CHECKPOINT;
    if (duties == 0 && !training->unsaved)
        return STATUS_OK;

    stage_set_phase(PHASE_SAVING);
    double deadline = clock_now() + training->rank->settings->run.grace_seconds;
    for (;;) {
        uint32_t bell = stage_bell();
        bool taken = false;
        TRY(take_snapshot(training, duties, orders->settings, &taken));
        if (taken)
            return saver_finish(&training->saver);
        if (stage_gone(ROW_CHECKPOINTER))
            return FAIL(STATUS_INTERRUPTED, "the supervisor and the checkpointer have died");
        if (clock_now() > deadline)
            return FAIL(STATUS_FAILED,
                        "the checkpointer has not freed a snapshot slot within run.grace_seconds; "
                        "check the disk");
        stage_sleep(bell, WAIT_CHECKPOINTER);
    }
}

Status training_end(Training *training)
{
    const Progress *progress = &training->progress;
    int64_t stop_at = training->rank->brief->stop_at;
    const char *reason = "halted";
    bool complete = progress->closed_step >= training->schedule.total_steps;
    if (training->leads && !complete && is_out_of_patience(training))
        stage_notice("%s has been no better since step %" PRId64 ", so validate.patience ends the run",
                     training->best_tag, progress->best_step);
    if (complete || is_out_of_patience(training))
        reason = "finished";
    else if (stop_at > 0 && progress->closed_step >= stop_at)
        reason = "stop_at";

    training_take_orders(training);
    if (training->leads) {
        TRY(saver_finish(&training->saver));
        TRY(take_last_snapshot(training, strcmp(reason, "halted") == 0));
    }
    stage_send(control_message("done", "{ss sI}", "reason", reason, "step", (json_int_t)progress->step));
    return STATUS_OK;
}
