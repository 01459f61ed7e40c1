/* Pairs each image with its mask, by their names. */
#ifndef TASKS_SEMANTIC_LOADER_PAIRING_H
#define TASKS_SEMANTIC_LOADER_PAIRING_H

#include "base/settings.h"

/* Both are relative to the root. */
typedef struct {
    char *image;
    char *mask;
} MaskPair;

typedef struct {
    char *root;
    MaskPair *items;
    size_t count;
    size_t capacity;
} Pairing;

/* `path` is as for places_find. Files that stay single draw a notice, and finding no pair is an error. Free
 * the pairing in any case. */
Status pairing_find(const Settings *settings, const char *path, Pairing *pairing);
void pairing_free(Pairing *pairing);

#endif
