/* Chooses one root for the whole list, by trying a few of its names in each likely folder. Names are looked
 * up as they stand where that works, and otherwise among all the images under the root. */
#include "loader/datasets/finder.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "ipc/stage/beat.h"
#include "ipc/stage/notice.h"
#include "loader/datasets/folders.h"
#include "loader/datasets/spelling.h"
#include "loader/datasets/walk.h"
#include "storage/mount.h"

enum { TRIAL_NAMES = 64 };

/* The image that a key leads to. A key is the end of a path, from any slash on and without the extension. */
typedef struct {
    int image;
    int rival; /* another that fits as well, or -1 */
    int depth; /* folders left off the front; the fewer, the better the fit */
} Match;

typedef struct {
    const char *root;
    bool exact;  /* names have been seen to lead straight to files */
    bool nested; /* names start with folders that lie above the root, or are gone */
    bool searched;
    Names images;
    Names keys;
    Match *matches; /* by key */
    size_t match_capacity;
} Finder;

static void finder_free(Finder *finder)
{
    names_free(&finder->images);
    names_free(&finder->keys);
    free(finder->matches);
}

/* The caller frees it. */
static char *key_of(const char *path)
{
    char *key = spelling_of(path, SPELLING_PLAIN);
    if (path_is_image(key))
        key[strlen(key) - strlen(path_extension(key))] = '\0';
    return key;
}

static const char *after_slash(const char *path)
{
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

static Status remember_image(void *context, const char *path, const char *name)
{
    Finder *finder = context;
    if (!path_is_image(path))
        return STATUS_OK;
    Match match = {.image = names_add(&finder->images, name), .rival = -1};
    char *rooted = path_join(path_name(finder->root), name);
    char *stem = key_of(rooted);
    free(rooted);
    for (const char *key = stem; key; key = after_slash(key), match.depth++) {
        int known = finder->keys.count;
        int number = names_add(&finder->keys, key);
        finder->matches =
            memory_grow(finder->matches, &finder->match_capacity, (size_t)known + 1, sizeof match);
        if (number == known || match.depth < finder->matches[number].depth)
            finder->matches[number] = match;
        else if (match.depth == finder->matches[number].depth)
            finder->matches[number].rival = match.image;
    }
    free(stem);
    return STATUS_OK;
}

/* Whether it starts from somewhere else, so that its folders may tell nothing about those here. */
static bool is_foreign(const char *name)
{
    bool has_drive = isalpha((unsigned char)name[0]) && name[1] == ':';
    return name[0] == '/' || has_drive || text_after(name, "~/") || text_after(name, "../") ||
           strstr(name, "://");
}

static Status search(Finder *finder, const char *name, const Match **match)
{
    if (!finder->searched)
        TRY(walk_files(finder->root, remember_image, finder));
    finder->searched = true;
    char *stem = key_of(name);
    bool foreign = is_foreign(name);
    *match = NULL;
    for (const char *key = stem; key && !*match; key = foreign || finder->nested ? after_slash(key) : NULL) {
        int number = names_find(&finder->keys, key);
        /* val/1.jpg is not train/1.jpg. */
        bool fits = number >= 0 && (key == stem || foreign || finder->matches[number].depth <= 1);
        *match = fits ? &finder->matches[number] : NULL;
    }
    free(stem);
    return STATUS_OK;
}

/* With forward slashes, no spaces around it and no "./" in front. The caller frees it. */
static char *tidy_name(const char *written)
{
    written += strspn(written, " ");
    while (written[0] == '.' && (written[1] == '/' || written[1] == '\\'))
        written += 2;
    char *name = string_copy(written);
    spelling_use_slashes(name);
    spelling_trim_end(name, " ");
    return name;
}

/* A name with a space or a letter beyond ASCII may be stored under other bytes. */
static bool has_other_spellings(const char *name)
{
    while (isgraph((unsigned char)*name))
        name++;
    return *name != '\0';
}

static Status find_one(Finder *finder, const char *list, Mention *mention)
{
    char *name = tidy_name(mention->name);
    const Match *match = NULL;
    Status status = STATUS_OK;
    /* Where names are exact, a file of the same name in a deeper folder is some other picture. */
    bool whole = finder->exact && path_is_image(name);
    if (folders_has_file(finder->root, name))
        mention->found = string_copy(name[0] == '/' ? path_within(name, finder->root) : name);
    else if (!whole || has_other_spellings(name))
        status = search(finder, name, &match);
    free(name);
    if (match && whole && match->depth > 1)
        return STATUS_OK;
    if (match && match->rival >= 0)
        return FAIL(STATUS_BAD_INPUT, "%s:%d: \"%s\" could be %s or %s in %s; write the whole name", list,
                    mention->line, mention->name, finder->images.items[match->image],
                    finder->images.items[match->rival], finder->root);
    if (match)
        mention->found = string_copy(finder->images.items[match->image]);
    return status;
}

/* Of `wanted` names, spread over the list. */
static void foresee(const char *root, const Mention *mentions, size_t count, size_t wanted)
{
    FolderListing names = {0};
    for (size_t i = 0; i < wanted && path_is_remote(root); i++)
        folder_listing_add(&names, tidy_name(mentions[i * count / wanted].name));
    mount_foresee(root, names.names, names.count);
    folder_listing_free(&names);
}

/* How many of a few names, spread over the list, are found. */
static int count_hits(Finder *finder, const Mention *mentions, size_t count)
{
    int hits = 0;
    size_t trials = MIN(count, TRIAL_NAMES);
    foresee(finder->root, mentions, count, finder->exact ? trials : 0);
    for (size_t i = 0; i < trials; i++) {
        char *name = tidy_name(mentions[i * count / trials].name);
        const Match *match = NULL;
        if (finder->exact)
            hits += folders_has_file(finder->root, name) &&
                    (name[0] != '/' || path_within(name, finder->root) != name);
        else if (search(finder, name, &match) == STATUS_OK)
            hits += match != NULL;
        free(name);
    }
    return hits;
}

/* Takes `name` over. */
static void add_folder(Names *folders, const char *base, char *name)
{
    char *folder = path_absolute(name, base);
    if (folder_exists(folder))
        names_add(folders, folder);
    free(folder);
    free(name);
}

/* For train.csv these include train/ and images/train/, and for instances_val2017.json, val2017/. */
static void add_folders_in(Names *folders, const char *base, const char *list)
{
    static const char *const usual[] = {"images", "Images", "JPEGImages", "img", "imgs"};
    char *stem = path_stem(list);
    char *head = string_format("%.*s", (int)strcspn(stem, "_"), stem);
    const char *own[] = {stem, strrchr(stem, '_') ? strrchr(stem, '_') + 1 : stem, head};
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        if (!own[i][0] || own[i][0] == '~')
            continue;
        add_folder(folders, base, string_copy(own[i]));
        add_folder(folders, base, string_format("images/%s", own[i]));
        add_folder(folders, base, string_format("%s_images", own[i]));
    }
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        add_folder(folders, base, string_copy(usual[i]));
    free(head);
    free(stem);
}

