/* Gathers the images of a split, finds the names of the classes, and reads each image's labels. */
#include "tasks/detect/loader/yolo.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "ipc/stage/notice.h"
#include "loader/datasets/finder.h"
#include "loader/datasets/folders.h"
#include "loader/datasets/lines.h"
#include "loader/datasets/spelling.h"
#include "loader/datasets/walk.h"
#include "tasks/detect/loader/yolo_labels.h"
#include "tasks/detect/loader/yolo_sets.h"

enum { LINES_TO_RECOGNISE = 100 };

static const char *const NAMING_FILES[] = {"data.yaml", "dataset.yaml",  "data.yml",        "classes.txt",
                                           "obj.names", "classes.names", "_darknet.labels", NULL};

typedef struct {
    Catalog *catalog;
    const char *path;
    Names images;  /* absolute */
    Names folders; /* those that were listed whole */
    Names used;    /* the label files */
    YoloSets sets; /* the one that `path` is, or whose classes are taken */
    char *namer;   /* where the classes come from */
} Yolo;

static bool is_text_name(const char *path)
{
    return strcasecmp(path_extension(path), ".txt") == 0;
}

/* ---- Images ---- */

/* From a folder of labels, or one that holds both, to that of the images. The caller frees it. */
static char *images_of(const char *folder)
{
    char *within = path_join(folder, "labels");
    char *images = folder_exists(within) ? yolo_images_folder(within) : NULL;
    free(within);
    if (!images)
        images = yolo_images_folder(folder);
    return images ? images : string_copy(folder);
}

static Status add_if_image(void *images, const char *path, const char *name)
{
    if (path_is_image(name))
        names_add(images, path);
    return STATUS_OK;
}

typedef struct {
    bool lacks_data; /* the list's folder has none of that name */
    Mention *items;
    size_t count;
    size_t capacity;
} Mentions;

/* CVAT starts each line with "data/", which is where Darknet would have the export. */
static Status take_mention(void *context, char *line, int number)
{
    Mentions *mentions = context;
    spelling_trim_end(line, "\"");
    line += strspn(line, "\"");
    const char *name = mentions->lacks_data && text_after(line, "data/") ? text_after(line, "data/") : line;
    mentions->items = memory_grow(mentions->items, &mentions->capacity, mentions->count + 1, sizeof(Mention));
    if (line[0] != '#')
        mentions->items[mentions->count++] = (Mention){string_copy(name), .line = number};
    return STATUS_OK;
}

static Status gather_list(Yolo *yolo, const char *list)
{
    char *folder = path_folder(list);
    char *data = path_join(folder, "data");
    Mentions mentions = {.lacks_data = !folder_exists(data)};
    Status status = lines_read(list, take_mention, &mentions);
    if (status == STATUS_OK && mentions.count > 0)
        status = finder_find(yolo->catalog, list, mentions.items, mentions.count);
    for (size_t i = 0; i < mentions.count; i++) {
        Mention *mention = &mentions.items[i];
        char *image = mention->found ? path_absolute(mention->found, catalog_root(yolo->catalog)) : NULL;
        if (image)
            names_add(&yolo->images, image);
        free(image);
        free(mention->found);
        free((char *)mention->name);
    }
    free(mentions.items);
    free(data);
    free(folder);
    return status;
}

static Status gather_place(Yolo *yolo, const char *place)
{
    if (!folder_exists(place))
        return gather_list(yolo, place);
    char *folder = images_of(place);
    names_add(&yolo->folders, folder);
    Status status = walk_files(folder, add_if_image, &yolo->images);
    free(folder);
    return status;
}

static Status gather_sets(Yolo *yolo)
{
    Split split = yolo->catalog->split;
    TRY(yolo_sets_read(yolo->path, &yolo->sets));
    const Names *places = &yolo->sets.places[split];
    if (places->count == 0)
        return FAIL(STATUS_BAD_INPUT, "%s has no `%s`; add a line such as `%s`", yolo->path,
                    split == SPLIT_TRAIN ? "train" : "val",
                    split == SPLIT_TRAIN ? "train: images/train" : "val: images/val");
    for (int i = 0; i < places->count; i++) {
        char *place = NULL;
        TRY(yolo_sets_locate(&yolo->sets, split, places->items[i], &place));
        Status status = gather_place(yolo, place);
        free(place);
        TRY(status);
    }
    return STATUS_OK;
}

/* Makes the folder that holds all the images the catalog's root, and gives the length of its name and slash.
 */
