/* What the two sides of nodes.h share. */
#ifndef LAUNCH_SUPERVISOR_ROLES_H
#define LAUNCH_SUPERVISOR_ROLES_H

#include "launch/supervisor/link.h"
#include "launch/supervisor/nodes.h"

/* A follower, as the leader knows it. */
typedef struct {
    ControlPeer peer; /* empty unless it is admitted */
    double heard_at;
    int64_t idle_round;
    int64_t blamed_round;
    bool deadlocked;
} Member;

struct Nodes {
    Link link;
    int64_t round;
    int64_t went; /* the last round in which this node's ranks were briefed */
    bool engaged; /* and those ranks are still there */

    /* The leader's. */
    Member *members; /* by node */
    bool owes_checkpoint;

    /* A follower's. */
    bool admitted;
    int64_t go; /* the last round that the leader has opened */
    double heard_at;
    double beat_at;
    double connected_at;
    json_t *blame; /* why the ranks of `went` were lost here */
};

/* How long a node may be silent before it counts as lost. */
double nodes_silence(const Supervisor *self);

/* Whether a key may differ between nodes. */
bool nodes_is_local(const char *key);

/* Acts on the other side's `end`. */
void nodes_take_failure(Supervisor *self, int node, const json_t *message);

/* The node that a peer was admitted as, or 0. */
int leader_find_member(const Supervisor *self, const ControlPeer *peer);
void leader_receive(Supervisor *self, const ControlPeer *peer, const json_t *message);
void leader_tend(Supervisor *self);
void leader_assemble(Supervisor *self);
bool leader_assembled(const Supervisor *self);
void leader_go(Supervisor *self);
void leader_broadcast(Supervisor *self, json_t *message);

void follower_receive(Supervisor *self, const json_t *message);
void follower_tend(Supervisor *self);
void follower_assemble(Supervisor *self);

#endif
