/* The run's state table: what each state does on entry, what it waits for, and where each trigger leads. */
#include "launch/supervisor/states.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "launch/console.h"

static void check(Supervisor *self, Status status)
{
    if (status != STATUS_OK)
        lifecycle_fail(&self->run, status);
}

static void kill_ranks(Supervisor *self)
{
    for (int row = ROW_TRAINER; row < self->stages.count; row++) {
        self->stages.rows[row].wanted = false;
        stages_kill(&self->stages, &self->stages.rows[row]);
    }
}

static bool ranks_down(const Supervisor *self)
{
    return stages_all(&self->stages, ROW_TRAINER, STAGE_DOWN);
}

static bool all_down(const Supervisor *self)
{
    return stages_all(&self->stages, 0, STAGE_DOWN);
}

/* ---- Starting ---- */

/* The ranks are spawned now and briefed later, so that they load their libraries meanwhile. */
static void enter_assembling(Supervisor *self)
{
    self->run.raised[TRIGGER_LOST] = false;
    if (self->segments.rings_stale)
        check(self, segments_size_rings(&self->segments));
    deaths_judge_ranks(&self->deaths);
    nodes_assemble(&self->nodes);
    /* A rank that merely failed may have been let down by another node, which has yet to say so. */
    if (self->nodes.role != ROLE_LEADER || self->deaths.blame.weight > BLAME_FAILED)
        deaths_announce(&self->deaths);
    self->stages.rows[ROW_LOADER].wanted = !self->launch->loader_result;
    for (int row = ROW_TRAINER; row < self->stages.count; row++)
        self->stages.rows[row].wanted = true;
}

static bool assembled(const Supervisor *self)
{
    return self->run.indexed && nodes_assembled(&self->nodes);
}

static void enter_planning(Supervisor *self)
{
    deaths_announce(&self->deaths);
    store_clear_posts(&self->store);
    requests_repeat(&self->requests);
    nodes_go(&self->nodes);
}

static bool planned(const Supervisor *self)
{
    return stages_all(&self->stages, ROW_TRAINER, STAGE_DESCRIBED) || self->launch->trainer_result;
}

static Status open_run(Supervisor *self)
{
    TRY(segments_size(&self->segments, self->run.description));
    self->run.sized = true;
    if (launch_writes(self->launch)) {
        TRY(resume_review(&self->resume, self->folder.name));
        json_t *record = report_status(&self->report);
        Status status = folder_open(&self->folder, record);
        json_decref(record);
        TRY(status);
        self->stages.rows[ROW_LOGGER].wanted = true;
        self->stages.rows[ROW_CHECKPOINTER].wanted = true;
    }
    if (self->launch->brief.mode == MODE_TRAIN)
        report_summary(&self->report);
    return STATUS_OK;
}

static void enter_working(Supervisor *self)
{
    if (!self->run.sized)
        check(self, open_run(self));
}

/* ---- Replacing the ranks ---- */

/* Under CUDA IPC the loader writes into the ranks' memory, and so cannot outlive them. */
static void enter_recovering(Supervisor *self)
{
    kill_ranks(self);
    if (self->segments.rings_stale ||
        strcmp(control_text(self->run.description, "transport"), "cuda-ipc") == 0) {
        self->stages.rows[ROW_LOADER].wanted = false;
        stages_kill(&self->stages, &self->stages.rows[ROW_LOADER]);
    }
}

static bool recovered(const Supervisor *self)
{
    const Stage *loader = &self->stages.rows[ROW_LOADER];
    return ranks_down(self) && (loader->wanted || loader->life.state == STAGE_DOWN);
}

static void enter_halting(Supervisor *self)
{
    json_t *halt = control_message("halt", "{sb}", "checkpoint", self->edits.current.changes_results);
    if (self->edits.current.changes_results) {
        char *settings = settings_format(&self->edits.current.after);
        json_object_set_new(halt, "settings", control_string(settings));
        free(settings);
    }
    stages_tell(&self->stages, &self->stages.rows[ROW_TRAINER], halt);
}

static bool edit_secured(const Supervisor *self)
{
    return !self->edits.current.changes_results || !snapshots_pending(&self->segments.snapshots);
}

static void take_edit(Supervisor *self)
{
    edits_apply(&self->edits);
}

static void give_up_edit(Supervisor *self)
{
    error_set("the edit needs a checkpoint, and none could be written within run.grace_seconds");
    edits_refuse(&self->edits);
}

/* ---- Ending ---- */

