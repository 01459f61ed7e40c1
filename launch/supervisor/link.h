/* The encrypted line between nodes: ZeroMQ's CURVE over TCP, open only to holders of the shared key. */
#ifndef LAUNCH_SUPERVISOR_LINK_H
#define LAUNCH_SUPERVISOR_LINK_H

#include <netinet/in.h>

#include "launch/cluster.h"

enum { LINK_KEY_TEXT_BYTES = 41 }; /* Z85, and a NUL */

typedef struct {
    void *socket;     /* the leader's ROUTER or a follower's DEALER; NULL if there is no route yet */
    void *gatekeeper; /* the leader's ZAP handler */
    char secret_key[LINK_KEY_TEXT_BYTES];
    char public_key[LINK_KEY_TEXT_BYTES];
    char leader_address[INET6_ADDRSTRLEN]; /* as this node resolves it */
    char own_address[INET6_ADDRSTRLEN];    /* a follower's, on the way to the leader */
} Link;

Status link_listen(Link *link, void *context, const Cluster *cluster);

/* Drops any earlier connection, with whatever it had queued. */
Status link_connect(Link *link, void *context, const Cluster *cluster);

/* Judges the peers that wait to be let in. */
void link_admit(Link *link);
void link_close(Link *link);

#endif
