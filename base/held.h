/* Folders that are held by descriptor, and so stay the same folder whatever becomes of their name.
 *
 * A held folder has a path that leads through its descriptor, and serves wherever a path does, also in a
 * process that inherits the descriptor. Error messages show the folder's name instead. */
#ifndef BASE_HELD_H
#define BASE_HELD_H

#include <limits.h>
#include <stddef.h>

#include "base/error.h"

typedef struct {
    int descriptor; /* -1: nothing is held */
    char path[32];
} HeldFolder;

#define HELD_NONE ((HeldFolder){.descriptor = -1})

/* If `folder` holds one already, the new one takes its descriptor and its path. */
Status held_open(const char *name, HeldFolder *folder);
void held_close(HeldFolder *folder);

/* What the kernel calls any open file now, which costs no trip to a disk; "" if it is not open. */
void held_name(int descriptor, char name[PATH_MAX]);

/* Copies `text`, with the present name of each held folder in place of its path. */
void held_reveal(const char *text, char *revealed, size_t bytes);

#endif