/* The likeliest first. Returns how many may be searched: the folder above the list's could hold anything. */
static int list_folders(Names *folders, const char *images, const char *list)
{
    char *base = images[0] ? string_copy(images) : path_folder(list);
    char *above = path_folder(base);
    add_folders_in(folders, base, list);
    names_add(folders, base);
    if (!images[0])
        add_folders_in(folders, above, list);
    int searchable = folders->count;
    if (!images[0])
        names_add(folders, above);
    free(above);
    free(base);
    return searchable;
}

static Finder choose_root(const Names *folders, int searchable, const Mention *mentions, size_t count)
{
    Finder best = {.root = folders->items[0], .exact = true};
    int most = 0;
    for (int i = 0; i < folders->count; i++) {
        Finder finder = {.root = folders->items[i], .exact = true};
        int hits = count_hits(&finder, mentions, count);
        if (hits > most) {
            best = finder;
            most = hits;
        }
    }
    /* Absolute names that lead to files need no search, wherever those lie. */
    bool found = most > 0 || (count > 0 && mentions[0].name[0] == '/' && file_exists(mentions[0].name));
    for (int i = 0; !found && i < 2 * searchable; i++) {
        Finder finder = {.root = folders->items[i % searchable], .nested = i >= searchable};
        if (count_hits(&finder, mentions, count) > 0)
            return finder;
        finder_free(&finder);
    }
    return best;
}

static Status report_missing(const char *list, const char *root, const Mention *mentions, size_t count)
{
    const Mention *first = NULL;
    size_t missing = 0;
    for (const Mention *mention = mentions; mention < mentions + count; mention++) {
        if (!mention->found && missing++ == 0)
            first = mention;
    }
    if (!first)
        return STATUS_OK;
    if (missing == count)
        return FAIL(
            STATUS_BAD_INPUT,
            "%s:%d: there is no image \"%s\" in %s, nor any other that the file names; set data.images to "
            "the folder that holds them",
            list, first->line, first->name, root);
    stage_notice("%s: left out %s of %s entries whose image is not in %s; the first is \"%s\" on line %d",
                 path_brief(list), text_count((int64_t)missing).text, text_count((int64_t)count).text,
                 path_brief(root), first->name, first->line);
    return STATUS_OK;
}

Status finder_find(Catalog *catalog, const char *list, Mention *mentions, size_t count)
{
    const char *images = catalog->settings->data.images;
    if (images[0] && !folder_exists(images))
        return FAIL(STATUS_BAD_INPUT, "%s is not a folder; set data.images to the one that holds the images",
                    images);
    Names folders = {0};
    int searchable = list_folders(&folders, images, list);
    Finder finder = choose_root(&folders, searchable, mentions, count);
    catalog_set_root(catalog, finder.root);
    if (finder.nested)
        stage_notice(
            "%s: names such as \"%s\" are looked for in %s without their leading folders; if the images "
            "are elsewhere, set data.images",
            path_brief(list), mentions[0].name, path_brief(finder.root));

    foresee(finder.root, mentions, count, finder.exact ? count : 0);
    Status status = STATUS_OK;
    for (size_t i = 0; status == STATUS_OK && i < count; i++) {
        stage_beat();
        status = find_one(&finder, list, &mentions[i]);
    }
    if (status == STATUS_OK)
        status = report_missing(list, finder.root, mentions, count);
    finder_free(&finder);
    names_free(&folders);
    return status;
}
