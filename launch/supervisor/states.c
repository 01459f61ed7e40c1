/* The run's state table: what each state does on entry, what it waits for, and where each event leads. */
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "launch/supervisor/nodes.h"

/* Two SIGINTs closer than this are one, sent to both the launcher and its process group. */
static const double DOUBLE_SIGNAL_SECONDS = 0.05;

void states_fail(Supervisor *self, Status status)
{
    if (!supervisor_has_failed(self)) {
        self->status = status;
        free(self->failure);
        self->failure = string_copy(error_message());
    } else if (strcmp(self->failure, error_message()) != 0) {
        console_log("%s", error_message());
    }
    self->raised[EVENT_ABORT] = true;
}

void states_stop_for_signal(Supervisor *self, int number)
{
    if (number == SIGINT && self->now - self->interrupted_at > DOUBLE_SIGNAL_SECONDS) {
        states_fail(self, FAIL(STATUS_FAILED, "ended at once, without waiting for a checkpoint"));
        self->raised[EVENT_QUIT] = true;
    }
    if (number == SIGINT && self->interrupted_at > self->now)
        self->interrupted_at = self->now;
    if (!self->stop_signal && self->brief->mode == MODE_TRAIN && self->sized)
        console_notice("SIG%s: stopping with a checkpoint%s", sigabbrev_np(number),
                       number == SIGINT ? "; Ctrl-C again ends at once" : "");
    if (!self->stop_signal)
        self->stop_signal = number;
    if (!nodes_led(self))
        self->raised[supervisor_writes(self) ? EVENT_STOP : EVENT_ABORT] = true;
}

static void check(Supervisor *self, Status status)
{
    if (status != STATUS_OK)
        states_fail(self, status);
}

static void kill_ranks(Supervisor *self)
{
    for (int row = ROW_TRAINER; row < self->stage_count; row++) {
        self->stages[row].wanted = false;
        stages_kill(self, &self->stages[row]);
    }
}

static bool ranks_down(const Supervisor *self)
{
    return stages_all(self, ROW_TRAINER, STAGE_DOWN);
}

static bool all_down(const Supervisor *self)
{
    return stages_all(self, 0, STAGE_DOWN);
}

/* ---- Starting ---- */

/* The ranks are spawned now and briefed later, so that they load their libraries meanwhile. */
static void enter_assembling(Supervisor *self)
{
    self->raised[EVENT_LOST] = false;
    if (self->segments.rings_stale)
        check(self, segments_size_rings(self));
    deaths_judge_ranks(self);
    nodes_assemble(self);
    /* A rank that merely failed may have been let down by another node, which has yet to say so. */
    if (!self->nodes || supervisor_follows(self) || self->blame.weight > BLAME_FAILED)
        deaths_announce(self);
    self->stages[ROW_LOADER].wanted = !self->job->loader_result;
    for (int row = ROW_TRAINER; row < self->stage_count; row++)
        self->stages[row].wanted = true;
}

static bool assembled(const Supervisor *self)
{
    return self->indexed && nodes_assembled(self);
}

static void enter_planning(Supervisor *self)
{
    deaths_announce(self);
    store_clear_posts(self);
    requests_repeat(self);
    nodes_go(self);
}

static bool planned(const Supervisor *self)
{
    return stages_all(self, ROW_TRAINER, STAGE_DESCRIBED) || self->job->trainer_result;
}

static Status open_run(Supervisor *self)
{
    TRY(segments_size(self));
    if (supervisor_writes(self)) {
        TRY(resume_review(self));
        TRY(folder_open(self));
        self->stages[ROW_LOGGER].wanted = true;
        self->stages[ROW_CHECKPOINTER].wanted = true;
    }
    if (self->brief->mode == MODE_TRAIN)
        report_summary(self);
    return STATUS_OK;
}

static void enter_working(Supervisor *self)
{
    if (!self->sized)
        check(self, open_run(self));
}

/* ---- Replacing the ranks ---- */

/* Under CUDA IPC the loader writes into the ranks' memory, and so cannot outlive them. */
static void enter_recovering(Supervisor *self)
{
    kill_ranks(self);
    if (self->segments.rings_stale || strcmp(control_text(self->description, "transport"), "cuda-ipc") == 0) {
        self->stages[ROW_LOADER].wanted = false;
        stages_kill(self, &self->stages[ROW_LOADER]);
    }
}

