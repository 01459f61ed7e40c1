/* The side of nodes.h for every node but the first. Its contracts hold here. */
#ifndef LAUNCH_SUPERVISOR_FOLLOWER_H
#define LAUNCH_SUPERVISOR_FOLLOWER_H

#include "launch/supervisor/link.h"
#include "launch/supervisor/watch.h"

typedef struct {
    Launch *launch;
    Settings *settings;
    Lifecycle *run;
    Segments *segments;
    Stages *stages;
    const Deaths *deaths;
    const Watch *watch;

    void *context; /* ZeroMQ's */
    Link link;
    int64_t round;
    int64_t went; /* the last round in which this node's ranks were briefed */
    bool engaged; /* and those ranks are still there */
    bool admitted;
    int64_t go; /* the last round that the leader has opened */
    double heard_at;
    double beat_at;
    double connected_at;
    json_t *loss; /* why the ranks of `went` were lost here */
} Follower;

Status follower_open(Follower *self, void *context);
void follower_close(Follower *self);
void follower_tend(Follower *self);
void follower_assemble(Follower *self);
bool follower_assembled(const Follower *self);
void follower_go(Follower *self);
void follower_tell_leader(Follower *self, json_t *message);
void follower_relay(Follower *self, int row, json_t *message);

#endif
