/* Lists the images and the XML files, from neighbouring folders if need be, and matches their names. */
#include "tasks/detect/loader/pairs.h"

#include <stdlib.h>
#include <string.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "ipc/stage/beat.h"
#include "ipc/stage/notice.h"
#include "loader/datasets/names.h"
#include "loader/datasets/spelling.h"
#include "loader/datasets/walk.h"

enum { NONE = -1, MAX_LIST_BYTES = 1000 * 1000 * 1000, MAX_LINE_BYTES = 2 * PATH_MAX, MAX_HINTS = 10 };

typedef enum { SIDE_IMAGES, SIDE_XML, SIDE_COUNT } Side;

/* Parts of the words by which people name the folder of each side. */
static const char *const hints[SIDE_COUNT][MAX_HINTS] = {
    [SIDE_IMAGES] = {"image", "img", "jpeg", "jpg", "png", "photo", "pic", "frame"},
    [SIDE_XML] = {"ann", "label", "xml", "voc", "box", "outputs", "gt", "truth"},
};

/* Ever looser ways to tell a file: by its folders and stem; the same without words such as "images" and
 * "labels"; by its stem. */
typedef enum { FIT_EXACT, FIT_ALIKE, FIT_STEM, FIT_COUNT } Fit;

typedef struct {
    int file;
    int rival; /* another that fits as well, or NONE */
    Fit fit;
} Match;

/* The files of one side. */
typedef struct {
    char *root;
    bool named; /* by the user, who therefore means all of them */
    Names files;
} Shelf;

typedef struct {
    Shelf shelves[SIDE_COUNT];
    Names keys;     /* of the images */
    Match *matches; /* by key */
    size_t match_capacity;
    Match *annotations; /* by image */
    Pairs *pairs;
} Search;

/* ---- Names ---- */

static bool hints_at(const char *name, Side side)
{
    for (size_t i = 0; i < MAX_HINTS && hints[side][i]; i++)
        if (strcasestr(name, hints[side][i]))
            return true;
    return false;
}

/* What is left of folders' names without the words that hint at a side. The caller frees it. */
static char *without_hints(const char *folders)
{
    static const char separators[] = "/_-. ";
    Text kept = {0};
    char *words = spelling_of(folders, SPELLING_CASELESS);
    char *rest = NULL;
    for (char *word = strtok_r(words, separators, &rest); word; word = strtok_r(NULL, separators, &rest))
        if (!hints_at(word, SIDE_IMAGES) && !hints_at(word, SIDE_XML))
            text_add(&kept, "%s ", word);
    free(words);
    return text_take(&kept);
}

static bool is_xml_name(const char *name)
{
    return strcasecmp(path_extension(name), ".xml") == 0;
}

/* "a.jpg", "a.xml", "a.jpg.xml" and "a" have one key. The caller frees it. */
static char *key_of(const char *name, Fit fit)
{
    char *folder = path_folder(name);
    char *alike = without_hints(folder);
    const char *places[FIT_COUNT] = {folder, alike, ""};
    char *written = string_format("%d%s/%s", fit, places[fit], path_name(name));
    char *key = spelling_of(written, fit == FIT_EXACT ? SPELLING_COMPOSED : SPELLING_CASELESS);
    if (is_xml_name(key))
        *strrchr(key, '.') = '\0';
    if (path_is_image(key))
        *strrchr(key, '.') = '\0';
    free(written);
    free(alike);
    free(folder);
    return key;
}

/* ---- Finding the folders ---- */

static Status shelve(void *context, const char *path, const char *name)
{
    (void)path;
    Shelf **shelves = context;
    Side side = is_xml_name(name) ? SIDE_XML : SIDE_IMAGES;
    if (shelves[side] && (side == SIDE_XML || path_is_image(name)))
        names_add(&shelves[side]->files, name);
    return STATUS_OK;
}

/* Either shelf may be NULL. */
static Status fill_shelves(const char *root, Shelf *images, Shelf *xml)
{
    Shelf *shelves[SIDE_COUNT] = {images, xml};
    for (Side side = 0; side < SIDE_COUNT; side++) {
        if (shelves[side]) {
            free(shelves[side]->root);
            shelves[side]->root = string_copy(root);
        }
    }
    return walk_files(root, shelve, shelves);
}

