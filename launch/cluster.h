/* This machine's place among several: from the options, or else from the variables of Slurm, torchrun
 * or Kubeflow. */
#ifndef LAUNCH_CLUSTER_H
#define LAUNCH_CLUSTER_H

#include "launch/arguments.h"

enum { CLUSTER_MAX_NODES = 1024, CLUSTER_KEY_BYTES = 32, CLUSTER_HOST_BYTES = 256 };

typedef struct {
    int nodes;
    int node; /* 0 coordinates, and writes the run folder */
    char host[CLUSTER_HOST_BYTES];
    int port;
    uint8_t key[CLUSTER_KEY_BYTES]; /* the secret that all nodes share */
} Cluster;

/* With several nodes, makes the default key file if there is none. */
Status cluster_describe(const Arguments *arguments, Cluster *cluster);

/* The first name in a Slurm host list such as "gpu[07-09,12],login". */
void cluster_first_host(const char *list, char host[CLUSTER_HOST_BYTES]);

#endif
