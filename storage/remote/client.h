/* Many requests at once on one thread, over connections that are kept. A request that fails is tried again,
 * at growing intervals, until it has been failing for the policy's outage. */
#ifndef STORAGE_REMOTE_CLIENT_H
#define STORAGE_REMOTE_CLIENT_H

#include "storage/remote/request.h"

/* It belongs to one thread. */
typedef struct WebClient WebClient;

/* For `width` requests in flight; others wait their turn. */
WebClient *client_create(int width);

/* Every request must have been collected. */
void client_destroy(WebClient *client);

/* `request` must stay where it is until it has been collected. */
void client_start(WebClient *client, WebRequest *request);

/* Moves the requests along, and returns one that has ended, or NULL after about `seconds` with none. */
WebRequest *client_collect(WebClient *client, double seconds);

/* These use a client of the calling thread's own, and return when all has ended: with the first failure. */
Status client_ask(WebRequest *request);
Status client_ask_all(WebRequest *requests, size_t count);

#endif