/* Tries the folders beside `folder` that are named for the side, with `below` added to each: first those that
 * are otherwise named like it, as train_labels is like train_images. */
static Status look_beside(const char *folder, const char *below, Side side, Shelf *shelf)
{
    char *parent = path_folder(folder);
    char *own = without_hints(path_name(folder));
    FolderListing listing = {0};
    bool listed = folder_list(parent, &listing) == STATUS_OK;
    Status status = STATUS_OK;
    for (size_t i = 0; listed && i < 2 * listing.count && status == STATUS_OK && !shelf->files.count; i++) {
        bool first_round = i < listing.count;
        const char *name = listing.names[first_round ? i : i - listing.count];
        char *other = without_hints(name);
        char *path = string_format("%s/%s%s", parent, name, below);
        bool fits = first_round ? strcmp(own, other) == 0 : !own[0] || !other[0];
        if (fits && name[0] != '.' && hints_at(name, side) && folder_exists(path))
            status = fill_shelves(path, side == SIDE_IMAGES ? shelf : NULL, side == SIDE_XML ? shelf : NULL);
        free(path);
        free(other);
    }
    folder_listing_free(&listing);
    free(own);
    free(parent);
    return status;
}

/* From images/ to labels/, or from images/train to labels/train. */
static Status look_around(const char *folder, Side side, Shelf *shelf)
{
    TRY(look_beside(folder, "", side, shelf));
    char *parent = path_folder(folder);
    Status status = STATUS_OK;
    if (shelf->files.count == 0 && hints_at(path_name(parent), side == SIDE_XML ? SIDE_IMAGES : SIDE_XML))
        status = look_beside(parent, strrchr(folder, '/'), side, shelf);
    free(parent);
    return status;
}

static Status find_files(Search *search, const char *folder, const char *images_folder)
{
    Shelf *images = &search->shelves[SIDE_IMAGES];
    TRY(fill_shelves(folder, images_folder[0] ? NULL : images, &search->shelves[SIDE_XML]));
    for (Side side = 0; side < SIDE_COUNT; side++)
        search->shelves[side].named = search->shelves[side].files.count > 0;
    if (images_folder[0])
        TRY(fill_shelves(images_folder, images, NULL));
    for (Side side = images_folder[0] ? SIDE_XML : SIDE_IMAGES; side < SIDE_COUNT; side++)
        if (search->shelves[side].files.count == 0)
            TRY(look_around(folder, side, &search->shelves[side]));
    if (images->files.count == 0)
        return FAIL(STATUS_BAD_INPUT,
                    "there are no images in %s; set data.images to the folder that holds them",
                    images_folder[0] ? images_folder : folder);
    return STATUS_OK;
}

/* The folder above ImageSets, or else the list's own. The caller frees it. */
static char *folder_of_list(const char *list)
{
    char *folder = path_folder(list);
    char *sets = NULL;
    for (char *at = folder; (at = strcasestr(at, "/ImageSets")); at++)
        sets = at;
    if (sets && sets > folder)
        *sets = '\0';
    return folder;
}

/* ---- Matching ---- */

static void offer(Match *match, int file, Fit fit)
{
    if (fit < match->fit)
        *match = (Match){file, NONE, fit};
    else if (fit == match->fit)
        match->rival = file;
}

static void index_images(Search *search)
{
    const Names *images = &search->shelves[SIDE_IMAGES].files;
    search->annotations = memory_new((size_t)images->count, sizeof(Match));
    for (int image = 0; image < images->count; image++) {
        stage_beat();
        search->annotations[image] = (Match){NONE, NONE, FIT_COUNT};
        for (Fit fit = 0; fit < FIT_COUNT; fit++) {
            char *key = key_of(images->items[image], fit);
            int known = search->keys.count;
            int number = names_add(&search->keys, key);
            search->matches =
                memory_grow(search->matches, &search->match_capacity, (size_t)known + 1, sizeof(Match));
            if (number == known)
                search->matches[number].fit = FIT_COUNT;
            offer(&search->matches[number], image, fit);
            free(key);
        }
    }
}

