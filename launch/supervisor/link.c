/* Sockets between nodes. Both ends use the one key pair that the shared secret gives. */
#include "launch/supervisor/link.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fnmatch.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zmq.h>

#include "base/memory.h"
#include "base/text.h"
#include "ipc/control.h"

#define ZAP_ENDPOINT "inproc://zeromq.zap.01"

/* The frames of a ZAP request. */
enum { ZAP_REQUEST_ID = 1, ZAP_CREDENTIALS = 6, ZAP_FRAMES, ZAP_FRAME_BYTES = 256 };

static Status derive_keys(Link *link, const Cluster *cluster)
{
    zmq_z85_encode(link->secret_key, cluster->key, sizeof cluster->key);
    if (zmq_curve_public(link->public_key, link->secret_key) != 0)
        return FAIL(STATUS_FAILED, "several nodes need a ZeroMQ that was built with CURVE");
    return STATUS_OK;
}

static void name_address(const struct sockaddr *address, socklen_t bytes, char text[INET6_ADDRSTRLEN])
{
    getnameinfo(address, bytes, text, INET6_ADDRSTRLEN, NULL, 0, NI_NUMERICHOST);
}

/* Connecting a datagram socket picks a route and sends nothing. */
static void find_own_address(Link *link, const struct addrinfo *leader)
{
    int probe = socket(leader->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct sockaddr_storage own;
    socklen_t bytes = sizeof own;
    link->own_address[0] = '\0';
    if (probe < 0)
        return;
    if (connect(probe, leader->ai_addr, leader->ai_addrlen) == 0 &&
        getsockname(probe, (struct sockaddr *)&own, &bytes) == 0)
        name_address((struct sockaddr *)&own, bytes, link->own_address);
    close(probe);
}

/* Prefers IPv4, so that all nodes pick the same of a host's addresses. */
static Status resolve(Link *link, const Cluster *cluster)
{
    char port[8];
    snprintf(port, sizeof port, "%d", cluster->port);
    struct addrinfo *found;
    int error = getaddrinfo(cluster->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error)
        return FAIL(STATUS_BAD_INPUT, "cannot find the coordinator %s: %s", cluster->host,
                    gai_strerror(error));
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *other = found->ai_next; other; other = other->ai_next)
        if (other->ai_family == AF_INET && chosen->ai_family != AF_INET)
            chosen = other;
    name_address(chosen->ai_addr, chosen->ai_addrlen, link->leader_address);
    find_own_address(link, chosen);
    freeaddrinfo(found);
    return STATUS_OK;
}

static bool set_number(void *socket, int option, int value)
{
    return zmq_setsockopt(socket, option, &value, sizeof value) == 0;
}

static bool set_key(void *socket, int option, const char key[LINK_KEY_TEXT_BYTES])
{
    return zmq_setsockopt(socket, option, key, LINK_KEY_TEXT_BYTES) == 0;
}

/* ZeroMQ's "*" is every address of both versions, or of IPv4 on a machine without IPv6. */
static bool attach(void *socket, int (*how)(void *, const char *), const char *address, int port)
{
    bool version_6 = strchr(address, ':') != NULL;
    char endpoint[INET6_ADDRSTRLEN + 16];
    snprintf(endpoint, sizeof endpoint, version_6 ? "tcp://[%s]:%d" : "tcp://%s:%d", address, port);
    return set_number(socket, ZMQ_IPV6, version_6 || strcmp(address, "*") == 0) && how(socket, endpoint) == 0;
}

static bool is_loopback(const char *address)
{
    return text_after(address, "127.") || text_after(address, "::ffff:127.") || strcmp(address, "::1") == 0;
}

/* Whether the host is an address, or a name that means loopback on every machine. */
static bool means_the_same_everywhere(const char *host)
{
    static const char *const PATTERNS[] = {"localhost", "localhost[46.]*", "*.localhost", "ip6-lo*"};
    for (size_t i = 0; i < COUNT_OF(PATTERNS); i++)
        if (fnmatch(PATTERNS[i], host, FNM_CASEFOLD) == 0)
            return true;
    return strchr(host, ':') || inet_aton(host, &(struct in_addr){0});
}

/* Many systems map a machine's own name to loopback, while the other nodes know it by a real address. */
static const char *listening_address(const Link *link, const Cluster *cluster)
{
    bool own_name = is_loopback(link->leader_address) && !means_the_same_everywhere(cluster->host);
    return own_name ? "*" : link->leader_address;
}

