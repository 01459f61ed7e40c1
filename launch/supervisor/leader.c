/* Node 0's side of nodes.h: admits the others, opens rounds, and notices when a node is lost. */
#include "launch/supervisor/leader.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "launch/console.h"
#include "launch/supervisor/identity.h"
#include "launch/supervisor/peer.h"

/* A node that has missed several beats gives way to a new process with its number. */
static const double REPLACEABLE_SECONDS = 1.5;

Status leader_open(Leader *self, void *context)
{
    const Cluster *cluster = &self->launch->cluster;
    self->members = memory_new((size_t)cluster->nodes, sizeof *self->members);
    /* No round of a restarted leader may look like one of its predecessor's. */
    self->round = (int64_t)(clock_wall() * 1e6);
    return link_listen(&self->link, context, cluster);
}

static json_t *beat(const Leader *self, bool admitted)
{
    return control_message("beat", "{sI sb sb}", "round", (json_int_t)self->round, "admitted", admitted,
                           "indexing", !self->run->indexed);
}

static void broadcast(Leader *self, json_t *message)
{
    for (int node = 1; node < self->launch->cluster.nodes; node++)
        if (self->members[node].peer.bytes)
            control_send(self->link.socket, &self->members[node].peer, json_incref(message));
    json_decref(message);
}

void leader_assemble(Leader *self)
{
    self->engaged = false;
    self->round++;
    broadcast(self, beat(self, true));
}

bool leader_assembled(const Leader *self)
{
    for (int node = 1; node < self->launch->cluster.nodes; node++) {
        const Member *member = &self->members[node];
        if (!member->peer.bytes || member->idle_round != self->round)
            return false;
    }
    return true;
}

void leader_go(Leader *self)
{
    self->went = self->round;
    self->engaged = true;
    char *settings = settings_format(self->settings);
    broadcast(self, control_message("go", "{sI so sO sI}", "round", (json_int_t)self->round, "settings",
                                    control_string(settings), "choices", self->launch->brief.choices,
                                    "stop_at", (json_int_t)self->launch->brief.stop_at));
    free(settings);
}

static void lose(Leader *self, int node)
{
    Member *member = &self->members[node];
    *member = (Member){.heard_at = self->run->now};
    if (lifecycle_is_ending(self->run))
        return;
    peer_announce_loss(self->settings, node);
    /* The ranks that failed meanwhile did so because of this. */
    deaths_forget(self->deaths);
    self->run->raised[TRIGGER_LOST] |= self->engaged;
    self->owes_checkpoint = true;
}

/* A beat from a process that has not been admitted. */
static void consider(Leader *self, const ControlPeer *peer, const json_t *message)
{
    int64_t node = control_integer(message, "node");
    const json_t *identity = json_object_get(message, "identity");
    Member *member = node > 0 && node < self->launch->cluster.nodes ? &self->members[node] : NULL;
    Status status =
        member ? STATUS_OK : FAIL(STATUS_BAD_INPUT, "node 0 has --nodes %d", self->launch->cluster.nodes);
    if (member && identity && self->run->indexed)
        status = identity_compare(self->launch, identity);
    if (status != STATUS_OK) {
        error_set("node %" PRId64 " was refused: %s", node, error_message());
        console_notice_once(error_message());
        control_send(self->link.socket, peer,
                     control_message("refused", "{so}", "text", control_string(error_message())));
        return;
    }
    if (identity && member->peer.bytes && self->run->now - member->heard_at > REPLACEABLE_SECONDS)
        lose(self, (int)node);
    bool admitted = identity && self->run->indexed && !member->peer.bytes;
    if (admitted) {
        *member = (Member){.peer = *peer};
        snprintf(self->launch->brief.address, sizeof self->launch->brief.address, "%s",
                 control_text(identity, "leader"));
        console_line("Node %" PRId64 " has joined.", node);
    }
    if (admitted || !member->peer.bytes)
        member->heard_at = self->run->now;
    control_send(self->link.socket, peer, beat(self, admitted));
}

static void take_beat(Leader *self, int node, const json_t *message)
{
    Member *member = &self->members[node];
    member->heard_at = self->run->now;
    member->deadlocked = control_flag(message, "deadlocked");
    member->idle_round = control_flag(message, "idle") ? control_integer(message, "round") : 0;

    const json_t *blame = json_object_get(message, "blame");
    if (blame && control_integer(message, "went") == self->went && member->blamed_round != self->went) {
        member->blamed_round = self->went;
        char *text = string_format("on node %d, %s", node, control_text(blame, "text"));
        bool died = control_integer(blame, "weight") == BLAME_DIED;
        if (self->engaged || died)
            deaths_blame(self->deaths, died ? BLAME_DIED : BLAME_FAILED, text,
                         control_text(blame, "last_lines"));
        self->run->raised[TRIGGER_LOST] |= self->engaged;
        free(text);
    }
    int64_t signal = control_integer(message, "signal");
    if (signal > 0 && signal < SIGRTMIN && !self->run->stop_signal)
        lifecycle_stop_for_signal(self->run, self->launch, (int)signal, false);
    control_send(self->link.socket, &member->peer, beat(self, true));
}

