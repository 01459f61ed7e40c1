/* File names. The caller frees every `char *`; a `const char *` points into the argument. */
#ifndef BASE_PATH_H
#define BASE_PATH_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* The length of the "s3://bucket" or "https://host" that a remote path starts with; 0 for a local one. It is
 * to such a path what "/" is to a local one. */
size_t path_origin(const char *path);
bool path_is_remote(const char *path);

/* Refuses an address of another kind, and one that may hold a secret, which the message does not repeat. */
Status path_check_remote(const char *path);

/* `name` within `folder`, or `name` itself if it is absolute. */
char *path_join(const char *folder, const char *name);

/* Expands a leading ~ or ~user, and takes a relative path from the folder `base` (NULL: the current one).
 * The result has no ".", no doubled or final slash, and ".." only after a symbolic link. Nothing need exist
 * there. */
char *path_absolute(const char *path, const char *base);

/* For "a/b.tar.gz" these give "a", "b.tar.gz", "b.tar" and ".gz". A bare name's folder is ".", and a missing
 * extension is "". */
char *path_folder(const char *path);
const char *path_name(const char *path);
char *path_stem(const char *path);
const char *path_extension(const char *path);

/* Whether it ends as the names of the images that the loader reads do, in any case. */
bool path_is_image(const char *path);

/* `path` without `folder` if it lies within it, and otherwise all of it. Both are absolute. */
const char *path_within(const char *path, const char *folder);

/* For messages: an absolute path as seen from the current folder, if it lies within it. */
const char *path_brief(const char *path);

/* `relative` to the folder of the running program, such as "../libexec/millrace/loader". */
char *path_beside_program(const char *relative);

#endif