Status link_listen(Link *link, void *context, const Cluster *cluster)
{
    TRY(derive_keys(link, cluster));
    TRY(resolve(link, cluster));
    /* Without a gatekeeper, CURVE lets in anyone who knows the public key. */
    link->gatekeeper = control_socket(context, ZMQ_REP);
    link->socket = control_socket(context, ZMQ_ROUTER);
    if (!link->gatekeeper || !link->socket)
        return STATUS_FAILED;
    if (zmq_bind(link->gatekeeper, ZAP_ENDPOINT) != 0 || !set_number(link->socket, ZMQ_CURVE_SERVER, 1) ||
        !set_key(link->socket, ZMQ_CURVE_SECRETKEY, link->secret_key))
        return FAIL_ERRNO(errno, "cannot set up encryption");
    if (!attach(link->socket, zmq_bind, listening_address(link, cluster), cluster->port))
        return FAIL(
            STATUS_BAD_INPUT,
            "node 0 cannot listen at %s:%d (%s); --coordinator must name this machine and a free port",
            cluster->host, cluster->port, zmq_strerror(errno));
    return STATUS_OK;
}

Status link_connect(Link *link, void *context, const Cluster *cluster)
{
    if (link->socket) {
        set_number(link->socket, ZMQ_LINGER, 0);
        zmq_close(link->socket);
        link->socket = NULL;
    }
    TRY(derive_keys(link, cluster));
    TRY(resolve(link, cluster));
    if (!link->own_address[0])
        return STATUS_OK;
    link->socket = control_socket(context, ZMQ_DEALER);
    if (!link->socket)
        return STATUS_FAILED;
    if (!set_number(link->socket, ZMQ_IMMEDIATE, 1) ||
        !set_key(link->socket, ZMQ_CURVE_SERVERKEY, link->public_key) ||
        !set_key(link->socket, ZMQ_CURVE_PUBLICKEY, link->public_key) ||
        !set_key(link->socket, ZMQ_CURVE_SECRETKEY, link->secret_key) ||
        !attach(link->socket, zmq_connect, link->leader_address, cluster->port))
        return FAIL_ERRNO(errno, "cannot connect to %s:%d", cluster->host, cluster->port);
    return STATUS_OK;
}

static bool has_more(void *socket)
{
    int more = 0;
    zmq_getsockopt(socket, ZMQ_RCVMORE, &more, &(size_t){sizeof more});
    return more;
}

/* The handshake has proved that the peer holds the secret of the public key that it presents. */
static bool judge_one(Link *link)
{
    uint8_t frames[ZAP_FRAMES][ZAP_FRAME_BYTES];
    int bytes[ZAP_FRAMES] = {0};
    int frame = 0;
    do {
        bytes[frame] = zmq_recv(link->gatekeeper, frames[frame], ZAP_FRAME_BYTES, ZMQ_DONTWAIT);
        if (bytes[frame] < 0)
            return false;
        frame += frame < ZAP_CREDENTIALS;
    } while (has_more(link->gatekeeper));

    uint8_t expected[CLUSTER_KEY_BYTES];
    zmq_z85_decode(expected, link->public_key);
    bool known = bytes[ZAP_CREDENTIALS] == sizeof expected &&
                 memcmp(frames[ZAP_CREDENTIALS], expected, sizeof expected) == 0;
    zmq_send(link->gatekeeper, "1.0", strlen("1.0"), ZMQ_SNDMORE);
    zmq_send(link->gatekeeper, frames[ZAP_REQUEST_ID], (size_t)bytes[ZAP_REQUEST_ID], ZMQ_SNDMORE);
    zmq_send(link->gatekeeper, known ? "200" : "400", strlen("200"), ZMQ_SNDMORE);
    zmq_send(link->gatekeeper, "", 0, ZMQ_SNDMORE); /* the status in words */
    zmq_send(link->gatekeeper, "", 0, ZMQ_SNDMORE); /* the user */
    zmq_send(link->gatekeeper, "", 0, 0);           /* metadata */
    return true;
}

void link_admit(Link *link)
{
    for (int judged = 0; judged < CLUSTER_MAX_NODES; judged++)
        if (!judge_one(link))
            return;
}

void link_close(Link *link)
{
    if (link->socket)
        zmq_close(link->socket);
    if (link->gatekeeper)
        zmq_close(link->gatekeeper);
}
