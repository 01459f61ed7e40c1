/* A folder of short texts by key, which any number of processes share. A key keeps its first value.
 *
 * Each entry is one symbolic link, whose target reads "KEY = VALUE". It appears whole or not at all, so it
 * needs no lock, and a kill leaves nothing behind. With a NULL folder nothing is kept. */
#ifndef BASE_MEMO_H
#define BASE_MEMO_H

#include "base/error.h"

/* Makes the folder, and fails if entries cannot be kept there. */
Status memo_create(const char *folder);

/* The value, which the caller frees, or NULL. */
char *memo_get(const char *folder, const char *key);

/* An entry that cannot be written is simply not there the next time. */
void memo_put(const char *folder, const char *key, const char *value);

#endif