static size_t choose_root(const Yolo *yolo)
{
    const char *first = yolo->images.items[0];
    size_t length = strlen(first);
    for (int i = 0; i < yolo->images.count; i++)
        while (length > 1 && (first[length - 1] != '/' || strncmp(first, yolo->images.items[i], length) != 0))
            length--;
    char *root = string_format("%.*s", length > 1 ? (int)length - 1 : 1, first);
    catalog_set_root(yolo->catalog, root);
    free(root);
    return length;
}

static Status gather(Yolo *yolo)
{
    TRY(yolo_sets_is_named(yolo->path) ? gather_sets(yolo) : gather_place(yolo, yolo->path));
    return yolo->images.count > 0
               ? STATUS_OK
               : FAIL(STATUS_BAD_INPUT, "%s leads to no images; check where it points", yolo->path);
}

/* ---- Classes ---- */

/* LabelImg keeps the names among the labels. The caller frees it. */
static char *find_naming_file(const Yolo *yolo)
{
    const DataSettings *data = &yolo->catalog->settings->data;
    if (data->class_file[0])
        return string_copy(data->class_file);
    char *folder = path_folder(yolo->images.items[0]);
    char *labels = yolo_labels_folder(folder);
    char *found =
        yolo_sets_is_named(data->train) && file_exists(data->train) && strcmp(data->train, yolo->path) != 0
            ? string_copy(data->train)
            : NULL;
    const char *const places[] = {yolo->path, labels, data->train};
    for (size_t i = 0; i < COUNT_OF(places) && !found; i++)
        found = places[i] && places[i][0] ? folders_find_near(places[i], NAMING_FILES) : NULL;
    free(labels);
    free(folder);
    return found;
}

/* With no file of names, those of data.classes or of the checkpoint stand for 0, 1 and so on. */
static void borrow_names(Yolo *yolo)
{
    const ClassList *listed = &yolo->catalog->settings->data.classes;
    if (listed->count > 0 && !isdigit((unsigned char)listed->items[0][0])) {
        for (int i = 0; i < listed->count; i++) {
            char *name = string_format("%.*s", (int)strcspn(listed->items[i], "|"), listed->items[i]);
            yolo_add_class(&yolo->sets.classes, name);
            free(name);
        }
        yolo->namer = string_copy("data.classes");
    } else if (listed->count == 0 && yolo->catalog->classes_fixed) {
        for (int i = 0; i < yolo->catalog->classes.count; i++)
            yolo_add_class(&yolo->sets.classes, yolo->catalog->classes.items[i]);
        yolo->namer = string_copy("the training data");
    }
}

static Status name_classes(Yolo *yolo)
{
    bool has_own = yolo->sets.classes.count > 0 && !yolo->catalog->settings->data.class_file[0];
    yolo->namer = has_own ? string_copy(yolo->path) : find_naming_file(yolo);
    if (has_own)
        return STATUS_OK;
    names_free(&yolo->sets.classes);
    if (yolo->namer && yolo_sets_is_named(yolo->namer)) {
        yolo_sets_free(&yolo->sets);
        TRY(yolo_sets_read(yolo->namer, &yolo->sets));
    } else if (yolo->namer) {
        TRY(yolo_read_classes(yolo->namer, &yolo->sets.classes));
    }
    if (yolo->sets.classes.count == 0) {
        free(yolo->namer);
        yolo->namer = NULL;
        borrow_names(yolo);
    }
    return STATUS_OK;
}

/* ---- Labels ---- */

typedef struct {
    const Names *used;
    int64_t count;
    char *first;
} Orphans;

static Status note_if_orphan(void *context, const char *path, const char *name)
{
    Orphans *orphans = context;
    bool is_label = is_text_name(name) && strcmp(path_name(name), "classes.txt") != 0;
    if (is_label && names_find(orphans->used, path) < 0 && orphans->count++ == 0)
        orphans->first = string_copy(path);
    return STATUS_OK;
}

static Status report_orphans(const Yolo *yolo)
{
    Orphans orphans = {.used = &yolo->used};
    Status status = STATUS_OK;
    for (int i = 0; i < yolo->folders.count && status == STATUS_OK; i++) {
        char *labels = yolo_labels_folder(yolo->folders.items[i]);
        status = labels ? walk_files(labels, note_if_orphan, &orphans) : STATUS_OK;
        free(labels);
    }
    if (orphans.count > 0)
        stage_notice("left out label files that have no image of their name (%s), such as %s",
                     text_count(orphans.count).text, path_brief(orphans.first));
    free(orphans.first);
    return status;
}

