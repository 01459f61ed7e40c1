/* The labels in a shard's .cls and .json files. */
#ifndef LOADER_DATASETS_SHARD_LABELS_H
#define LOADER_DATASETS_SHARD_LABELS_H

#include "base/text.h"

enum { SHARD_LABELS_MOST_BYTES = 1 << 20 };

/* Of one sample. Zero it to begin, and use it for any number of them. */
typedef struct {
    bool is_given; /* if perhaps as none at all */
    Text words;    /* each ends with a NUL */
    size_t count;
    bool may_be_flags; /* they are a list of two or more, each 0 or 1 */
} ShardLabels;

/* With `several`, a text may hold more than one. */
void shard_labels_from_text(const char *text, bool several, ShardLabels *labels);

/* Overwrites `text`. An empty `field` stands for the usual ones, and dots lead into objects. */
void shard_labels_from_json(char *text, const char *field, bool several, ShardLabels *labels);

#endif
