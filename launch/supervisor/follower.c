/* The side of nodes.h for every node but the first: beats, and does as the leader says. */
#include "launch/supervisor/follower.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "launch/console.h"
#include "launch/supervisor/identity.h"
#include "launch/supervisor/peer.h"

static const double BEAT_SECONDS = 0.25;

Status follower_open(Follower *self, void *context)
{
    self->context = context;
    return link_connect(&self->link, context, &self->launch->cluster);
}

void follower_tell_leader(Follower *self, json_t *message)
{
    if (self->admitted)
        control_send(self->link.socket, NULL, message);
    else
        json_decref(message);
}

void follower_relay(Follower *self, int row, json_t *message)
{
    follower_tell_leader(self, peer_relay_message(self->went, row, message));
}

static void send_beat(Follower *self)
{
    self->beat_at = self->run->now;
    if (!self->link.socket)
        return;
    json_t *beat =
        control_message("beat", "{si sI sI sb sb si}", "node", self->launch->cluster.node, "round",
                        (json_int_t)self->round, "went", (json_int_t)self->went, "idle", !self->engaged,
                        "deadlocked", watch_deadlocked(self->watch), "signal", self->run->stop_signal);
    if (self->run->indexed && !self->admitted)
        json_object_set_new(beat, "identity", identity_describe(self->launch, self->link.leader_address));
    if (!self->engaged && self->loss)
        json_object_set(beat, "blame", self->loss);
    control_send(self->link.socket, NULL, beat);
}

void follower_assemble(Follower *self)
{
    const Blame *blame = &self->deaths->blame;
    if (self->engaged) {
        json_decref(self->loss);
        self->loss = blame->weight == BLAME_NONE ? NULL
                                                 : json_pack("{si so so}", "weight", blame->weight, "text",
                                                             control_string(blame->text), "last_lines",
                                                             control_string(blame->last_lines));
    }
    self->engaged = false;
    send_beat(self);
}

bool follower_assembled(const Follower *self)
{
    return self->admitted && self->go == self->round && self->went != self->round;
}

void follower_go(Follower *self)
{
    self->went = self->round;
    self->engaged = true;
}

static void leave_round(Follower *self)
{
    self->run->raised[TRIGGER_LOST] |= self->engaged;
}

static void take_beat(Follower *self, const json_t *message)
{
    bool admitted = control_flag(message, "admitted");
    int64_t round = control_integer(message, "round");
    if (admitted || control_flag(message, "indexing"))
        self->heard_at = self->run->now;
    if (admitted == self->admitted && round == self->round)
        return;
    self->admitted = admitted;
    self->round = round;
    leave_round(self);
    send_beat(self);
}

/* Takes the edits that the leader has put in force. */
static Status take_settings(Follower *self, const char *text)
{
    Settings leaders;
    TRY(settings_parse(text, "node 0's settings", &leaders));
    SettingChange *changes;
    size_t count = settings_compare(self->settings, &leaders, &changes);
    for (size_t i = 0; i < count; i++) {
        if (identity_is_local(changes[i].key))
            continue;
        settings_take(self->settings, &leaders, changes[i].key);
        if (changes[i].owner == OWNER_LOADER) {
            self->segments->cache_stale = self->segments->rings_stale = true;
            self->run->raised[TRIGGER_LOST] = true;
        }
    }
    free(changes);
    return STATUS_OK;
}

static void take_go(Follower *self, const json_t *message)
{
    Brief *brief = &self->launch->brief;
    self->go = control_integer(message, "round");
    brief->stop_at = control_integer(message, "stop_at");
    snprintf(brief->address, sizeof brief->address, "%s", self->link.own_address);
    json_object_clear(brief->choices);
    json_object_update(brief->choices, json_object_get(message, "choices"));
    Status status = take_settings(self, control_text(message, "settings"));
    if (status != STATUS_OK)
        lifecycle_fail(self->run, status);
}

static void take_relay(Follower *self, const json_t *relay)
{
    int64_t row = control_integer(relay, "row");
    json_t *message = json_object_get(relay, "message");
    if (self->engaged && control_integer(relay, "round") == self->went && row >= ROW_TRAINER &&
        row < self->stages->count && message)
        stages_tell(self->stages, &self->stages->rows[row], json_incref(message));
}

static void take_end(Follower *self, const json_t *message)
{
    follower_tell_leader(self, control_message("bye", "{}"));
    self->admitted = false;
    self->run->complete = control_flag(message, "complete");
    self->run->step = self->run->durable_step = control_integer(message, "step");
    self->run->raised[TRIGGER_FINISHED] = true;
    if (control_integer(message, "status") != STATUS_OK)
        peer_take_failure(self->run, 0, message);
}

static void take_message(Follower *self, const json_t *message)
{
    if (control_is(message, "beat"))
        take_beat(self, message);
    else if (control_is(message, "go"))
        take_go(self, message);
    else if (control_is(message, "relay"))
        take_relay(self, message);
    else if (control_is(message, "end"))
        take_end(self, message);
    else if (control_is(message, "refused"))
        lifecycle_fail(self->run, FAIL(STATUS_BAD_INPUT, "%s", control_text(message, "text")));
}

static void receive(Follower *self)
{
    for (int i = 0; i < PEER_MESSAGES_PER_TURN && self->link.socket; i++) {
        json_t *message = control_receive(self->link.socket, NULL, 0);
        if (!message)
            return;
        take_message(self, message);
        json_decref(message);
    }
}

static void await_leader(Follower *self, double silence)
{
    const Cluster *cluster = &self->launch->cluster;
    double limit = self->settings->run.rejoin_seconds;
    char *leader = string_format("node 0 at %s:%d, which must have the same key file and no other node %d",
                                 cluster->host, cluster->port, cluster->node);
    if (self->run->stop_signal) {
        self->run->raised[TRIGGER_ABORT] = true;
    } else if (silence > limit) {
        lifecycle_fail(self->run, FAIL(self->run->sized ? STATUS_INTERRUPTED : STATUS_FAILED,
                                       "gave up after run.rejoin_seconds (%g) on %s", limit, leader));
    } else if (silence > PEER_WAITING_NOTICE_SECONDS && !self->run->sized) {
        char *text = string_format("waiting for %s", leader);
        console_notice_once(text);
        free(text);
    }
    free(leader);
}

void follower_tend(Follower *self)
{
    receive(self);
    if (lifecycle_is_ending(self->run))
        return;
    if (!self->run->indexed)
        self->heard_at = self->run->now;
    double silence = self->run->now - self->heard_at;
    if (silence > peer_silence(self->settings) &&
        self->run->now - self->connected_at > peer_silence(self->settings)) {
        if (self->admitted)
            peer_announce_loss(self->settings, 0);
        self->admitted = false;
        leave_round(self);
        /* TCP would take minutes to give up on the old connection. */
        self->connected_at = self->run->now;
        if (link_connect(&self->link, self->context, &self->launch->cluster) != STATUS_OK)
            console_notice_once(error_message());
    }
    if (!self->admitted)
        await_leader(self, silence);
    if (self->run->now - self->beat_at >= BEAT_SECONDS)
        send_beat(self);
}

void follower_close(Follower *self)
{
    follower_tell_leader(self, peer_end_message(self->run));
    if (self->admitted)
        peer_await_farewell(self->link.socket, NULL, clock_now() + peer_silence(self->settings));
    link_close(&self->link);
    json_decref(self->loss);
}