static void enter_stopping(Supervisor *self)
{
    stages_tell(&self->stages, &self->stages.rows[ROW_TRAINER],
                control_message("halt", "{sb}", "checkpoint", true));
}

static void give_up_stopping(Supervisor *self)
{
    (void)self;
    console_notice("the trainer has not stopped in half of run.grace_seconds; saving its newest snapshot");
}

static void enter_clearing(Supervisor *self)
{
    kill_ranks(self);
    self->stages.rows[ROW_LOADER].wanted = false;
    stages_dismiss(&self->stages, &self->stages.rows[ROW_LOADER]);
}

static void enter_draining(Supervisor *self)
{
    if (self->segments.metrics.header && !self->stages.rows[ROW_LOGGER].wanted)
        metric_ring_declare_stuck(&self->segments.metrics);
    if (self->segments.snapshots.header && !self->run.distrusted)
        snapshots_request_newest(&self->segments.snapshots);
}

/* A writer that is no longer wanted has been given up. */
static bool owes_checkpoint(const Supervisor *self)
{
    return self->stages.rows[ROW_CHECKPOINTER].wanted && snapshots_pending(&self->segments.snapshots);
}

static bool owes_metrics(const Supervisor *self)
{
    const MetricRing *metrics = &self->segments.metrics;
    return self->stages.rows[ROW_LOGGER].wanted &&
           metric_ring_acknowledged(metrics) != metric_ring_published(metrics);
}

static bool drained(const Supervisor *self)
{
    return !owes_checkpoint(self) && !owes_metrics(self);
}

static void give_up_draining(Supervisor *self)
{
    char *loss = owes_checkpoint(self) ? string_copy("the last checkpoint")
                                       : string_format("step %" PRId64 " is saved, but its last metrics",
                                                       self->run.durable_step);
    lifecycle_fail(&self->run, FAIL(STATUS_FAILED,
                                    "%s could not be written within run.grace_seconds (%g); see %s/" RUN_LOGS,
                                    loss, self->settings->run.grace_seconds, path_brief(self->folder.name)));
    free(loss);
    self->run.raised[TRIGGER_QUIT] = true;
}

static bool mirrored(const Supervisor *self)
{
    return !self->stages.rows[ROW_CHECKPOINTER].wanted ||
           !mirroring_lags(&self->mirroring, snapshots_durable(&self->segments.snapshots));
}

static void give_up_mirroring(Supervisor *self)
{
    lifecycle_fail(&self->run, FAIL(STATUS_FAILED,
                                    "step %" PRId64 " is saved in %s, but has not reached the mirror within "
                                    "run.grace_seconds (%g); the same command sends it",
                                    self->run.durable_step, path_brief(self->folder.name),
                                    self->settings->run.grace_seconds));
}

static void enter_finishing(Supervisor *self)
{
    for (int row = 0; row < self->stages.count; row++) {
        self->stages.rows[row].wanted = false;
        stages_dismiss(&self->stages, &self->stages.rows[row]);
    }
}

static void enter_killing(Supervisor *self)
{
    for (int row = 0; row < self->stages.count; row++) {
        self->stages.rows[row].wanted = false;
        stages_kill(&self->stages, &self->stages.rows[row]);
    }
}

/* ---- The table ---- */

typedef struct {
    void (*enter)(Supervisor *self);
    bool (*done)(const Supervisor *self);
    void (*on_done)(Supervisor *self);
    double patience; /* as a fraction of run.grace_seconds; 0: endless */
    void (*on_timeout)(Supervisor *self);
    RunState next[TRIGGER_COUNT]; /* RUN_NONE: the trigger does not concern this state */
} StateRow;

#define UNLESS_ENDED \
    [TRIGGER_QUIT] = RUN_KILLING, [TRIGGER_ABORT] = RUN_CLEARING, [TRIGGER_FINISHED] = RUN_CLEARING

