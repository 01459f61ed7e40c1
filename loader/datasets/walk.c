/* The folder walk. It takes each entry's type from the listing, so a plain file costs no system call. */
#include "loader/datasets/walk.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/text.h"
#include "ipc/stage/beat.h"
#include "storage/mount.h"

typedef struct Ancestor {
    const struct Ancestor *parent;
    struct stat status;
} Ancestor;

typedef struct {
    WalkVisit *visit;
    void *context;
    Text path;
    size_t name_offset;
} Walk;

static bool is_wanted(const char *name)
{
    static const char *const litter[] = {"__MACOSX",
                                         "Thumbs.db",
                                         "desktop.ini",
                                         "@eaDir",
                                         "$RECYCLE.BIN",
                                         "lost+found",
                                         "System Volume Information"};
    for (size_t i = 0; i < COUNT_OF(litter); i++)
        if (strcmp(name, litter[i]) == 0)
            return false;
    return name[0] != '.';
}

static int is_wanted_entry(const struct dirent *entry)
{
    return is_wanted(entry->d_name);
}

static int compare_entries(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static bool is_within(const Ancestor *ancestor, const struct stat *folder)
{
    for (; ancestor; ancestor = ancestor->parent)
        if (ancestor->status.st_dev == folder->st_dev && ancestor->status.st_ino == folder->st_ino)
            return true;
    return false;
}

static Status cannot_list(const char *path)
{
    int number = errno;
    error_set_errno(number, "cannot list %s", path);
    bool users_fault = number == EACCES || number == ENOENT || number == ENOTDIR || number == ENAMETOOLONG;
    return users_fault ? STATUS_BAD_INPUT : STATUS_FAILED;
}

static Status walk_folder(Walk *walk, const Ancestor *folder);

static Status walk_entry(Walk *walk, const Ancestor *folder, unsigned char type)
{
    const char *path = walk->path.data;
    Ancestor entry = {.parent = folder, .status.st_mode = S_IFREG};
    if (type != DT_REG && stat(path, &entry.status) != 0 && errno != ENOENT && errno != ELOOP &&
        errno != ENOTDIR)
        return cannot_list(path);
    if (S_ISREG(entry.status.st_mode))
        return walk->visit(walk->context, path, path + walk->name_offset);
    if (S_ISDIR(entry.status.st_mode) && !is_within(folder, &entry.status))
        return walk_folder(walk, &entry);
    return STATUS_OK;
}

static Status walk_folder(Walk *walk, const Ancestor *folder)
{
    stage_beat();
    struct dirent **entries = NULL;
    int count = scandir(walk->path.data, &entries, is_wanted_entry, compare_entries);
    if (count < 0)
        return cannot_list(walk->path.data);
    size_t length = walk->path.length;
    Status status = STATUS_OK;
    for (int i = 0; i < count; i++) {
        text_add_bytes(&walk->path, "/", 1);
        text_add_bytes(&walk->path, entries[i]->d_name, strlen(entries[i]->d_name));
        if (status == STATUS_OK)
            status = walk_entry(walk, folder, entries[i]->d_type);
        text_truncate(&walk->path, length);
        free(entries[i]);
    }
    free(entries);
    return status;
}

/* The folders above the root count as ancestors too, or a link to one of them would bring in the root's
 * neighbours, such as the validation data. `above` climbs from the root until it can go no higher. */
static Status walk_from_top(Walk *walk, Text *above, const Ancestor *below)
{
    Ancestor folder = {.parent = below};
    text_add(above, "/..");
    if (stat(above->data, &folder.status) != 0 || is_within(below, &folder.status))
        return walk_folder(walk, below);
    return walk_from_top(walk, above, &folder);
}

Status walk_files(const char *root, WalkVisit *visit, void *context)
{
    if (mount_covers(root))
        return mount_walk(root, is_wanted, visit, context);
    Ancestor start = {0};
    if (stat(root, &start.status) != 0)
        return cannot_list(root);
    Walk walk = {.visit = visit, .context = context, .name_offset = strlen(root) + 1};
    Text above = {0};
    text_add(&walk.path, "%s", root);
    text_add(&above, "%s", root);
    Status status = walk_from_top(&walk, &above, &start);
    text_free(&above);
    text_free(&walk.path);
    return status;
}
