/* The control socket: who a message is from, and what each kind from a stage means. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "launch/runtime.h"
#include "launch/supervisor/nodes.h"

/* A flood must not keep the loop from its ticks. */
enum { MESSAGES_PER_TURN = 256, MAX_REMEMBERED_NOTICES = 4096 };

void messages_notice(Supervisor *self, const char *text)
{
    if (json_object_get(self->notices, text))
        return;
    if (json_object_size(self->notices) >= MAX_REMEMBERED_NOTICES)
        json_object_clear(self->notices);
    json_object_set_new(self->notices, text, json_true());
    console_notice("%s", text);
}

static Status take_dataset(Supervisor *self, const json_t *message)
{
    Dataset dataset = {0};
    TRY(dataset_from_json(json_object_get(message, "dataset"), &dataset));
    dataset_free(&self->brief->dataset);
    self->brief->dataset = dataset;
    snprintf(self->brief->doubt, sizeof self->brief->doubt, "%s", control_text(message, "doubt"));
    self->indexed = true;
    return resume_check_classes(self);
}

static void on_describe(Supervisor *self, Stage *stage, json_t *message)
{
    if (stage->life.state != STAGE_BRIEFED || stage->life.written_off)
        return;
    stage->life.state = STAGE_DESCRIBED;
    Status status = stage->row == ROW_LOADER && !self->indexed ? take_dataset(self, message) : STATUS_OK;
    if (status != STATUS_OK)
        states_fail(self, status);
    if (stage->row == ROW_TRAINER) {
        json_decref(self->description);
        self->description = json_incref(message);
    }
}

static void on_ready(Supervisor *self, Stage *stage, json_t *message)
{
    if (stage->life.state != STAGE_STARTED)
        return;
    stage->life.state = STAGE_READY;
    stage->life.worked = true;
    if (stage->row == ROW_TRAINER) {
        self->step = control_integer(message, "step");
        self->pace.since = self->now;
        self->pace.since_step = self->step;
        console_log("%s goes on from step %" PRId64, stage->name, self->step);
        if (supervisor_follows(self))
            folder_open_logs(self);
    }
    if (!self->begun && stages_all_ready(self)) {
        self->begun = true;
        console_release(STATUS_OK);
    }
}

static void on_notice(Supervisor *self, Stage *stage, json_t *message)
{
    (void)stage;
    messages_notice(self, control_text(message, "text"));
    nodes_tell_leader(self, json_incref(message));
}

static void on_failed(Supervisor *self, Stage *stage, json_t *message)
{
    deaths_record_failure(self, stage, message);
}

static void on_result(Supervisor *self, Stage *stage, json_t *message)
{
    json_t **result = stage->row == ROW_LOADER ? &self->job->loader_result : &self->job->trainer_result;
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
    if (self->brief->mode == MODE_TRAIN)
        report_progress(self, message);
}

static void on_saved(Supervisor *self, Stage *stage, json_t *message)
{
    (void)stage;
    requests_saved(self, message);
}

static void on_done(Supervisor *self, Stage *stage, json_t *message)
{
    stage->life.done = true;
    if (stage->row != ROW_TRAINER)
        return;
    self->step = control_integer(message, "step");
    self->complete = strcmp(control_text(message, "reason"), "finished") == 0;
    /* A halt that came too late to be heeded must not start the ranks again. */
    if (strcmp(control_text(message, "reason"), "stop_at") == 0 && self->state == RUN_HALTING)
        self->raised[EVENT_STOP] = true;
}

static void on_written(Supervisor *self, Stage *stage, json_t *message)
{
    (void)stage;
    console_log("wrote %s", control_text(message, "path"));
    if (!control_flag(message, "best"))
        self->durable_step = control_integer(message, "step");
}

static void on_leave(Supervisor *self, Stage *stage, json_t *message)
{
    (void)message;
    stages_tell(self, stage, control_message("left", "{}"));
}

static const struct {
    const char *type;
    void (*handle)(Supervisor *self, Stage *stage, json_t *message);
} HANDLERS[] = {
    {"describe", on_describe}, {"ready", on_ready},       {"notice", on_notice}, {"failed", on_failed},
    {"result", on_result},     {"progress", on_progress}, {"saved", on_saved},   {"done", on_done},
    {"written", on_written},   {"leave", on_leave},
};

static void from_stage(Supervisor *self, Stage *stage, json_t *message)
{
    for (size_t i = 0; i < COUNT_OF(HANDLERS); i++)
        if (control_is(message, HANDLERS[i].type)) {
            HANDLERS[i].handle(self, stage, message);
            return;
        }
    Sender sender = {self->job->cluster.node, stage->row};
    if (supervisor_follows(self) && stage->row >= ROW_TRAINER)
        nodes_relay(self, sender, json_incref(message));
    else
        store_serve(self, sender, message);
}

/* The generation tells a stage's present process from an earlier one whose greeting was under way. */
static void from_stranger(Supervisor *self, const ControlPeer *peer, const json_t *message)
{
    if (!control_is(message, "hello")) {
        requests_accept(self, peer, message);
        return;
    }
    for (int row = 0; row < self->stage_count; row++) {
        Life *life = &self->stages[row].life;
        if (life->state == STAGE_SPAWNED && life->generation == control_integer(message, "generation") &&
            strcmp(self->stages[row].name, control_text(message, "name")) == 0) {
            life->state = STAGE_GREETED;
            life->peer = *peer;
        }
    }
}

static Stage *find_sender(Supervisor *self, const ControlPeer *peer)
{
    for (int row = 0; row < self->stage_count; row++)
        if (control_same_peer(&self->stages[row].life.peer, peer))
            return &self->stages[row];
    return NULL;
}

Status messages_listen(Supervisor *self)
{
    char *endpoint = runtime_endpoint(self->brief->runtime_dir);
    Status status = STATUS_OK;
    if (zmq_bind(self->control, endpoint) != 0)
        status = FAIL_ERRNO(errno, "cannot listen at %s", endpoint);
    free(endpoint);
    return status;
}

void messages_receive(Supervisor *self)
{
    for (int i = 0; i < MESSAGES_PER_TURN; i++) {
        ControlPeer peer;
        json_t *message = control_receive(self->control, &peer, 0);
        if (!message)
            return;
        Stage *stage = find_sender(self, &peer);
        if (stage)
            from_stage(self, stage, message);
        else
            from_stranger(self, &peer, message);
        json_decref(message);
    }
}
