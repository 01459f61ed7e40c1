/* Several nodes, as one more source of triggers. On a single node these functions do nothing.
 *
 * Node 0 leads, and numbers each generation of ranks as a round. Every other node follows: it runs the same
 * state table, but waits for the leader's word to brief its ranks, drops them when the round changes, and
 * ends as the leader does. Beats carry the whole of each side's state, so a lost one costs only time.
 *
 *   follower -> beat {node, round, went, idle, deadlocked, signal, identity?, blame?}
 *            <- beat {round, admitted, indexing}
 *            <- go {round, settings, choices, stop_at}    all nodes are idle in this round
 *            <- refused {text}
 *   follower -> save {}; notice {text}
 *   either   -> relay {round, row, message}               choose, post and fetch, and their answers
 *   either   -> end {status, text, complete, step}
 *            <- bye {} */
#ifndef LAUNCH_SUPERVISOR_NODES_H
#define LAUNCH_SUPERVISOR_NODES_H

#include <zmq.h>

#include "launch/supervisor/follower.h"
#include "launch/supervisor/leader.h"

enum { NODES_POLL_ITEMS = 2 };

typedef enum { ROLE_ALONE, ROLE_LEADER, ROLE_FOLLOWER } Role;

typedef struct {
    Role role; /* which of the two is open */
    Leader leader;
    Follower follower;
} Nodes;

/* `context` is ZeroMQ's. Close it in any case. */
Status nodes_open(Nodes *self, const Cluster *cluster, void *context);

/* Tells the others how the run has ended here, and waits a while for them to confirm it. */
void nodes_close(Nodes *self);

/* Fills in what to wait on, and returns how many items that took. */
int nodes_poll_items(const Nodes *self, zmq_pollitem_t *items);

/* Takes messages, sends beats and notices silence. */
void nodes_tend(Nodes *self);

/* This node has no ranks at work, and wants a new round. */
void nodes_assemble(Nodes *self);
bool nodes_assembled(const Nodes *self);
void nodes_go(Nodes *self);

/* Whether a leader is there to decide for this node. */
bool nodes_led(const Nodes *self);

/* Whether every other node's ranks wait for ranks too. Only the leader can tell. */
bool nodes_deadlocked(const Nodes *self);

/* These take ownership of the message. */
void nodes_tell_leader(Nodes *self, json_t *message);
void nodes_relay(Nodes *self, Sender process, json_t *message);

/* For the status: NULL on a single node. */
json_t *nodes_status(const Nodes *self);

#endif