static Status read_labels(Yolo *yolo, YoloLabels *labels)
{
    const char *first_bare = NULL;
    int64_t bare = 0;
    for (int image = 0; image < yolo->images.count; image++) {
        char *file = yolo_label_file(yolo->images.items[image]);
        if (!file && bare++ == 0)
            first_bare = yolo->images.items[image];
        Status status = file ? yolo_labels_read(labels, file, image) : STATUS_OK;
        if (file)
            names_add(&yolo->used, file);
        free(file);
        TRY(status);
    }
    if (bare == yolo->images.count)
        return FAIL(STATUS_BAD_INPUT, "%s: no image has a label file; for images/a.jpg, that is labels/a.txt",
                    yolo->path);
    if (bare > 0)
        stage_notice("images that have no label file (%s) count as background, such as %s",
                     text_count(bare).text, path_brief(first_bare));
    return report_orphans(yolo);
}

static Status add_scenes(Yolo *yolo, const YoloLabels *labels)
{
    Names *names = &yolo->sets.classes;
    while (names->count <= labels->highest_class)
        yolo_add_class(names, NULL);
    int32_t *classes = memory_new((size_t)names->count, sizeof *classes);
    Status status = scenes_list_classes(yolo->catalog);
    for (int i = 0; i < names->count && status == STATUS_OK; i++)
        if ((status = scenes_class(yolo->catalog, names->items[i], &classes[i])) != STATUS_OK)
            error_set("%s: %s", yolo->namer ? yolo->namer : yolo->path, error_message());

    size_t root = choose_root(yolo);
    Shot *shots = memory_new((size_t)yolo->images.count, sizeof *shots);
    for (int i = 0; i < yolo->images.count; i++)
        shots[i] =
            (Shot){i, yolo->images.items[i] + root, .frame = {SCENES_IN_FRACTIONS, SCENES_IN_FRACTIONS}};
    if (status == STATUS_OK)
        status = scenes_to_samples(&labels->sightings, classes, shots, (size_t)yolo->images.count, yolo->path,
                                   yolo->catalog);
    free(shots);
    free(classes);
    return status;
}

static Status list_scenes(Yolo *yolo)
{
    TRY(name_classes(yolo));
    YoloLabels labels = {&yolo->catalog->settings->tasks.detect.data, yolo->sets.has_keypoints,
                         yolo->sets.classes.count, .namer = yolo->namer};
    Status status = read_labels(yolo, &labels);
    if (status == STATUS_OK)
        status = add_scenes(yolo, &labels);
    sightings_free(&labels.sightings);
    return status;
}

static Status list_images(Yolo *yolo)
{
    size_t root = choose_root(yolo);
    for (int i = 0; i < yolo->images.count; i++)
        catalog_add(yolo->catalog, yolo->images.items[i] + root, NULL, 0);
    return STATUS_OK;
}

static Status list_with(Catalog *catalog, const char *path, Status (*list)(Yolo *))
{
    char *absolute = path_absolute(path, NULL);
    Yolo yolo = {catalog, .path = absolute};
    Status status = gather(&yolo);
    if (status == STATUS_OK)
        status = list(&yolo);
    names_free(&yolo.images);
    names_free(&yolo.folders);
    names_free(&yolo.used);
    yolo_sets_free(&yolo.sets);
    free(yolo.namer);
    free(absolute);
    return status;
}

Status yolo_list_scenes(Catalog *catalog, const char *path)
{
    return list_with(catalog, path, list_scenes);
}

Status yolo_list_images(Catalog *catalog, const char *path)
{
    return list_with(catalog, path, list_images);
}

/* ---- Telling the layout. A visit that finds a label file ends the search. ---- */

static Status seek_label(void *context, const char *path, const char *name)
{
    (void)context;
    char *label = path_is_image(name) ? yolo_label_file(path) : NULL;
    Status status = label ? STATUS_INTERRUPTED : STATUS_OK;
    free(label);
    return status;
}

static Status seek_listed_label(void *folder, char *line, int number)
{
    char *image = path_absolute(line, folder);
    Status status = number > LINES_TO_RECOGNISE ? STATUS_FAILED : seek_label(NULL, image, image);
    free(image);
    return status;
}

bool yolo_recognises(const char *path)
{
    bool is_folder = folder_exists(path);
    if (!is_folder && !is_text_name(path))
        return yolo_sets_is_named(path);
    char *folder = is_folder ? images_of(path) : path_folder(path);
    bool found = (!is_folder && lines_read(path, seek_listed_label, folder) == STATUS_INTERRUPTED) ||
                 walk_files(folder, seek_label, NULL) == STATUS_INTERRUPTED;
    free(folder);
    return found;
}

bool yolo_holds_validation(const char *path)
{
    YoloSets sets = {0};
    bool holds = yolo_sets_is_named(path) && yolo_sets_read(path, &sets) == STATUS_OK &&
                 sets.places[SPLIT_VAL].count > 0;
    yolo_sets_free(&sets);
    return holds;
}
