/* A short walk through the user's data, and the typical value of what was measured on the way. */
#include "launch/init/init.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "storage/mount.h"

typedef struct {
    void (*visit)(const char *path, void *context);
    void *context;
    int seen;
} Walk;

static bool is_visible(const char *name)
{
    return name[0] != '.';
}

static Status visit_mounted(void *context, const char *path, const char *name)
{
    (void)name;
    Walk *walk = context;
    walk->visit(path, walk->context);
    return ++walk->seen < WALK_MOST_ENTRIES ? STATUS_OK : STATUS_INTERRUPTED;
}

static int compare_entries(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

void walk_files(const char *root, void (*visit)(const char *path, void *context), void *context)
{
    if (mount_covers(root)) {
        if (file_exists(root))
            visit(root, context);
        else
            mount_walk(root, is_visible, visit_mounted, &(Walk){visit, context, 0});
        return;
    }
    char *roots[] = {string_copy(root), NULL};
    FTS *walk = fts_open(roots, FTS_LOGICAL, compare_entries);
    FTSENT *entry = NULL;
    for (int seen = 0; walk && seen < WALK_MOST_ENTRIES && (entry = fts_read(walk)); seen++) {
        if (entry->fts_level > 0 && !is_visible(entry->fts_name))
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_F)
            visit(entry->fts_path, context);
    }
    if (walk)
        fts_close(walk);
    free(roots[0]);
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double walk_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_numbers);
    return count ? values[count / 2] : 0;
}
