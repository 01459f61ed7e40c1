/* Finding a run's data after a move. */
#include "launch/moves.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/schema.h"
#include "storage/pattern.h"

/* The part of a path that the kernel knows: an archive without what lies in it, or the folder of a pattern.
 * The caller frees it. */
static char *anchor_of(const char *path)
{
    char *anchor = string_copy(path);
    while (access(anchor, F_OK) != 0 && (errno == ENOTDIR || pattern_is_one(anchor))) {
        char *above = path_folder(anchor);
        free(anchor);
        anchor = above;
    }
    return anchor;
}

static bool is_same(const char *a, const char *b)
{
    char *first = anchor_of(a);
    char *second = anchor_of(b);
    bool same = file_is_same(first, second);
    free(first);
    free(second);
    return same;
}

static bool exists(const char *path)
{
    return is_same(path, path);
}

/* Where `path` would be if it had moved as the folder `from` has to `to`: from /a/runs/x to /b/runs/x takes
 * /a/data to /b/data. The caller frees it. */
static char *moved_along(const char *path, const char *from, const char *to)
{
    const char *rest = path_within(path, from);
    if (rest != path)
        return path_join(to, rest);
    if (!*path_name(from) || strcmp(path_name(from), path_name(to)) != 0)
        return string_copy(path);
    char *from_parent = path_folder(from);
    char *to_parent = path_folder(to);
    char *moved = moved_along(path, from_parent, to_parent);
    free(from_parent);
    free(to_parent);
    return moved;
}

/* As moved_along, for a run folder that may have been renamed too, as --fresh does. */
static char *moved_with_run(const char *path, const char *from, const char *to)
{
    char *moved = moved_along(path, from, to);
    if (strcmp(moved, path) != 0)
        return moved;
    free(moved);
    char *from_parent = path_folder(from);
    char *to_parent = path_folder(to);
    bool is_alike = strcmp(path_name(from_parent), path_name(to_parent)) == 0;
    moved = is_alike ? moved_along(path, from_parent, to_parent) : string_copy(path);
    free(from_parent);
    free(to_parent);
    return moved;
}

/* A path that still leads somewhere is given up only for a copy that the user's file names too. */
static const char *choose(const char *stored, const char *moved, const char *current)
{
    if (exists(stored))
        return is_same(moved, current) && !is_same(moved, stored) ? moved : stored;
    if (exists(moved))
        return moved;
    return exists(current) ? current : stored;
}

void moves_follow(Settings *stored, const char *folder, const Settings *current)
{
    for (const SettingRow *row = SCHEMA.rows; row < SCHEMA.rows + SCHEMA.count; row++) {
        char *path = (char *)stored + row->offset;
        if (row->type != SETTING_PATH || path[0] != '/' || path == stored->run.dir)
            continue;
        char *moved = moved_with_run(path, stored->run.dir, folder);
        const char *chosen = choose(path, moved, current ? (const char *)current + row->offset : "");
        if (chosen != path)
            snprintf(path, row->bytes, "%s", chosen);
        free(moved);
    }
}