static bool recovered(const Supervisor *self)
{
    const Stage *loader = &self->stages[ROW_LOADER];
    return ranks_down(self) && (loader->wanted || loader->life.state == STAGE_DOWN);
}

static void enter_halting(Supervisor *self)
{
    json_t *halt = control_message("halt", "{sb}", "checkpoint", self->edit.changes_results);
    if (self->edit.changes_results) {
        char *settings = settings_format(&self->edit.after);
        json_object_set_new(halt, "settings", control_string(settings));
        free(settings);
    }
    stages_tell(self, &self->stages[ROW_TRAINER], halt);
}

static bool edit_secured(const Supervisor *self)
{
    return !self->edit.changes_results || !snapshots_pending(&self->segments.snapshots);
}

static void give_up_edit(Supervisor *self)
{
    error_set("the edit needs a checkpoint, and none could be written within run.grace_seconds");
    edits_refuse(self);
}

/* ---- Ending ---- */

static void enter_stopping(Supervisor *self)
{
    stages_tell(self, &self->stages[ROW_TRAINER], control_message("halt", "{sb}", "checkpoint", true));
}

static void give_up_stopping(Supervisor *self)
{
    (void)self;
    console_notice("the trainer has not stopped in half of run.grace_seconds; saving its newest snapshot");
}

static void enter_clearing(Supervisor *self)
{
    kill_ranks(self);
    self->stages[ROW_LOADER].wanted = false;
    stages_dismiss(self, &self->stages[ROW_LOADER]);
}

static void enter_draining(Supervisor *self)
{
    if (self->segments.metrics.header && !self->stages[ROW_LOGGER].wanted)
        metric_ring_declare_stuck(&self->segments.metrics);
    if (self->segments.snapshots.header && !self->distrusted)
        snapshots_request_newest(&self->segments.snapshots);
}

/* A writer that is no longer wanted has been given up. */
static bool owes_checkpoint(const Supervisor *self)
{
    return self->stages[ROW_CHECKPOINTER].wanted && snapshots_pending(&self->segments.snapshots);
}

static bool owes_metrics(const Supervisor *self)
{
    const MetricRing *metrics = &self->segments.metrics;
    return self->stages[ROW_LOGGER].wanted &&
           metric_ring_acknowledged(metrics) != metric_ring_published(metrics);
}

static bool drained(const Supervisor *self)
{
    return !owes_checkpoint(self) && !owes_metrics(self);
}

static void give_up_draining(Supervisor *self)
{
    char *loss = owes_checkpoint(self)
                     ? string_copy("the last checkpoint")
                     : string_format("step %" PRId64 " is saved, but its last metrics", self->durable_step);
    states_fail(self,
                FAIL(STATUS_FAILED, "%s could not be written within run.grace_seconds (%g); see %s/" RUN_LOGS,
                     loss, self->settings->run.grace_seconds, path_brief(self->folder.name)));
    free(loss);
    self->raised[EVENT_QUIT] = true;
}

static void enter_finishing(Supervisor *self)
{
    for (int row = 0; row < self->stage_count; row++) {
        self->stages[row].wanted = false;
        stages_dismiss(self, &self->stages[row]);
    }
}

static void enter_killing(Supervisor *self)
{
    for (int row = 0; row < self->stage_count; row++) {
        self->stages[row].wanted = false;
        stages_kill(self, &self->stages[row]);
    }
}

/* ---- The table ---- */

typedef struct {
    const char *name;
    void (*enter)(Supervisor *self);
    bool (*done)(const Supervisor *self);
    void (*on_done)(Supervisor *self);
    double patience; /* as a fraction of run.grace_seconds; 0: endless */
    void (*on_timeout)(Supervisor *self);
    RunState next[EVENT_COUNT]; /* RUN_NONE: the event does not concern this state */
} StateRow;

#define UNLESS_ENDED [EVENT_QUIT] = RUN_KILLING, [EVENT_ABORT] = RUN_CLEARING, [EVENT_FINISHED] = RUN_CLEARING