static Match look_up(const Search *search, const char *name, Fit fit)
{
    char *key = key_of(name, fit);
    int number = names_find(&search->keys, key);
    free(key);
    return number == NONE ? (Match){NONE, NONE, FIT_COUNT} : search->matches[number];
}

static Match find_image(const Search *search, const char *name)
{
    Match image = {.file = NONE};
    for (Fit fit = 0; fit < FIT_COUNT && image.file == NONE; fit++)
        image = look_up(search, name, fit);
    return image;
}

static Status fail_for_rivals(const char *name, const Shelf *shelf, Match match)
{
    return FAIL(STATUS_BAD_INPUT, "%s could go with %s or %s in %s; rename or remove one of them", name,
                shelf->files.items[match.file], shelf->files.items[match.rival], shelf->root);
}

static Status match_annotations(Search *search)
{
    const Shelf *xml = &search->shelves[SIDE_XML];
    for (int file = 0; file < xml->files.count; file++) {
        stage_beat();
        Match image = find_image(search, xml->files.items[file]);
        if (image.rival != NONE && image.fit != FIT_STEM)
            return fail_for_rivals(xml->files.items[file], &search->shelves[SIDE_IMAGES], image);
        if (image.file != NONE && image.rival == NONE)
            offer(&search->annotations[image.file], file, image.fit);
        else if (xml->named && search->pairs->orphans++ == 0)
            search->pairs->first_orphan = path_join(xml->root, xml->files.items[file]);
    }
    return STATUS_OK;
}

static Status add_pair(Search *search, int image)
{
    const Shelf *xml = &search->shelves[SIDE_XML];
    const char *name = search->shelves[SIDE_IMAGES].files.items[image];
    Match annotation = search->annotations[image];
    if (annotation.rival != NONE)
        return fail_for_rivals(name, xml, annotation);
    Pairs *pairs = search->pairs;
    pairs->items = memory_grow(pairs->items, &pairs->capacity, pairs->count + 1, sizeof(Pair));
    pairs->items[pairs->count++] = (Pair){
        string_copy(name),
        annotation.file == NONE ? NULL : path_join(xml->root, xml->files.items[annotation.file]),
    };
    return STATUS_OK;
}

/* An image that has no XML file is no sample if a namesake has one: VOC keeps its masks so. */
static Status pair_folder(Search *search)
{
    const Shelf *images = &search->shelves[SIDE_IMAGES];
    Names annotated = {0};
    for (int image = 0; image < images->files.count; image++) {
        char *stem = key_of(images->files.items[image], FIT_STEM);
        if (search->annotations[image].file != NONE)
            names_add(&annotated, stem);
        free(stem);
    }
    Status status = STATUS_OK;
    for (int image = 0; image < images->files.count && status == STATUS_OK; image++) {
        char *stem = key_of(images->files.items[image], FIT_STEM);
        if (search->annotations[image].file != NONE ||
            (images->named && names_find(&annotated, stem) == NONE))
            status = add_pair(search, image);
        free(stem);
    }
    names_free(&annotated);
    return status;
}

/* ---- Lists ---- */

static char *tidy_line(char *line)
{
    spelling_use_slashes(line);
    spelling_trim_end(line, " \t\v\f\r\"");
    return line + strspn(line, " \t\"");
}

/* A path may start above the root, or on another machine. */
static Match find_listed(const Search *search, const char *name)
{
    for (const char *rest = name; strchr(rest, '/'); rest = strchr(rest, '/') + 1) {
        Match image = look_up(search, rest, FIT_EXACT);
        if (image.file != NONE)
            return image;
    }
    return find_image(search, name);
}

/* A name may hold spaces, or be followed by a flag or its XML file. A # at the start makes the line a
 * comment, unless it is part of the image's name. */
static Match find_entry(const Search *search, const char *line)
{
    char *first = string_format("%.*s", (int)strcspn(line, " \t"), line);
    bool names_both = is_xml_name(line) && path_is_image(first);
    Match image = find_listed(search, names_both ? first : line);
    if (image.file == NONE)
        image = find_listed(search, first);
    free(first);
    const Names *images = &search->shelves[SIDE_IMAGES].files;
    if (line[0] == '#' && image.file != NONE && !strchr(images->items[image.file], '#'))
        image.file = NONE;
    return image;
}

