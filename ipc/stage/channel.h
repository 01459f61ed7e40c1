/* A stage's line to the supervisor. ipc/control.h lists the messages. */
#ifndef IPC_STAGE_CHANNEL_H
#define IPC_STAGE_CHANNEL_H

#include "ipc/control.h"

/* Takes ownership of the message. */
void stage_send(json_t *message);

/* The supervisor's next message, or NULL. Never blocks. */
json_t *stage_receive(void);

/* Sends a request and waits for the reply of type `reply` with the same "key". Other messages are kept for
 * stage_receive. STATUS_INTERRUPTED if the supervisor dies, or says to finish. */
Status stage_request(json_t *request, const char *reply, json_t **answer);

#endif
