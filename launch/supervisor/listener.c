/* The supervisor's end of the control socket. */
#include "launch/supervisor/listener.h"

#include <errno.h>
#include <stdlib.h>
#include <zmq.h>

#include "base/file.h"
#include "launch/runtime.h"
#include "launch/supervisor/signals.h"

Status listener_open(Listener *self, char folder[PATH_MAX])
{
    self->folder = folder;
    TRY(runtime_create(folder, &self->descriptor));
    /* ZeroMQ's threads start with the first socket, and block signals only once they get to run. Until then
     * one that is meant for the loop would reach them, and end the process. */
    sigset_t handled = signals_handled();
    sigset_t before;
    sigprocmask(SIG_BLOCK, &handled, &before);
    self->context = zmq_ctx_new();
    self->socket = control_socket(self->context, ZMQ_ROUTER);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return self->socket ? listener_bind(self) : STATUS_FAILED;
}

Status listener_bind(Listener *self)
{
    char *endpoint = runtime_endpoint(self->folder);
    Status status = STATUS_OK;
    if (zmq_bind(self->socket, endpoint) != 0)
        status = FAIL_ERRNO(errno, "cannot listen at %s", endpoint);
    free(endpoint);
    return status;
}

void listener_close(Listener *self)
{
    control_close(self->context, self->socket);
    if (self->descriptor >= 0)
        runtime_remove(self->folder, self->descriptor);
}

bool listener_is_removed(const Listener *self)
{
    return !folder_holds(self->folder, RUNTIME_CONTROL);
}

void listener_send(const Listener *self, const ControlPeer *peer, json_t *message)
{
    control_send(self->socket, peer, message);
}
