/* The options and variables that describe a cluster, and its key file. */
#include "launch/cluster.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"

#define DEFAULT_KEY_FILE "~/.config/millrace/key"

/* Slurm jobs spread over ports below the ephemeral range, so that two on one machine do not meet. */
enum { SLURM_FIRST_PORT = 20000, SLURM_PORTS = 10000, TORCH_PORT = 29500, LAST_PORT = 65535 };
enum { KEY_DIGITS = 2 * CLUSTER_KEY_BYTES, KEY_FILE_MAX_BYTES = 4096 };

static int64_t environment_number(const char *name, int64_t otherwise)
{
    const char *text = getenv(name);
    return text && isdigit((unsigned char)*text) ? strtoll(text, NULL, 10) : otherwise;
}

/* The variables by which a starter tells each machine its place. */
typedef struct {
    const char *nodes;
    const char *node;
    const char *host;
    const char *port;
    int port_offset;
} Starter;

/* The first whose count of nodes, number and host are all set counts: torchrun, which listens on MASTER_PORT
 * itself, the two generations of Kubeflow's operator, and a job that sets PyTorch's variables by hand. */
static const Starter STARTERS[] = {
    {"GROUP_WORLD_SIZE", "GROUP_RANK", "MASTER_ADDR", "MASTER_PORT", .port_offset = 1},
    {"PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR", .port = "PET_MASTER_PORT"},
    {"PET_NNODES", "PET_NODE_RANK", "MASTER_ADDR", .port = "MASTER_PORT"},
    {"WORLD_SIZE", "RANK", "MASTER_ADDR", .port = "MASTER_PORT"},
};

/* NULL under Slurm, whose scripts often set these variables for PyTorch's sake. Its own exist under srun
 * only, so a bare `launch` in a batch script stays on its machine. */
static const Starter *find_starter(void)
{
    for (size_t i = 0; i < COUNT_OF(STARTERS) && !getenv("SLURM_JOB_ID") && !getenv("SLURM_STEP_NUM_NODES");
         i++)
        if (getenv(STARTERS[i].nodes) && getenv(STARTERS[i].node) && getenv(STARTERS[i].host))
            return &STARTERS[i];
    return NULL;
}

/* PET_NNODES may be a range, such as 2:4. */
static Status count_nodes(const Starter *starter, int64_t *nodes)
{
    *nodes = environment_number(starter ? starter->nodes : "SLURM_STEP_NUM_NODES", 1);
    if (!starter && *nodes > 1 && environment_number("SLURM_STEP_NUM_TASKS", *nodes) != *nodes)
        return FAIL(STATUS_BAD_INPUT, "launch starts a node's ranks itself; give srun --ntasks-per-node=1");
    if (starter && environment_number("LOCAL_WORLD_SIZE", 1) != 1)
        return FAIL(STATUS_BAD_INPUT,
                    "launch starts a node's ranks itself; give torchrun --nproc-per-node=1");
    const char *text = starter ? getenv(starter->nodes) : NULL;
    const char *most = text ? strchr(text, ':') : NULL;
    if (most && strtoll(most + 1, NULL, 10) != *nodes)
        return FAIL(STATUS_BAD_INPUT, "%s is a range, and a run has a fixed number of nodes; give one",
                    starter->nodes);
    return STATUS_OK;
}

void cluster_first_host(const char *list, char host[CLUSTER_HOST_BYTES])
{
    size_t length = 0;
    bool in_range = false;
    bool skipping = false;
    for (const char *at = list; *at && (in_range || *at != ',') && length < CLUSTER_HOST_BYTES - 1; at++) {
        if (*at == '[' || *at == ']') {
            in_range = *at == '[';
            skipping = false;
        } else if (in_range && (*at == '-' || *at == ',')) {
            skipping = true;
        } else if (!skipping) {
            host[length++] = *at;
        }
    }
    host[length] = '\0';
}

static Status parse_coordinator(const char *text, Cluster *cluster)
{
    const char *colon = strrchr(text, ':');
    char *end = NULL;
    long port = colon ? strtol(colon + 1, &end, 10) : 0;
    if (port < 1 || port > LAST_PORT || *end || colon == text || colon - text >= CLUSTER_HOST_BYTES)
        return FAIL(STATUS_BAD_INPUT, "--coordinator needs HOST:PORT, such as node0:29400, not \"%s\"", text);
    int brackets = text[0] == '[' && colon[-1] == ']'; /* around an IPv6 address */
    snprintf(cluster->host, sizeof cluster->host, "%.*s", (int)(colon - text) - 2 * brackets,
             text + brackets);
    cluster->port = (int)port;
    return STATUS_OK;
}

