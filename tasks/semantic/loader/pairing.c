/* Lists both folders, and looks each image's stem up among those of the masks. */
#include "tasks/semantic/loader/pairing.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "ipc/stage/notice.h"
#include "loader/datasets/lines.h"
#include "loader/datasets/names.h"
#include "loader/datasets/spelling.h"
#include "loader/datasets/walk.h"
#include "tasks/semantic/loader/places.h"

static const char *const IMAGE_SUFFIXES[] = {"", "_leftImg8bit", "_sat", "_image", "_img"};
/* clang-format off */
static const char *const MASK_SUFFIXES[] = {
    "_mask", "-mask", ".mask", "_Mask", "_masks", "_gtFine_labelIds", "_gtFine_labelTrainIds", "_gtCoarse_labelIds", "",
    "_label", "_labels", "_lab", "_L", "_gt", "_GT", "_seg", "_segmentation", "_Segmentation", NULL};
/* clang-format on */

/* The pictures under a folder. */
typedef struct {
    const char *folder;
    const char *skipped; /* a folder within it, or the folder itself for none */
    Names names;
    Names stems;  /* the names without their extensions, composed */
    int *by_stem; /* a name's number: the first, or that of a PNG */
    size_t capacity;
} Pictures;

typedef struct {
    const char *given_suffix;
    Places places;
    Pictures images;
    Pictures masks;
    int *partners;      /* by image: its mask, or -1 */
    bool *is_taken;     /* by mask */
    const char *suffix; /* of the latest mask that was found */
    Pairing *pairing;
    int64_t singles;
    char *first_single;
} Search;

static bool has_extension(const char *name, const char *extension)
{
    return strcasecmp(path_extension(name), extension) == 0;
}

static char *stem_of(const char *name)
{
    char *stem = spelling_of(name, SPELLING_COMPOSED);
    stem[strlen(stem) -
         (path_is_image(stem) || has_extension(stem, ".gif") ? strlen(path_extension(stem)) : 0)] = '\0';
    return stem;
}

static Status visit(void *context, const char *path, const char *name)
{
    Pictures *pictures = context;
    bool is_skipped =
        strlen(pictures->skipped) > strlen(pictures->folder) && path_within(path, pictures->skipped) != path;
    if (is_skipped || !(path_is_image(name) || has_extension(name, ".gif")))
        return STATUS_OK;
    char *stem = stem_of(name);
    bool is_new = names_find(&pictures->stems, stem) < 0;
    int at = names_add(&pictures->stems, stem);
    int number = names_add(&pictures->names, name);
    pictures->by_stem = memory_grow(pictures->by_stem, &pictures->capacity, (size_t)at + 1, sizeof(int));
    if (is_new || has_extension(name, ".png"))
        pictures->by_stem[at] = number;
    free(stem);
    return STATUS_OK;
}

static int find_picture(const Pictures *pictures, const char *stem)
{
    int at = names_find(&pictures->stems, stem);
    return at < 0 ? -1 : pictures->by_stem[at];
}

static void free_pictures(Pictures *pictures)
{
    names_free(&pictures->names);
    names_free(&pictures->stems);
    free(pictures->by_stem);
}

/* ---- An image's mask ---- */

static bool shares_folder(const Search *search)
{
    return strcmp(search->places.images, search->places.masks) == 0;
}

