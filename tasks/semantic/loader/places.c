/* Tells folders by their names. */
#include "tasks/semantic/loader/places.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"

enum { MOST_CLIMBS = 3 };

/* Likeliest first, and a word before any that it starts with. */
static const char *const IMAGE_WORDS[] = {"JPEGImages", "leftImg8bit", "images", "image",
                                          "imgs",       "img",         NULL};
static const char *const MASK_WORDS[] = {"masks",
                                         "mask",
                                         "SegmentationClassPNG",
                                         "SegmentationClass",
                                         "gtFine",
                                         "gtCoarse",
                                         "labels",
                                         "label",
                                         "annotations",
                                         "annot",
                                         "ann",
                                         "segmentations",
                                         "ground_truth",
                                         "gt",
                                         NULL};

/* The folder of that name in any case, or NULL. */
static char *find_child(const char *folder, const char *name)
{
    FolderListing listing;
    if (folder_list(folder, &listing) != STATUS_OK)
        return NULL;
    char *found = NULL;
    for (size_t i = 0; i < listing.count && !found; i++) {
        char *path = path_join(folder, listing.names[i]);
        if (strcasecmp(listing.names[i], name) == 0 && folder_exists(path))
            found = string_copy(path);
        free(path);
    }
    folder_listing_free(&listing);
    return found;
}

static char *find_any_child(const char *folder, const char *const *names)
{
    char *found = NULL;
    for (; *names && !found; names++)
        found = find_child(folder, *names);
    return found;
}

/* With "masks": "images" gives "masks", "train_images" "train_masks", and "train" "train" + joint + "masks".
 */
static char *name_for_masks(const char *name, const char *joint, const char *word)
{
    for (const char *const *own = IMAGE_WORDS; *own; own++) {
        const char *at = strcasestr(name, *own);
        if (at)
            return string_format("%.*s%s%s", (int)(at - name), name, word, at + strlen(*own));
    }
    return string_format("%s%s%s", name, joint, word);
}

/* The folder `below` the one of that name in `parent`, or NULL. Takes over `name`. */
static char *find_below(const char *parent, char *name, const char *below)
{
    char *child = find_child(parent, name);
    char *path = child ? string_format("%s%s", child, below) : NULL;
    free(child);
    free(name);
    if (path && folder_exists(path))
        return path;
    free(path);
    return NULL;
}

/* The same for a folder of masks that is named after `name`, or just as the one word that the user gave. */
static char *find_sibling(const char *parent, const char *name, const char *below, const char *const *words)
{
    static const char *const joints[] = {"_", "-", ""};
    char *found = words == MASK_WORDS ? NULL : find_below(parent, string_copy(words[0]), below);
    for (; *words; words++)
        for (size_t i = 0; i < COUNT_OF(joints) && !found; i++)
            found = find_below(parent, name_for_masks(name, joints[i], *words), below);
    return found;
}

/* The same path as that of the images but for one of its last few parts; or NULL. */
static char *find_parallel(const char *images, const char *const *words)
{
    char *found = NULL;
    char *folder = string_copy(images);
    for (int climbs = 0; climbs < MOST_CLIMBS && !found; climbs++) {
        char *parent = path_folder(folder);
        found = find_sibling(parent, path_name(folder), images + strlen(folder), words);
        free(folder);
        folder = parent;
    }
    free(folder);
    return found;
}

/* Read as one, they would have a run train on what it is to be scored on. */
static Status refuse_splits(const char *images)
{
    char *training = find_any_child(images, (const char *const[]){"train", "training", NULL});
    char *other = find_any_child(images, (const char *const[]){"val", "valid", "validation", "test", NULL});
    Status status = training && other
                        ? FAIL(STATUS_BAD_INPUT, "%s holds several splits; name one, such as %s or %s",
                               images, training, other)
                        : STATUS_OK;
    free(training);
    free(other);
    return status;
}

static Status find_for_list(const DataSettings *data, const char *list, const char *const *words,
                            Places *places)
{
    char *folder = path_folder(list);
    for (int climbs = 0; climbs < MOST_CLIMBS && !places->masks; climbs++) {
        free(places->images);
        places->images = data->images[0] ? string_copy(data->images) : find_any_child(folder, IMAGE_WORDS);
        places->masks = places->images ? find_any_child(folder, words) : NULL;
        char *parent = path_folder(folder);
        free(folder);
        folder = parent;
    }
    free(folder);
    return places->masks
               ? STATUS_OK
               : FAIL(STATUS_BAD_INPUT,
                      "found no folders such as images/ and masks/ near the list %s; set data.images and "
                      "data.masks",
                      list);
}

Status places_find(const DataSettings *data, const char *path, Places *places)
{
    const char *const given[] = {data->masks, NULL};
    const char *const *words = data->masks[0] ? given : MASK_WORDS;
    *places = (Places){0};
    if (file_exists(path))
        return find_for_list(data, path, words, places);

    places->images = find_any_child(path, IMAGE_WORDS);
    places->masks = find_any_child(path, words);
    if (!places->images)
        places->images = string_copy(path);
    if (!places->masks)
        places->masks = find_parallel(places->images, words);
    if (!places->masks && data->masks[0])
        return FAIL(STATUS_BAD_INPUT, "found no folder \"%s\" in or beside %s; check data.masks", data->masks,
                    path);
    if (!places->masks)
        places->masks = string_copy(places->images);
    return refuse_splits(places->images);
}

void places_free(Places *places)
{
    free(places->images);
    free(places->masks);
}
