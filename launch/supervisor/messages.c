/* The control socket: who a message is from, and what each kind from a stage means. */
#include "launch/supervisor/messages.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/run_folder.h"
#include "launch/console.h"

/* A flood must not keep the loop from its ticks. */
enum { MESSAGES_PER_TURN = 256 };

static Status take_dataset(Supervisor *self, const json_t *message)
{
    Dataset dataset = {0};
    TRY(dataset_from_json(json_object_get(message, "dataset"), &dataset));
    dataset_free(&self->launch->brief.dataset);
    self->launch->brief.dataset = dataset;
    snprintf(self->launch->brief.doubt, sizeof self->launch->brief.doubt, "%s",
             control_text(message, "doubt"));
    self->run.indexed = true;
    return resume_check_classes(&self->resume);
}

static void on_describe(Supervisor *self, Stage *stage, json_t *message)
{
    if (stage->life.state != STAGE_BRIEFED || stage->life.written_off)
        return;
    stage->life.state = STAGE_DESCRIBED;
    Status status = stage->row == ROW_LOADER && !self->run.indexed ? take_dataset(self, message) : STATUS_OK;
    if (status != STATUS_OK)
        lifecycle_fail(&self->run, status);
    if (stage->row == ROW_TRAINER) {
        json_decref(self->run.description);
        self->run.description = json_incref(message);
    }
}

static void on_ready(Supervisor *self, Stage *stage, json_t *message)
{
    if (stage->life.state != STAGE_STARTED)
        return;
    stage->life.state = STAGE_READY;
    stage->life.worked = true;
    if (stage->row == ROW_TRAINER) {
        self->run.step = control_integer(message, "step");
        report_restart_pace(&self->report);
        console_log("%s" RUN_LOG_GOES_ON "%" PRId64, stage->name, self->run.step);
        if (launch_follows(self->launch))
            folder_open_logs(&self->folder);
    }
    if (!self->run.begun && stages_all_ready(&self->stages)) {
        self->run.begun = true;
        console_release(STATUS_OK);
    }
}

static void on_notice(Supervisor *self, Stage *stage, json_t *message)
{
    (void)stage;
    console_notice_once(control_text(message, "text"));
    nodes_tell_leader(&self->nodes, json_incref(message));
}

static void on_failed(Supervisor *self, Stage *stage, json_t *message)
{
    bool bad_input = control_integer(message, "status") == STATUS_BAD_INPUT;
    if (!bad_input && !control_flag(message, "final")) {
        char *cause = string_format("failed (%s)", control_text(message, "text"));
        deaths_record(&self->deaths, stage, BLAME_FAILED, cause);
        free(cause);
        return;
    }
    stages_kill(&self->stages, stage);
    stage->life.written_off = true;
    launch_adopt_error(self->launch, control_text(message, "text"), bad_input);
    if (edits_on_trial(&self->edits, stage)) {
        edits_refuse(&self->edits);
        self->run.raised[TRIGGER_LOST] |= stage->row >= ROW_TRAINER;
        return;
    }
    stage->wanted = false;
    self->run.distrusted |= stage->row >= ROW_TRAINER;
    lifecycle_fail(&self->run, bad_input ? STATUS_BAD_INPUT : STATUS_FAILED);
}

static void on_result(Supervisor *self, Stage *stage, json_t *message)
{
    json_t **result = stage->row == ROW_LOADER ? &self->launch->loader_result : &self->launch->trainer_result;
    if (stage->row <= ROW_TRAINER) {
        json_decref(*result);
        *result = json_incref(message);
        json_object_del(message, "type");
    }
    stage->life.done = true;
    stage->wanted = false;
}

static void on_progress(Supervisor *self, Stage *stage, json_t *message)
{
    (void)stage;
    if (self->launch->brief.mode == MODE_TRAIN)
        report_progress(&self->report, message);
}

static void on_saved(Supervisor *self, Stage *stage, json_t *message)
{
    (void)stage;
    requests_saved(&self->requests, message);
}

static void on_done(Supervisor *self, Stage *stage, json_t *message)
{
    stage->life.done = true;
    if (stage->row != ROW_TRAINER)
        return;
    self->run.step = control_integer(message, "step");
    self->run.complete = strcmp(control_text(message, "reason"), "finished") == 0;
    /* A halt that came too late to be heeded must not start the ranks again. */
    if (strcmp(control_text(message, "reason"), "stop_at") == 0 && self->run.state == RUN_HALTING)
        self->run.raised[TRIGGER_STOP] = true;
}

static void on_written(Supervisor *self, Stage *stage, json_t *message)
{
    (void)stage;
    console_log("wrote %s", control_text(message, "path"));
    if (!control_flag(message, "best"))
        self->run.durable_step = control_integer(message, "step");
}

static void on_mirror(Supervisor *self, Stage *stage, json_t *message)
{
    (void)stage;
    mirroring_hear(&self->mirroring, message);
}

static void on_leave(Supervisor *self, Stage *stage, json_t *message)
{
    (void)message;
    stages_tell(&self->stages, stage, control_message("left", "{}"));
}

static const struct {
    const char *type;
    void (*handle)(Supervisor *self, Stage *stage, json_t *message);
} HANDLERS[] = {
    {"describe", on_describe}, {"ready", on_ready},       {"notice", on_notice},  {"failed", on_failed},
    {"result", on_result},     {"progress", on_progress}, {"saved", on_saved},    {"done", on_done},
    {"written", on_written},   {"mirrored", on_mirror},   {"evicted", on_mirror}, {"leave", on_leave},
};

static void from_stage(Supervisor *self, Stage *stage, json_t *message)
{
    for (size_t i = 0; i < COUNT_OF(HANDLERS); i++)
        if (control_is(message, HANDLERS[i].type)) {
            HANDLERS[i].handle(self, stage, message);
            return;
        }
    Sender sender = {self->launch->cluster.node, stage->row};
    if (launch_follows(self->launch) && stage->row >= ROW_TRAINER)
        nodes_relay(&self->nodes, sender, json_incref(message));
    else
        store_serve(&self->store, sender, message);
}

/* A command, or a process that has yet to greet. requests.c lists the commands but for one:
 *
 *   status {}   <- status {...} */
static void from_stranger(Supervisor *self, const ControlPeer *peer, const json_t *message)
{
    if (control_is(message, "hello")) {
        stages_greet(&self->stages, peer, message);
    } else if (control_is(message, "status")) {
        json_t *status = report_status(&self->report);
        json_object_set_new(status, "type", json_string("status"));
        listener_send(&self->listener, peer, status);
    } else {
        requests_accept(&self->requests, peer, message);
    }
}

void messages_receive(Supervisor *self)
{
    for (int i = 0; i < MESSAGES_PER_TURN; i++) {
        ControlPeer peer;
        json_t *message = control_receive(self->listener.socket, &peer, 0);
        if (!message)
            return;
        Stage *stage = stages_find(&self->stages, &peer);
        if (stage)
            from_stage(self, stage, message);
        else
            from_stranger(self, &peer, message);
        json_decref(message);
    }
}