static int mask_for_stem(Search *search, int image, const char *stem, size_t length)
{
    const char *const given[] = {search->given_suffix, NULL};
    for (const char *const *suffix = given[0][0] ? given : MASK_SUFFIXES; *suffix; suffix++) {
        char *wanted = string_format("%.*s%s", (int)length, stem, *suffix);
        int mask = find_picture(&search->masks, wanted);
        free(wanted);
        if (mask >= 0 && !(shares_folder(search) && mask == image)) {
            search->suffix = *suffix;
            return mask;
        }
    }
    return -1;
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* For "image_7", that of "mask_7". */
static int mask_for_numbered(Search *search, int image, const char *stem)
{
    const char *name = path_name(stem);
    const char *rest = text_after(name, "image") ? text_after(name, "image") : text_after(name, "img");
    if (!rest)
        return -1;
    char *renamed = string_format("%.*smask%s", (int)(name - stem), stem, rest);
    int mask = mask_for_stem(search, image, renamed, strlen(renamed));
    free(renamed);
    return mask;
}

static int find_mask(Search *search, int image)
{
    const char *name = search->images.names.items[image];
    char *stem = stem_of(name);
    int mask = mask_for_stem(search, image, name, strlen(name)); /* as in a.jpg.png */
    for (size_t i = 0; i < COUNT_OF(IMAGE_SUFFIXES) && mask < 0; i++)
        if (ends_with(stem, IMAGE_SUFFIXES[i]))
            mask = mask_for_stem(search, image, stem, strlen(stem) - strlen(IMAGE_SUFFIXES[i]));
    if (mask < 0)
        mask = mask_for_numbered(search, image, stem);
    free(stem);
    return mask;
}

/* ---- The pairs ---- */

static char *name_from_root(const Search *search, const Pictures *pictures, int number)
{
    char *path = path_join(pictures->folder, pictures->names.items[number]);
    char *name = string_copy(path_within(path, search->pairing->root));
    free(path);
    return name;
}

static void note_single(Search *search, const char *name)
{
    if (search->singles++ == 0)
        search->first_single = string_copy(name);
}

static void add_pair(Search *search, int image)
{
    Pairing *pairing = search->pairing;
    if (search->partners[image] < 0) {
        note_single(search, search->images.names.items[image]);
        return;
    }
    pairing->items = memory_grow(pairing->items, &pairing->capacity, pairing->count + 1, sizeof(MaskPair));
    pairing->items[pairing->count++] =
        (MaskPair){name_from_root(search, &search->images, image),
                   name_from_root(search, &search->masks, search->partners[image])};
}

static Status add_listed(void *context, char *line, int number)
{
    (void)number;
    Search *search = context;
    spelling_use_slashes(line);
    char *stem = stem_of(line);
    int image = find_picture(&search->images, stem);
    image = image >= 0 ? image : find_picture(&search->images, path_name(stem));
    free(stem);
    if (image >= 0)
        add_pair(search, image);
    else
        note_single(search, line);
    return STATUS_OK;
}

static void report_unused_masks(const Search *search)
{
    int64_t unused = 0;
    const char *first = NULL;
    for (int at = 0; at < search->masks.stems.count; at++) {
        int mask = search->masks.by_stem[at];
        if (!search->is_taken[mask] && ends_with(search->masks.stems.items[at], search->suffix) &&
            unused++ == 0)
            first = search->masks.names.items[mask];
    }
    if (unused > 0)
        stage_notice("%s: left out masks that have no image (%s); the first is %s",
                     path_brief(search->places.masks), text_count(unused).text, first);
}

static void add_all(Search *search)
{
    for (int image = 0; image < search->images.names.count; image++)
        if (!(shares_folder(search) && search->is_taken[image]))
            add_pair(search, image);
    if (search->pairing->count > 0 && !shares_folder(search))
        report_unused_masks(search);
}

static char *common_folder(const Places *places)
{
    char *root = string_copy(places->images);
    while (strcmp(root, "/") != 0 && strcmp(root, places->masks) != 0 &&
           path_within(places->masks, root) == places->masks) {
        char *parent = path_folder(root);
        free(root);
        root = parent;
    }
    return root;
}

static Status list_pictures(Search *search)
{
    const Places *places = &search->places;
    search->images = (Pictures){.folder = places->images, .skipped = places->masks};
    search->masks = (Pictures){.folder = places->masks, .skipped = places->images};
    TRY(walk_files(places->images, visit, &search->images));
    TRY(walk_files(places->masks, visit, &search->masks));
    search->partners = memory_new((size_t)search->images.names.count + 1, sizeof(int));
    search->is_taken = memory_new((size_t)search->masks.names.count + 1, sizeof(bool));
    for (int image = 0; image < search->images.names.count; image++) {
        search->partners[image] = find_mask(search, image);
        if (search->partners[image] >= 0)
            search->is_taken[search->partners[image]] = true;
    }
    return STATUS_OK;
}

static Status search_for_pairs(Search *search, const DataSettings *data, const char *path)
{
    TRY(places_find(data, path, &search->places));
    TRY(list_pictures(search));
    search->pairing->root = common_folder(&search->places);
    if (file_exists(path))
        TRY(lines_read(path, add_listed, search));
    else
        add_all(search);

    if (search->singles == 0 && search->pairing->count == 0)
        return FAIL(STATUS_BAD_INPUT, "%s holds no images; name a folder that has images/ and masks/", path);
    if (search->pairing->count == 0)
        return FAIL(STATUS_BAD_INPUT,
                    "%s: no image, such as %s, has a mask of its name in %s; set data.masks to the name of "
                    "the masks' "
                    "folder, or data.mask_suffix to what their names add",
                    path, search->first_single, search->places.masks);
    if (search->singles > 0)
        stage_notice("%s: left out images that %s (%s); the first is %s", path_brief(path),
                     file_exists(path) ? "are missing or have no mask" : "have no mask",
                     text_count(search->singles).text, search->first_single);
    return STATUS_OK;
}

Status pairing_find(const Settings *settings, const char *path, Pairing *pairing)
{
    *pairing = (Pairing){0};
    Search search = {.given_suffix = settings->tasks.semantic.data.mask_suffix, .pairing = pairing};
    Status status = search_for_pairs(&search, &settings->data, path);
    places_free(&search.places);
    free_pictures(&search.images);
    free_pictures(&search.masks);
    free(search.partners);
    free(search.is_taken);
    free(search.first_single);
    return status;
}

void pairing_free(Pairing *pairing)
{
    for (size_t i = 0; i < pairing->count; i++) {
        free(pairing->items[i].image);
        free(pairing->items[i].mask);
    }
    free(pairing->items);
    free(pairing->root);
}