static Status find_coordinator(const Arguments *arguments, Cluster *cluster)
{
    if (arguments->options[OPTION_COORDINATOR])
        return parse_coordinator(arguments->options[OPTION_COORDINATOR], cluster);
    const Starter *starter = find_starter();
    if (starter) {
        int64_t port = environment_number(starter->port, TORCH_PORT);
        if (port < 1 || port > LAST_PORT - starter->port_offset)
            return FAIL(STATUS_BAD_INPUT, "%s is no port that can be used; name a lower one", starter->port);
        snprintf(cluster->host, sizeof cluster->host, "%s", getenv(starter->host));
        cluster->port = (int)port + starter->port_offset;
        return STATUS_OK;
    }
    const char *hosts = getenv("SLURM_STEP_NODELIST");
    if (!hosts)
        return FAIL(STATUS_BAD_INPUT, "several nodes need --coordinator HOST:PORT, the address of node 0");
    cluster_first_host(hosts, cluster->host);
    cluster->port = SLURM_FIRST_PORT + (int)(environment_number("SLURM_JOB_ID", 0) % SLURM_PORTS);
    return STATUS_OK;
}

/* Nodes that share a home folder may all try at once; a link lets exactly one of them win. */
static Status create_key(const char *path)
{
    uint8_t key[CLUSTER_KEY_BYTES];
    if (getentropy(key, sizeof key) != 0)
        return FAIL_ERRNO(errno, "cannot draw a key");
    char *folder = path_folder(path);
    Status status = folder_make(folder);
    free(folder);
    TRY(status);

    Text digits = {0};
    for (size_t i = 0; i < sizeof key; i++)
        text_add(&digits, "%02x", key[i]);
    text_add(&digits, "\n");
    char *temporary = string_format("%s.XXXXXX", path);
    int descriptor = mkstemp(temporary);
    if (descriptor < 0 || write(descriptor, digits.data, digits.length) != (ssize_t)digits.length ||
        fsync(descriptor) != 0 || (link(temporary, path) != 0 && errno != EEXIST))
        status = FAIL_ERRNO(errno, "cannot create the key file %s", path);
    if (descriptor >= 0) {
        close(descriptor);
        unlink(temporary);
    }
    free(temporary);
    text_free(&digits);
    return status;
}

static Status read_key(const char *path, uint8_t key[CLUSTER_KEY_BYTES])
{
    char *text;
    TRY(file_read(path, KEY_FILE_MAX_BYTES, &text, NULL));
    size_t digits = strspn(text, "0123456789abcdefABCDEF");
    bool sound = digits == KEY_DIGITS && text[digits + strspn(text + digits, " \r\n")] == '\0';
    for (size_t i = 0; sound && i < CLUSTER_KEY_BYTES; i++)
        key[i] = (uint8_t)strtoul((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
    free(text);
    if (!sound)
        return FAIL(STATUS_BAD_INPUT, "%s: a key is %d hexadecimal digits; `openssl rand -hex %d` makes one",
                    path, KEY_DIGITS, CLUSTER_KEY_BYTES);
    struct stat info;
    if (stat(path, &info) == 0 && (info.st_mode & S_IRWXO))
        return FAIL(STATUS_BAD_INPUT, "%s: every user can read this key; run `chmod 600` on it", path);
    return STATUS_OK;
}

static Status find_key(const Arguments *arguments, Cluster *cluster)
{
    if (arguments->options[OPTION_KEY])
        return read_key(arguments->options[OPTION_KEY], cluster->key);
    char *path = path_absolute(DEFAULT_KEY_FILE, NULL);
    Status status = file_exists(path) ? STATUS_OK : create_key(path);
    if (status == STATUS_OK)
        status = read_key(path, cluster->key);
    free(path);
    return status;
}

Status cluster_describe(const Arguments *arguments, Cluster *cluster)
{
    const Starter *starter = find_starter();
    int64_t nodes = 1;
    TRY(arguments->options[OPTION_NODES] ? arguments_integer(arguments, OPTION_NODES, 1, &nodes)
                                         : count_nodes(starter, &nodes));
    int64_t node = nodes > 1 ? environment_number(starter ? starter->node : "SLURM_NODEID", -1) : 0;
    TRY(arguments_integer(arguments, OPTION_NODE_RANK, 0, &node));

    if (nodes > CLUSTER_MAX_NODES)
        return FAIL(STATUS_BAD_INPUT, "--nodes may be at most %d", CLUSTER_MAX_NODES);
    if (node < 0 || node >= nodes)
        return FAIL(STATUS_BAD_INPUT, "with --nodes %" PRId64 ", give --node-rank from 0 to %" PRId64, nodes,
                    nodes - 1);
    *cluster = (Cluster){.nodes = (int)nodes, .node = (int)node};
    if (nodes == 1 && arguments->options[OPTION_COORDINATOR] && !arguments->options[OPTION_NODES])
        return FAIL(STATUS_BAD_INPUT, "--coordinator needs --nodes and --node-rank");
    if (nodes == 1)
        return STATUS_OK;
    TRY(find_coordinator(arguments, cluster));
    return find_key(arguments, cluster);
}
