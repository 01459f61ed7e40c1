/* A thumbnail by which an image is known again after it has been compressed anew, resized or mirrored. */
#ifndef LOADER_REVIEW_LIKENESS_H
#define LOADER_REVIEW_LIKENESS_H

#include "loader/image/image.h"

enum { LIKENESS_SIDE = 16, LIKENESS_TINT_SIDE = 4, LIKENESS_TINTS = 2 };

typedef struct {
    uint8_t grey[LIKENESS_SIDE][LIKENESS_SIDE];
    int8_t tints[LIKENESS_TINTS][LIKENESS_TINT_SIDE][LIKENESS_TINT_SIDE]; /* red and blue, against green */
    float contrast;                                                       /* the deviation of the grey */
} Likeness;

/* `image` is one of size `full` that was decoded at 1 / `shrink`. */
Status likeness_take(Image image, Extent full, int shrink, Scratch *scratch, Likeness *likeness);

/* Whether it shows enough to be known by. One that is all zero does not. */
bool likeness_is_telling(const Likeness *likeness);

bool likeness_matches(const Likeness *a, const Likeness *b);

/* Those that match are likely to have keys that begin alike, and so lie close when sorted by them. Each
 * `attempt` gives other keys, and another chance. */
uint64_t likeness_key(const Likeness *likeness, int attempt);

#endif
