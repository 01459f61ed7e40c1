/* The checkpointer: turns snapshots into durable files while training goes on. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/held.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "checkpointer/mirror.h"
#include "checkpointer/store.h"
#include "ipc/metrics.h"
#include "ipc/snapshot.h"
#include "ipc/stage/channel.h"
#include "ipc/stage/life.h"
#include "ipc/stage/notice.h"
#include "ipc/stage/row.h"

/* Each try may write most of a checkpoint before it fails, so tries become rarer. */
#define FIRST_RETRY_SECONDS 0.25
#define LONGEST_RETRY_SECONDS 4.0

typedef struct {
    const char *folder;
    const Settings *settings;
    Snapshots snapshots;
    MetricRing metrics; /* only to see how far the logger has come */
    Mirror *mirror;
    double retry_seconds; /* 0 while the disk is well */
    double retry_at;
} Checkpointer;

static bool has_metrics(const Checkpointer *self, const Snapshot *snapshot)
{
    return metric_ring_acknowledged(&self->metrics) >= snapshot->label->metrics_position;
}

/* A checkpoint that gets ahead of the metrics leaves a gap in them if the run resumes from it. That is worth
 * a wait, which leaves a stop time to write, but it is not worth the weights. */
static Status await_metrics(Checkpointer *self, const Snapshot *snapshot)
{
    double deadline = clock_now() + self->settings->run.grace_seconds / 2;
    for (;;) {
        uint32_t bell = stage_bell();
        /* Asked first, since the logger may acknowledge and then exit. */
        bool hopeless = stage_gone(ROW_LOGGER);
        if (has_metrics(self, snapshot) || metric_ring_is_stuck(&self->metrics))
            return STATUS_OK;
        if (hopeless)
            return FAIL(STATUS_INTERRUPTED, "the metrics up to that step were never written");
        if (clock_now() > deadline)
            metric_ring_declare_stuck(&self->metrics);
        stage_sleep(bell, WAIT_LOGGER);
    }
}

/* Takes over `file`. */
static void announce(int64_t step, char *file, bool best)
{
    char path[PATH_MAX];
    held_reveal(file, path, sizeof path);
    free(file);
    stage_log(RUN_LOG_WROTE "%s at step %" PRId64, path, step);
    stage_send(control_message("written", "{sI so sb}", "step", (json_int_t)step, "path",
                               control_string(path), "best", best));
}

/* Best goes first: a run that resumes from the step file believes that `best` holds its best score. */
static Status perform_duties(const Deposit *deposit, unsigned duties)
{
    const char *folder = deposit->folder;
    bool is_best = false;
    if (duties & DUTY_BEST)
        TRY(store_best(deposit, &is_best));
    if (is_best)
        announce(deposit->step, path_join(folder, RUN_BEST), true);
    if (duties & DUTY_CHECKPOINT) {
        TRY(store_step(deposit));
        stage_set_step(deposit->step);
        announce(deposit->step, run_folder_step_path(folder, deposit->step), false);
    }
    return STATUS_OK;
}

static Status save(Checkpointer *self, const Snapshot *snapshot)
{
    TRY(await_metrics(self, snapshot));
    json_t *metadata = json_loads(snapshot->metadata, 0, NULL);
    if (!metadata)
        return FAIL(STATUS_FAILED, "the snapshot's metadata is not JSON");
    Deposit deposit = {.folder = self->folder,
                       .policy = &self->settings->checkpoint,
                       .step = snapshot->label->step,
                       .state = {snapshot->tensors, snapshot->label->tensor_count, snapshot->state},
                       .metadata = metadata};
    stage_set_wait(WAIT_DISK);
    stage_set_phase(PHASE_SAVING);
    Status status = perform_duties(&deposit, snapshot->duties);
    stage_set_phase(PHASE_WORKING);
    stage_set_wait(WAIT_NONE);
    json_decref(metadata);
    if (status == STATUS_OK && !has_metrics(self, snapshot))
        stage_notice("checkpoints go ahead of the metrics, which will have a gap if the run ends before they "
                     "can be written");
    return status;
}

/* Saves the oldest snapshot that has duties, if there is one. One that fails keeps them. */
static Status save_next(Checkpointer *self)
{
    Snapshot snapshot;
    if (!snapshot_hold(&self->snapshots, &snapshot))
        return STATUS_OK;
    Status status = save(self, &snapshot);
    snapshot_release(&self->snapshots, &snapshot, status == STATUS_OK);
    if (status == STATUS_OK)
        mirror_offer(self->mirror, snapshots_durable(&self->snapshots));
    return status;
}

static void note_outcome(Checkpointer *self, Status status)
{
    bool was_failing = self->retry_seconds > 0;
    if (status == STATUS_OK) {
        if (was_failing)
            stage_notice("checkpoints are being written again");
        self->retry_seconds = 0;
    } else {
        if (!was_failing)
            stage_notice("%s; earlier checkpoints are safe, and training goes on while this is tried again",
                         error_message());
        self->retry_seconds = fmin(fmax(2 * self->retry_seconds, FIRST_RETRY_SECONDS), LONGEST_RETRY_SECONDS);
    }
    self->retry_at = clock_now() + self->retry_seconds;
}

static Status serve(Checkpointer *self)
{
    for (uint32_t bell = stage_bell(); !stage_should_finish(); bell = stage_bell()) {
        if (!snapshots_pending(&self->snapshots) || clock_now() < self->retry_at) {
            stage_sleep(bell, self->retry_seconds > 0 ? WAIT_DISK : WAIT_WORK);
            continue;
        }
        Status status = save_next(self);
        /* Without the logger no later snapshot can be saved either, and the trainer may wait for a slot. */
        if (status == STATUS_INTERRUPTED)
            return status;
        note_outcome(self, status);
    }
    /* With the supervisor gone, the snapshots vanish when this process ends. */
    if (stage_orphaned())
        snapshots_request_newest(&self->snapshots);
    /* Only what is pending now: a trainer that is still running could keep adding more. */
    for (int slot = 0; slot < SNAPSHOT_SLOTS; slot++)
        TRY(save_next(self));
    return STATUS_OK;
}

static Status work(const Brief *brief)
{
    Checkpointer self = {.folder = brief->folder, .settings = &brief->settings};
    TRY(stage_describe(NULL));
    TRY(snapshots_open(brief->descriptors.snapshots, board_bell(stage_board(), ROW_TRAINER),
                       &self.snapshots));
    Status status = metric_ring_open(brief->descriptors.metrics, NULL, &self.metrics);
    if (status == STATUS_OK) {
        stage_set_wait(WAIT_DISK);
        store_sweep(self.folder);
        status = mirror_start(brief, snapshots_durable(&self.snapshots), &self.mirror);
    }
    if (status == STATUS_OK) {
        stage_ready(board_read(stage_board(), stage_row()).step);
        status = serve(&self);
        /* A live supervisor has either waited for the mirror, or is about to start a successor. */
        mirror_stop(self.mirror, stage_orphaned());
    }
    metric_ring_close(&self.metrics);
    snapshots_close(&self.snapshots);
    return status;
}

int main(int argc, char **argv)
{
    return stage_main(argc, argv, work);
}