/* The node that a peer was admitted as, or 0. */
static int find_member(const Leader *self, const ControlPeer *peer)
{
    int node = self->launch->cluster.nodes - 1;
    while (node > 0 && !control_same_peer(&self->members[node].peer, peer))
        node--;
    return node;
}

static void take_message(Leader *self, const ControlPeer *peer, const json_t *message)
{
    int node = find_member(self, peer);
    if (node == 0) {
        if (control_is(message, "beat"))
            consider(self, peer, message);
    } else if (control_is(message, "beat")) {
        take_beat(self, node, message);
    } else if (control_is(message, "relay")) {
        if (self->engaged && control_integer(message, "round") == self->went)
            store_serve(self->store, (Sender){node, (int)control_integer(message, "row")},
                        json_object_get(message, "message"));
    } else if (control_is(message, "notice")) {
        console_notice_once(control_text(message, "text"));
    } else if (control_is(message, "save")) {
        requests_save(self->requests);
    } else if (control_is(message, "end")) {
        control_send(self->link.socket, peer, control_message("bye", "{}"));
        self->members[node] = (Member){.heard_at = self->run->now};
        peer_take_failure(self->run, node, message);
    }
}

static void receive(Leader *self)
{
    for (int i = 0; i < PEER_MESSAGES_PER_TURN; i++) {
        ControlPeer peer;
        json_t *message = control_receive(self->link.socket, &peer, 0);
        if (!message)
            return;
        take_message(self, &peer, message);
        json_decref(message);
    }
}

static void await_member(Leader *self, int node)
{
    const Cluster *cluster = &self->launch->cluster;
    double silence = self->run->now - self->members[node].heard_at;
    double limit = self->settings->run.rejoin_seconds;
    if (silence > limit && self->run->sized) {
        lifecycle_fail(self->run,
                       FAIL(STATUS_INTERRUPTED,
                            "node %d has not come back within run.rejoin_seconds (%g); the same commands "
                            "continue the run from its checkpoint",
                            node, limit));
    } else if (silence > limit) {
        lifecycle_fail(self->run, FAIL(STATUS_FAILED, "node %d has not joined within run.rejoin_seconds (%g)",
                                       node, limit));
    } else if (silence > PEER_WAITING_NOTICE_SECONDS && !self->run->sized) {
        char *text =
            string_format("waiting for node %d to join at %s:%d", node, cluster->host, cluster->port);
        console_notice_once(text);
        free(text);
    }
}

void leader_tend(Leader *self)
{
    receive(self);
    link_admit(&self->link);
    for (int node = 1; node < self->launch->cluster.nodes && !lifecycle_is_ending(self->run); node++) {
        if (!self->members[node].peer.bytes)
            await_member(self, node);
        else if (self->run->now - self->members[node].heard_at > peer_silence(self->settings))
            lose(self, node);
    }
    /* Whatever took one node may take this one next. */
    if (self->owes_checkpoint && self->run->state == RUN_ASSEMBLING) {
        self->owes_checkpoint = false;
        deaths_forget(self->deaths);
        if (self->run->sized)
            snapshots_request_newest(&self->segments->snapshots);
    }
}

bool leader_deadlocked(const Leader *self)
{
    for (int node = 1; node < self->launch->cluster.nodes; node++)
        if (!self->members[node].deadlocked)
            return false;
    return true;
}

void leader_relay(Leader *self, Sender process, json_t *message)
{
    const ControlPeer *peer = &self->members[process.node].peer;
    if (peer->bytes)
        control_send(self->link.socket, peer, peer_relay_message(self->went, process.row, message));
    else
        json_decref(message);
}

json_t *leader_status(const Leader *self)
{
    json_t *list = json_array();
    for (int node = 0; node < self->launch->cluster.nodes; node++) {
        bool present = node == 0 || self->members[node].peer.bytes;
        json_array_append_new(list,
                              json_pack("{siss}", "node", node, "state", present ? "present" : "absent"));
    }
    return list;
}

static bool has_company(const Leader *self)
{
    for (int node = 1; node < self->launch->cluster.nodes; node++)
        if (self->members[node].peer.bytes)
            return true;
    return false;
}

void leader_close(Leader *self)
{
    broadcast(self, peer_end_message(self->run));
    double deadline = clock_now() + peer_silence(self->settings);
    for (ControlPeer peer; has_company(self) && peer_await_farewell(self->link.socket, &peer, deadline);)
        self->members[find_member(self, &peer)] = (Member){0};
    link_close(&self->link);
    free(self->members);
}
