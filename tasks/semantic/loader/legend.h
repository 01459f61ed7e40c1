/* What each label of the masks stands for. A run has one legend, which is every sample's annotation. */
#ifndef TASKS_SEMANTIC_LOADER_LEGEND_H
#define TASKS_SEMANTIC_LOADER_LEGEND_H

#include "loader/datasets/catalog.h"
#include "tasks/semantic/loader/class_table.h"
#include "tasks/semantic/loader/pairing.h"

enum { LEGEND_MOST_ENTRIES = 2 * PIXEL_MOST_CLASSES, LEGEND_NO_CLASS = -1 };

typedef struct {
    int32_t takes_colours; /* of a palette, and not its indices */
    int32_t threshold;     /* a label counts as the nearest entry's that is less than this from it */
    int32_t count;
    struct {
        MaskLabel label;
        int32_t class_number; /* or PIXEL_IGNORED */
    } entries[LEGEND_MOST_ENTRIES];
} Legend;

/* For the masks at `path`. Gives the catalog its classes, unless they are fixed. */
Status legend_settle(Catalog *catalog, const char *path, const Pairing *pairing, Legend *legend);

/* A class, PIXEL_IGNORED or LEGEND_NO_CLASS. */
int legend_class(const Legend *legend, MaskLabel label);

#endif
