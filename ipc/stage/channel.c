/* A stage's socket, and the messages that wait there. */
#include "ipc/stage/channel.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <zmq.h>

#include "base/memory.h"
#include "ipc/stage/parts.h"
#include "ipc/stage/row.h"

static struct {
    pthread_mutex_t lock; /* over the socket and the backlog */
    void *context;
    void *socket;
    json_t *backlog; /* messages that came while another was awaited */
    atomic_bool told_to_finish;
} channel = {.lock = PTHREAD_MUTEX_INITIALIZER};

void stage_send(json_t *message)
{
    pthread_mutex_lock(&channel.lock);
    if (channel.socket)
        control_send(channel.socket, NULL, message);
    else
        json_decref(message);
    pthread_mutex_unlock(&channel.lock);
}

/* Takes the oldest message, or the oldest of `type` that has `key`, waiting up to `seconds` for one more. */
static json_t *take_message(const char *type, const char *key, double seconds)
{
    pthread_mutex_lock(&channel.lock);
    json_t *message = NULL;
    while (channel.socket && (message = control_receive(channel.socket, NULL, seconds))) {
        if (control_is(message, "finish"))
            channel.told_to_finish = true;
        json_array_append_new(channel.backlog, message);
        seconds = 0;
    }
    json_t *taken = NULL;
    for (size_t i = 0; !taken && i < json_array_size(channel.backlog); i++) {
        message = json_array_get(channel.backlog, i);
        if (!type || (control_is(message, type) && strcmp(control_text(message, "key"), key) == 0)) {
            taken = json_incref(message);
            json_array_remove(channel.backlog, i);
        }
    }
    pthread_mutex_unlock(&channel.lock);
    return taken;
}

json_t *stage_receive(void)
{
    return take_message(NULL, NULL, 0);
}

Status stage_request(json_t *request, const char *reply, json_t **answer)
{
    char *key = string_copy(control_text(request, "key"));
    stage_send(request);
    do {
        stage_set_wait(WAIT_SUPERVISOR);
        *answer = take_message(reply, key, STAGE_NAP_SECONDS);
    } while (!*answer && channel.socket && !stage_orphaned() && !channel.told_to_finish);
    stage_set_wait(WAIT_NONE);
    free(key);
    return *answer ? STATUS_OK : FAIL(STATUS_INTERRUPTED, "the run ended before \"%s\" came", reply);
}

bool stage_told_to_finish(void)
{
    return channel.told_to_finish;
}

Status stage_connect(const char *endpoint)
{
    channel.backlog = json_array();
    channel.context = zmq_ctx_new();
    channel.socket = control_socket(channel.context, ZMQ_DEALER);
    if (!channel.socket)
        return STATUS_FAILED;
    /* However long the supervisor is suspended, no message may be dropped. */
    zmq_setsockopt(channel.socket, ZMQ_SNDHWM, &(int){0}, sizeof(int));
    if (zmq_connect(channel.socket, endpoint) != 0)
        return FAIL_ERRNO(errno, "cannot connect to %s", endpoint);
    return STATUS_OK;
}

/* Messages come in order, so the answer shows that all have arrived. */
void stage_take_leave(void)
{
    json_t *answer = NULL;
    stage_send(control_message("leave", "{}"));
    while (!stage_orphaned() && !(answer = take_message("left", "", STAGE_NAP_SECONDS)))
        stage_set_wait(WAIT_SUPERVISOR);
    json_decref(answer);
}

void stage_disconnect(void)
{
    if (channel.socket && stage_orphaned())
        zmq_setsockopt(channel.socket, ZMQ_LINGER, &(int){0}, sizeof(int));
    control_close(channel.context, channel.socket);
    channel.socket = NULL;
    json_decref(channel.backlog);
    channel.backlog = NULL;
}
