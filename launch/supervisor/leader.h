/* Node 0's side of nodes.h, whose contracts hold here. */
#ifndef LAUNCH_SUPERVISOR_LEADER_H
#define LAUNCH_SUPERVISOR_LEADER_H

#include "launch/supervisor/deaths.h"
#include "launch/supervisor/link.h"
#include "launch/supervisor/requests.h"
#include "launch/supervisor/store.h"

/* A follower, as the leader knows it. */
typedef struct {
    ControlPeer peer; /* empty unless it is admitted */
    double heard_at;
    int64_t idle_round;   /* in which it waits for `go`, or 0 */
    int64_t blamed_round; /* the last whose loss it has explained */
    bool deadlocked;
} Member;

typedef struct {
    Launch *launch;
    const Settings *settings;
    Lifecycle *run;
    Segments *segments;
    Store *store;
    Deaths *deaths;
    Requests *requests;

    Link link;
    int64_t round;
    int64_t went;         /* the last round in which this node's ranks were briefed */
    bool engaged;         /* and those ranks are still there */
    Member *members;      /* by node */
    bool owes_checkpoint; /* since a node was lost */
} Leader;

Status leader_open(Leader *self, void *context);
void leader_close(Leader *self);
void leader_tend(Leader *self);
void leader_assemble(Leader *self);
bool leader_assembled(const Leader *self);
void leader_go(Leader *self);
bool leader_deadlocked(const Leader *self);
void leader_relay(Leader *self, Sender process, json_t *message);
json_t *leader_status(const Leader *self);

#endif
