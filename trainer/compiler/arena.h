/* Packs blocks whose lifetimes are known into one arena. */
#ifndef TRAINER_COMPILER_ARENA_H
#define TRAINER_COMPILER_ARENA_H

#include <stddef.h>

typedef struct {
    size_t first; /* the times at which it is in use, both included */
    size_t last;
    size_t bytes;
    size_t offset;
} Lifetime;

/* Gives the blocks aligned offsets, such that none share memory while both are in use. Returns the arena's
 * size. */
size_t arena_pack(Lifetime *blocks, size_t count);

#endif
