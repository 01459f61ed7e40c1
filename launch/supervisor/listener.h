/* The control socket, and the runtime folder that it lies in. */
#ifndef LAUNCH_SUPERVISOR_LISTENER_H
#define LAUNCH_SUPERVISOR_LISTENER_H

#include <limits.h>

#include "ipc/control.h"

typedef struct {
    void *context; /* ZeroMQ's */
    void *socket;
    const char *folder;
    int descriptor; /* the folder's */
} Listener;

#define LISTENER_NONE ((Listener){.descriptor = -1})

/* Writes the folder's name to `folder`, which must outlast the listener. Close it in any case. */
Status listener_open(Listener *self, char folder[PATH_MAX]);
void listener_close(Listener *self);

/* Whether the socket has lost its name. Those that are connected stay so, but nobody new finds it. */
bool listener_is_removed(const Listener *self);
Status listener_bind(Listener *self);

/* Takes ownership of the message. */
void listener_send(const Listener *self, const ControlPeer *peer, json_t *message);

#endif