/* clang-format off */
static const StateRow STATES[RUN_STATE_COUNT] = {
    [RUN_ASSEMBLING] = {enter_assembling, assembled,
        .next = {UNLESS_ENDED, [TRIGGER_STOP] = RUN_CLEARING, [TRIGGER_LOST] = RUN_RECOVERING,
                 [TRIGGER_DONE] = RUN_PLANNING}},
    [RUN_PLANNING] = {enter_planning, planned,
        .next = {UNLESS_ENDED, [TRIGGER_STOP] = RUN_CLEARING, [TRIGGER_LOST] = RUN_RECOVERING,
                 [TRIGGER_DONE] = RUN_WORKING}},
    [RUN_WORKING] = {enter_working,
        .next = {UNLESS_ENDED, [TRIGGER_STOP] = RUN_STOPPING, [TRIGGER_LOST] = RUN_RECOVERING,
                 [TRIGGER_RESTART] = RUN_HALTING}},
    [RUN_RECOVERING] = {enter_recovering, recovered,
        .next = {UNLESS_ENDED, [TRIGGER_STOP] = RUN_CLEARING, [TRIGGER_DONE] = RUN_ASSEMBLING}},
    [RUN_HALTING] = {enter_halting, ranks_down,
        .next = {UNLESS_ENDED, [TRIGGER_STOP] = RUN_STOPPING, [TRIGGER_LOST] = RUN_RECOVERING,
                 [TRIGGER_DONE] = RUN_SWITCHING}},
    [RUN_SWITCHING] = {NULL, edit_secured, take_edit, 1, give_up_edit,
        .next = {UNLESS_ENDED, [TRIGGER_STOP] = RUN_CLEARING, [TRIGGER_DONE] = RUN_RECOVERING,
                 [TRIGGER_TIMEOUT] = RUN_RECOVERING}},
    [RUN_STOPPING] = {enter_stopping, ranks_down, NULL, 0.5, give_up_stopping,
        .next = {UNLESS_ENDED, [TRIGGER_LOST] = RUN_CLEARING, [TRIGGER_DONE] = RUN_CLEARING,
                 [TRIGGER_TIMEOUT] = RUN_CLEARING}},
    /* A rank that outlasts SIGKILL is stuck in the kernel, and will write to no snapshot again. */
    [RUN_CLEARING] = {enter_clearing, ranks_down, .patience = 0.25,
        .next = {[TRIGGER_QUIT] = RUN_KILLING, [TRIGGER_DONE] = RUN_DRAINING,
                 [TRIGGER_TIMEOUT] = RUN_DRAINING}},
    [RUN_DRAINING] = {enter_draining, drained, NULL, 1, give_up_draining,
        .next = {[TRIGGER_QUIT] = RUN_KILLING, [TRIGGER_DONE] = RUN_MIRRORING,
                 [TRIGGER_TIMEOUT] = RUN_KILLING}},
    [RUN_MIRRORING] = {NULL, mirrored, NULL, 1, give_up_mirroring,
        .next = {[TRIGGER_QUIT] = RUN_KILLING, [TRIGGER_DONE] = RUN_FINISHING,
                 [TRIGGER_TIMEOUT] = RUN_FINISHING}},
    [RUN_FINISHING] = {enter_finishing, all_down, .patience = 0.25,
        .next = {[TRIGGER_QUIT] = RUN_KILLING, [TRIGGER_DONE] = RUN_ENDED, [TRIGGER_TIMEOUT] = RUN_KILLING}},
    [RUN_KILLING] = {enter_killing, all_down, .patience = 0.25,
        .next = {[TRIGGER_DONE] = RUN_ENDED, [TRIGGER_TIMEOUT] = RUN_ENDED}},
};
/* clang-format on */

static void enter(Supervisor *self, RunState state)
{
    lifecycle_enter(&self->run, state);
    if (STATES[state].enter)
        STATES[state].enter(self);
}

void states_begin(Supervisor *self)
{
    enter(self, RUN_ASSEMBLING);
}

/* TRIGGER_COUNT if the state has nothing to act on. */
static Trigger due_trigger(Supervisor *self)
{
    const StateRow *row = &STATES[self->run.state];
    self->run.raised[TRIGGER_DONE] = row->done && row->done(self);
    self->run.raised[TRIGGER_TIMEOUT] =
        row->patience > 0 &&
        self->run.now - self->run.entered_at > row->patience * self->settings->run.grace_seconds;
    Trigger trigger = 0;
    while (trigger < TRIGGER_COUNT && !(self->run.raised[trigger] && row->next[trigger] != RUN_NONE))
        trigger++;
    return trigger;
}

void states_advance(Supervisor *self)
{
    for (Trigger trigger; (trigger = due_trigger(self)) != TRIGGER_COUNT;) {
        const StateRow *row = &STATES[self->run.state];
        if (trigger == TRIGGER_DONE && row->on_done)
            row->on_done(self);
        if (trigger == TRIGGER_TIMEOUT && row->on_timeout)
            row->on_timeout(self);
        enter(self, row->next[trigger]);
    }
}
