/* Paths that stand for several shards: "train-{000..127}.tar", "{a,b}-*.tar", or a folder that holds tar
 * files and no other data. They work wherever base/file.h does. */
#ifndef STORAGE_PATTERN_H
#define STORAGE_PATTERN_H

#include "base/file.h"

enum { PATTERN_MOST_SHARDS = 1000 * 1000 };

/* A file or folder that has such characters in its name is itself, and no pattern. */
bool pattern_is_one(const char *path);
bool pattern_is_folder(const char *path);

/* Adds the archives that the path stands for, at least one: in the order of the braces, and else by name. Any
 * other path stands for itself. Free `shards` whatever this returns. */
Status pattern_expand(const char *path, FolderListing *shards);

/* The braces alone, as a shell expands them. Those that hold no list or range are plain characters. */
Status pattern_expand_braces(const char *pattern, size_t most, FolderListing *paths);

#endif
