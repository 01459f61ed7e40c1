/* Finds the files under a folder, in an order that depends on their names alone.
 *
 * Symbolic links are followed, except to a folder that the walk is already within. What file managers and
 * archivers leave behind is passed over. */
#ifndef LOADER_DATASETS_WALK_H
#define LOADER_DATASETS_WALK_H

#include "base/error.h"

/* `name` is relative to the root, and is the end of `path`. */
typedef Status WalkVisit(void *context, const char *path, const char *name);

/* Depth first, each folder's entries in byte order. A link to nothing counts as a file, so that it is
 * reported when it is read. */
Status walk_files(const char *root, WalkVisit *visit, void *context);

#endif