static Status pair_lines(Search *search, const char *list, char *text)
{
    const Shelf *images = &search->shelves[SIDE_IMAGES];
    int64_t missing = 0;
    const char *first_missing = NULL;
    int first_line = 0;
    for (int number = 1; text; number++) {
        const char *line = tidy_line(strsep(&text, "\n"));
        if (!line[0])
            continue;
        if (strlen(line) > MAX_LINE_BYTES)
            return FAIL(STATUS_BAD_INPUT,
                        "%s:%d: the line is too long to name an image; is it the right file?", list, number);
        Match image = find_entry(search, line);
        if (image.file != NONE && image.rival != NONE)
            return FAIL(STATUS_BAD_INPUT, "%s:%d: \"%s\" could be %s or %s in %s; write its folder too", list,
                        number, line, images->files.items[image.file], images->files.items[image.rival],
                        images->root);
        if (image.file != NONE) {
            TRY(add_pair(search, image.file));
        } else if (line[0] != '#' && missing++ == 0) {
            first_missing = line;
            first_line = number;
        }
    }
    if (missing == 0 && search->pairs->count == 0)
        return FAIL(STATUS_BAD_INPUT, "%s is empty; write the name of an image on each line", list);
    if (search->pairs->count == 0)
        return FAIL(STATUS_BAD_INPUT,
                    "%s:%d: there is no image \"%.200s\" in %s, nor any other that the file names; set "
                    "data.images to the folder that holds them",
                    list, first_line, first_missing, images->root);
    if (missing > 0)
        stage_notice("%s: left out entries whose image is not in %s (%s); the first is \"%.200s\" on line %d",
                     path_brief(list), path_brief(images->root), text_count(missing).text, first_missing,
                     first_line);
    return STATUS_OK;
}

static Status pair_list(Search *search, const char *list)
{
    char *text = NULL;
    TRY(encoding_read(list, MAX_LIST_BYTES, &text, NULL));
    search->pairs->orphans = 0; /* the list says what is wanted */
    Status status = pair_lines(search, list, text);
    free(text);
    return status;
}

static Status match_files(Search *search, const DataSettings *data, const char *path)
{
    bool is_list = !folder_exists(path);
    if (is_list && (is_xml_name(path) || path_is_image(path)))
        return FAIL(STATUS_BAD_INPUT,
                    "%s is a single file; name a folder, a list of images or a COCO JSON file", path);
    char *folder = is_list ? folder_of_list(path) : string_copy(path);
    Status status = find_files(search, folder, data->images);
    free(folder);
    TRY(status);
    search->pairs->root = string_copy(search->shelves[SIDE_IMAGES].root);
    index_images(search);
    return match_annotations(search);
}

static void search_free(Search *search)
{
    for (Side side = 0; side < SIDE_COUNT; side++) {
        free(search->shelves[side].root);
        names_free(&search->shelves[side].files);
    }
    names_free(&search->keys);
    free(search->matches);
    free(search->annotations);
}

Status pairs_find(const DataSettings *data, const char *path, Pairs *pairs)
{
    *pairs = (Pairs){0};
    Search search = {.pairs = pairs};
    Status status = match_files(&search, data, path);
    if (status == STATUS_OK)
        status = folder_exists(path) ? pair_folder(&search) : pair_list(&search, path);
    search_free(&search);
    return status;
}

bool pairs_exist(const DataSettings *data, const char *path)
{
    Pairs pairs = {0};
    Search search = {.pairs = &pairs};
    match_files(&search, data, path);
    bool exist = false;
    for (int image = 0; search.annotations && image < search.shelves[SIDE_IMAGES].files.count; image++)
        exist |= search.annotations[image].file != NONE;
    search_free(&search);
    pairs_free(&pairs);
    return exist;
}

void pairs_free(Pairs *pairs)
{
    for (size_t i = 0; i < pairs->count; i++) {
        free(pairs->items[i].image);
        free(pairs->items[i].annotation);
    }
    free(pairs->items);
    free(pairs->root);
    free(pairs->first_orphan);
}