/* clang-format off */
static const StateRow STATES[RUN_STATE_COUNT] = {
    [RUN_ASSEMBLING] = {"assembling", enter_assembling, assembled,
        .next = {UNLESS_ENDED, [EVENT_STOP] = RUN_CLEARING, [EVENT_LOST] = RUN_RECOVERING,
                 [EVENT_DONE] = RUN_PLANNING}},
    [RUN_PLANNING] = {"planning", enter_planning, planned,
        .next = {UNLESS_ENDED, [EVENT_STOP] = RUN_CLEARING, [EVENT_LOST] = RUN_RECOVERING,
                 [EVENT_DONE] = RUN_WORKING}},
    [RUN_WORKING] = {"working", enter_working,
        .next = {UNLESS_ENDED, [EVENT_STOP] = RUN_STOPPING, [EVENT_LOST] = RUN_RECOVERING,
                 [EVENT_RESTART] = RUN_HALTING}},
    [RUN_RECOVERING] = {"recovering", enter_recovering, recovered,
        .next = {UNLESS_ENDED, [EVENT_STOP] = RUN_CLEARING, [EVENT_DONE] = RUN_ASSEMBLING}},
    [RUN_HALTING] = {"halting", enter_halting, ranks_down,
        .next = {UNLESS_ENDED, [EVENT_STOP] = RUN_STOPPING, [EVENT_LOST] = RUN_RECOVERING,
                 [EVENT_DONE] = RUN_SWITCHING}},
    [RUN_SWITCHING] = {"switching", NULL, edit_secured, edits_apply, 1, give_up_edit,
        .next = {UNLESS_ENDED, [EVENT_STOP] = RUN_CLEARING, [EVENT_DONE] = RUN_RECOVERING,
                 [EVENT_TIMEOUT] = RUN_RECOVERING}},
    [RUN_STOPPING] = {"stopping", enter_stopping, ranks_down, NULL, 0.5, give_up_stopping,
        .next = {UNLESS_ENDED, [EVENT_LOST] = RUN_CLEARING, [EVENT_DONE] = RUN_CLEARING,
                 [EVENT_TIMEOUT] = RUN_CLEARING}},
    /* A rank that outlasts SIGKILL is stuck in the kernel, and will write to no snapshot again. */
    [RUN_CLEARING] = {"clearing", enter_clearing, ranks_down, .patience = 0.25,
        .next = {[EVENT_QUIT] = RUN_KILLING, [EVENT_DONE] = RUN_DRAINING, [EVENT_TIMEOUT] = RUN_DRAINING}},
    [RUN_DRAINING] = {"draining", enter_draining, drained, NULL, 1, give_up_draining,
        .next = {[EVENT_QUIT] = RUN_KILLING, [EVENT_DONE] = RUN_FINISHING, [EVENT_TIMEOUT] = RUN_KILLING}},
    [RUN_FINISHING] = {"finishing", enter_finishing, all_down, .patience = 0.25,
        .next = {[EVENT_QUIT] = RUN_KILLING, [EVENT_DONE] = RUN_ENDED, [EVENT_TIMEOUT] = RUN_KILLING}},
    [RUN_KILLING] = {"killing", enter_killing, all_down, .patience = 0.25,
        .next = {[EVENT_DONE] = RUN_ENDED, [EVENT_TIMEOUT] = RUN_ENDED}},
    [RUN_ENDED] = {.name = "ended"},
};
/* clang-format on */

const char *states_name(RunState state)
{
    return STATES[state].name;
}

static void enter(Supervisor *self, RunState state)
{
    self->state = state;
    self->entered_at = self->now;
    console_log("state: %s", STATES[state].name);
    if (STATES[state].enter)
        STATES[state].enter(self);
}

void states_begin(Supervisor *self)
{
    enter(self, RUN_ASSEMBLING);
}

/* EVENT_COUNT if the state has nothing to act on. */
static Event due_event(Supervisor *self)
{
    const StateRow *row = &STATES[self->state];
    self->raised[EVENT_DONE] = row->done && row->done(self);
    self->raised[EVENT_TIMEOUT] =
        row->patience > 0 && self->now - self->entered_at > row->patience * self->settings->run.grace_seconds;
    Event event = 0;
    while (event < EVENT_COUNT && !(self->raised[event] && row->next[event] != RUN_NONE))
        event++;
    return event;
}

void states_advance(Supervisor *self)
{
    for (Event event; (event = due_event(self)) != EVENT_COUNT;) {
        const StateRow *row = &STATES[self->state];
        if (event == EVENT_DONE && row->on_done)
            row->on_done(self);
        if (event == EVENT_TIMEOUT && row->on_timeout)
            row->on_timeout(self);
        enter(self, row->next[event]);
    }
}
