/* Weights from the Hugging Face hub, kept in the cache that the hub's own clients use.
 *
 * Any number of processes may fetch at once. A kill leaves at worst a part of a file, from which the next
 * fetch goes on. */
#ifndef LAUNCH_HUB_HUB_H
#define LAUNCH_HUB_HUB_H

#include <stdbool.h>

#include "base/error.h"

/* Finds the file that an hf:// name stands for, and downloads it unless the cache has it. Every wait asks
 * `interrupted` at least once a second, and ends in STATUS_INTERRUPTED. The caller frees `*path`. */
Status hub_fetch(const char *name, bool (*interrupted)(void), char **path);

#endif
