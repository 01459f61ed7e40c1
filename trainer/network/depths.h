/* Finds a network's blocks from the names of its parameters, whatever the architecture.
 *
 * A block is a module with a digit in its own name and at least two weight matrices, such as "blocks.3" or
 * "features.4". One that has most of its matrices in such modules, as "layer2" and "stages.1" do, is only
 * their container. Where that finds none, as in a plain stack of layers, one matrix will do. */
#ifndef TRAINER_NETWORK_DEPTHS_H
#define TRAINER_NETWORK_DEPTHS_H

#include "trainer/network/network.h"

/* Numbers the blocks in the order in which the network first reads them, and gives each parameter its depth.
 * What lies between two blocks belongs to the later. */
void depths_assign(const Network *network);

/* The depth of the parameter that the node reads, or -1 if it reads none. */
int depth_of_node(const Node *node);

#endif
