/* The names under which other libraries store the tensors of our models. */
#ifndef BASE_DIALECTS_H
#define BASE_DIALECTS_H

#include "base/checkpoint.h"

/* A name is translated from its start, piece by piece, each time by the first rule that fits; what none fits
 * stays. In `ours`, # stands for a number and ^ for the very start. In `theirs`, # is that number, @ is one
 * less, and * each of the words query, key and value in turn, for a tensor that is those three joined along
 * its first axis. */
typedef struct {
    const char *ours;
    const char *theirs;
} Rename;

typedef struct {
    const Rename *renames;    /* they end with NULL */
    const char *body;         /* what a whole classifier has before all but its head; may be NULL */
    const char *const *spare; /* how the names of tensors that we have no use for start; may be NULL */
    bool sharp_positions;     /* it resizes a table of positions without antialiasing */
} Dialect;

enum { DIALECT_MAX_PARTS = 3 };

typedef struct {
    char items[DIALECT_MAX_PARTS][2 * STATE_NAME_BYTES];
    int count;
} StoredNames;

/* The first is our own. NULL after the last. */
const Dialect *dialect_at(size_t index);

StoredNames dialect_translate(const Dialect *dialect, const char *name);

#endif
