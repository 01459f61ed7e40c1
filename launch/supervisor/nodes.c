/* The choice between leading, following and being alone. */
#include "launch/supervisor/nodes.h"

Status nodes_open(Nodes *self, const Cluster *cluster, void *context)
{
    if (cluster->nodes == 1)
        return STATUS_OK;
    self->role = cluster->node == 0 ? ROLE_LEADER : ROLE_FOLLOWER;
    return self->role == ROLE_LEADER ? leader_open(&self->leader, context)
                                     : follower_open(&self->follower, context);
}

void nodes_close(Nodes *self)
{
    if (self->role == ROLE_LEADER)
        leader_close(&self->leader);
    else if (self->role == ROLE_FOLLOWER)
        follower_close(&self->follower);
    self->role = ROLE_ALONE;
}

int nodes_poll_items(const Nodes *self, zmq_pollitem_t *items)
{
    const Link *link = self->role == ROLE_FOLLOWER ? &self->follower.link : &self->leader.link;
    int count = 0;
    if (link->socket)
        items[count++] = (zmq_pollitem_t){.socket = link->socket, .events = ZMQ_POLLIN};
    if (link->gatekeeper)
        items[count++] = (zmq_pollitem_t){.socket = link->gatekeeper, .events = ZMQ_POLLIN};
    return count;
}

void nodes_tend(Nodes *self)
{
    if (self->role == ROLE_LEADER)
        leader_tend(&self->leader);
    else if (self->role == ROLE_FOLLOWER)
        follower_tend(&self->follower);
}

void nodes_assemble(Nodes *self)
{
    if (self->role == ROLE_LEADER)
        leader_assemble(&self->leader);
    else if (self->role == ROLE_FOLLOWER)
        follower_assemble(&self->follower);
}

bool nodes_assembled(const Nodes *self)
{
    if (self->role == ROLE_FOLLOWER)
        return follower_assembled(&self->follower);
    return self->role == ROLE_ALONE || leader_assembled(&self->leader);
}

void nodes_go(Nodes *self)
{
    if (self->role == ROLE_LEADER)
        leader_go(&self->leader);
    else if (self->role == ROLE_FOLLOWER)
        follower_go(&self->follower);
}

bool nodes_led(const Nodes *self)
{
    return self->role == ROLE_FOLLOWER && self->follower.admitted;
}

bool nodes_deadlocked(const Nodes *self)
{
    return self->role == ROLE_ALONE || (self->role == ROLE_LEADER && leader_deadlocked(&self->leader));
}

void nodes_tell_leader(Nodes *self, json_t *message)
{
    if (self->role == ROLE_FOLLOWER)
        follower_tell_leader(&self->follower, message);
    else
        json_decref(message);
}

void nodes_relay(Nodes *self, Sender process, json_t *message)
{
    if (self->role == ROLE_FOLLOWER)
        follower_relay(&self->follower, process.row, message);
    else
        leader_relay(&self->leader, process, message);
}

json_t *nodes_status(const Nodes *self)
{
    return self->role == ROLE_LEADER ? leader_status(&self->leader) : NULL;
}
