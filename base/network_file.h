/* Network files, which `launch import` writes: weights, and a description of what to compute with them.
 *
 * The description is JSON (docs/network-file.md), and a checkpoint carries it under the same key. This module
 * checks its version and size; its graphs are checked as they are built (trainer/imported). */
#ifndef BASE_NETWORK_FILE_H
#define BASE_NETWORK_FILE_H

#include "base/settings.h"
#include "base/weights.h"

enum {
    NETWORK_FILE_VERSION = 1,
    NETWORK_MOST_BYTES = 16 << 20, /* of the description */
    NETWORK_MOST_TENSORS = 8192,
    NETWORK_MOST_STEPS = 1 << 16, /* in a graph */
};

#define NETWORK_REMEDY "import the network again"

/* Of a network file or a checkpoint. The caller releases it. Every failure is STATUS_BAD_INPUT, unless the
 * system's. */
Status network_file_describe(const char *path, json_t **description);

/* Of the settings' network file. Once that file has gone, of the run's newest checkpoint or else of `from`,
 * which may be NULL. */
Status network_file_find(const Settings *settings, const char *from, json_t **description);

/* Whether the two compute the same from the same tensors. */
bool network_file_same(const json_t *description, const json_t *other);

/* As weights_read, and fills the constants too. */
Status network_file_load(const char *path, StateView state, const Adaptable *adaptable, bool *head_kept);

#endif
