/* How one node treats another, whether it leads or follows. */
#ifndef LAUNCH_SUPERVISOR_PEER_H
#define LAUNCH_SUPERVISOR_PEER_H

#include "ipc/control.h"
#include "launch/supervisor/lifecycle.h"

enum {
    PEER_WAITING_NOTICE_SECONDS = 3, /* after this long, a node says whom it is waiting for */
    PEER_MESSAGES_PER_TURN = 1024,
};

/* How long a node may be silent before it counts as lost. */
double peer_silence(const Settings *settings);
void peer_announce_loss(const Settings *settings, int node);

/* Wraps a message from or for the process in `row`, and takes ownership of it. */
json_t *peer_relay_message(int64_t round, int row, json_t *message);

/* The `end` that tells how the run has ended here; and what the other side does with it. */
json_t *peer_end_message(const Lifecycle *run);
void peer_take_failure(Lifecycle *run, int node, const json_t *end);

/* Waits until `deadline`, by clock_now, for a node to confirm the end. `peer` is as for control_receive.
 *
 * A connection that closes takes unread messages with it, and a node that missed the end would wait out
 * run.rejoin_seconds. */
bool peer_await_farewell(void *socket, ControlPeer *peer, double deadline);

#endif
