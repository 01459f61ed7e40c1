/* The labels that a sample of the masks holds, counted while the index is built. */
#ifndef TASKS_SEMANTIC_LOADER_CENSUS_H
#define TASKS_SEMANTIC_LOADER_CENSUS_H

#include "base/mask_label.h"
#include "tasks/semantic/loader/pairing.h"

typedef struct {
    MaskLabel label;
    int64_t pixels;
    int64_t runs; /* along the rows */
} LabelCount;

typedef struct {
    LabelCount *items; /* commonest first */
    size_t count;
    size_t capacity;
    bool has_palettes; /* whose indices are then counted */
    const char
        *repainted; /* a mask whose palette gives an index another colour than an earlier one does, or NULL */
} Census;

/* Of at most so many masks, evenly spread. Those that cannot be read are left for their turn to report. */
Census census_take(const Pairing *pairing, size_t most);
void census_free(Census *census);

bool census_has(const Census *census, MaskLabel label);

/* Whether most labels are no areas but specks and seams, as JPEG and smooth resizing leave them. */
bool census_is_noisy(const Census *census);

/* Whether nearly all pixels are nearly black or white. */
bool census_is_black_and_white(const Census *census);

#endif
