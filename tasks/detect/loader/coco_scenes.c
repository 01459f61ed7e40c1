/* Reads the boxes of COCO's annotations, and keeps the ids that predictions must be given under. */
#include "tasks/detect/loader/coco_scenes.h"

#include <assert.h>
#include <stdlib.h>

#include "base/memory.h"
#include "ipc/control.h"
#include "loader/datasets/coco.h"
#include "loader/datasets/coordinates.h"
#include "tasks/detect/loader/scenes.h"

/* The fields of an annotation, in the order in which they are asked for. */
enum {
    FIELD_IMAGE,
    FIELD_CATEGORY,
    FIELD_BOX,
    FIELD_CROWD,
    FIELD_IGNORE,
    FIELD_CVAT_TURN,
    FIELD_TURN,
    FIELD_AREA
};

typedef struct {
    BoxFormat format;
    Sightings sightings; /* by the numbers of the ids */
} Gathered;

static Status find_all_images(Coco *coco, Catalog *catalog)
{
    for (int i = 0; i < coco->images.defined; i++)
        coco->images.entries[i].used = true;
    return coco_find_images(coco, catalog);
}

/* ---- Boxes ---- */

static bool is_set(const char *flag)
{
    return flag && strcmp(flag, "0") != 0;
}

/* An annotation with no box counts as an empty one. */
static Status take_sighting(void *context, const Record *record)
{
    Coco *coco = context;
    Gathered *gathered = coco->gathered;
    const char *text = record->fields[FIELD_BOX];
    float numbers[4] = {0};
    for (size_t i = 0; text && i < COUNT_OF(numbers); i++)
        if (!coordinates_parse_number(&text, &numbers[i]) || (i == COUNT_OF(numbers) - 1 && *text))
            return FAIL(STATUS_BAD_INPUT,
                        "\"bbox\" holds \"%.60s\"; write [left, top, width, height] in pixels",
                        record->fields[FIELD_BOX]);
    Object object = {
        .box = scenes_box_of(numbers, gathered->format),
        .class_number = coco_use(&coco->categories, record->fields[FIELD_CATEGORY], record->line),
        .kind = is_set(record->fields[FIELD_CROWD])    ? OBJECT_CROWD
                : is_set(record->fields[FIELD_IGNORE]) ? OBJECT_DIFFICULT
                                                       : OBJECT_PLAIN,
    };
    const char *turn = record->fields[record->fields[FIELD_CVAT_TURN] ? FIELD_CVAT_TURN : FIELD_TURN];
    Sighting sighting = {coco_use(&coco->images, record->fields[FIELD_IMAGE], record->line), object,
                         .degrees = scenes_parse_angle(turn)};
    const char *area = record->fields[FIELD_AREA];
    sighting.has_area = area && coordinates_parse_number(&area, &sighting.area);
    sightings_add(&gathered->sightings, sighting, coco->path, record->line);
    return STATUS_OK;
}

/* As Python sorts them: numbers by value, and text by its characters. */
static int by_id(const void *left, const void *right, void *context)
{
    const CocoRegister *images = context;
    int32_t a = (*(Shot *const *)left)->image;
    int32_t b = (*(Shot *const *)right)->image;
    if (images->entries[a].numeric_id != images->entries[b].numeric_id)
        return images->entries[a].numeric_id ? -1 : 1;
    double gap = images->entries[a].numeric_id
                     ? strtod(images->ids.items[a], NULL) - strtod(images->ids.items[b], NULL)
                     : 0;
    return gap < 0 ? -1 : gap > 0 ? 1 : strcmp(images->ids.items[a], images->ids.items[b]);
}

static void rank_by_id(const CocoRegister *images, Shot *shots, size_t count)
{
    Shot **sorted = memory_new(count, sizeof(Shot *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = &shots[i];
    qsort_r(sorted, count, sizeof(Shot *), by_id, (void *)images);
    for (size_t i = 0; i < count; i++)
        sorted[i]->rank = (int32_t)i;
    free(sorted);
}

/* The images that were found, in the file's order, each under the number of its id. The caller frees them. */
static Shot *list_shots(const Coco *coco, size_t *count)
{
    CocoEntry **images = coco_in_file_order(&coco->images);
    Shot *shots = memory_new((size_t)coco->images.defined, sizeof *shots);
    *count = 0;
    for (int i = 0; i < coco->images.defined; i++) {
        const CocoEntry *image = images[i];
        if (coco->mentions[i].found)
            shots[(*count)++] = (Shot){(int32_t)(image - coco->images.entries), coco->mentions[i].found,
                                       .frame = {image->frame[0], image->frame[1]}};
    }
    free(images);
    rank_by_id(&coco->images, shots, *count);
    return shots;
}

static Status read_scenes(Coco *coco, Catalog *catalog)
{
    static const RecordSection annotations = {
        "annotations",
        {"image_id", "category_id", "bbox", "iscrowd", "ignore", "attributes.rotation", "rotation", "area"},
        2,
        take_sighting};
    TRY(coco_read(coco, &annotations));
    TRY(scenes_list_classes(catalog));
    TRY(coco_number_classes(coco, catalog, scenes_class));
    TRY(find_all_images(coco, catalog));
    int32_t *classes = memory_new((size_t)coco->categories.defined, sizeof *classes);
    for (int i = 0; i < coco->categories.defined; i++)
        classes[i] = coco->categories.entries[i].number;
    size_t count = 0;
    Shot *shots = list_shots(coco, &count);
    const Gathered *gathered = coco->gathered;
    Status status = scenes_to_samples(&gathered->sightings, classes, shots, count, coco->path, catalog);
    free(shots);
    free(classes);
    return status;
}

/* ---- Images to predict on ---- */

/* Appends one of a row's "ids": that of the entry, or none for -1. */
static Status add_id(const Coco *coco, const CocoRegister *all, int number, Text *ids)
{
    size_t start = ids->length;
    if (number >= 0 && all->entries[number].numeric_id) {
        text_add(ids, "%s", all->ids.items[number]);
    } else if (number >= 0) {
        json_t *string = control_string(all->ids.items[number]);
        char *quoted = json_dumps(string, JSON_ENCODE_ANY);
        text_add(ids, "%s", quoted);
        free(quoted);
        json_decref(string);
    }
    text_add_bytes(ids, "", 1);
    if (ids->length - start > BOXES_ID_BYTES)
        return FAIL(STATUS_BAD_INPUT, "%s:%d: the %s id is over the limit of %d bytes; shorten it",
                    coco->path, all->entries[number].line, all->what, BOXES_ID_BYTES - 1);
    return STATUS_OK;
}

/* Of merged categories, the first stands for the class. */
static Status add_class_ids(const Coco *coco, Catalog *catalog, Text *ids)
{
    int *successors = memory_new((size_t)catalog->classes.count, sizeof(int)); /* of each class's category */
    for (int i = coco->categories.defined - 1; i >= 0; i--) {
        int32_t number = 0;
        if (scenes_class(catalog, coco->categories.entries[i].name, &number) == STATUS_OK && number >= 0)
            successors[number] = i + 1;
    }
    Status status = STATUS_OK;
    for (int i = 0; i < catalog->classes.count && status == STATUS_OK; i++)
        status = add_id(coco, &coco->categories, successors[i] - 1, ids);
    free(successors);
    return status;
}

static Status read_inputs(Coco *coco, Catalog *catalog)
{
    assert(catalog->classes_fixed);
    TRY(coco_read(coco, NULL));
    TRY(find_all_images(coco, catalog));
    size_t count = 0;
    Shot *shots = list_shots(coco, &count);
    Text ids = {0};
    Status status = count > 0 ? add_class_ids(coco, catalog, &ids)
                              : FAIL(STATUS_BAD_INPUT, "%s names no images", coco->path);
    for (size_t i = 0, shared = ids.length; i < count && status == STATUS_OK; i++) {
        ids.length = shared;
        status = add_id(coco, &coco->images, shots[i].image, &ids);
        catalog_add(catalog, shots[i].name, ids.data, ids.length);
    }
    free(shots);
    text_free(&ids);
    return status;
}

Status coco_list_scenes(Catalog *catalog, const char *path)
{
    Gathered gathered = {.format = catalog->settings->tasks.detect.data.box_format};
    Coco coco = coco_open(path, &gathered);
    Status status = read_scenes(&coco, catalog);
    coco_close(&coco);
    sightings_free(&gathered.sightings);
    return status;
}

Status coco_list_inputs(Catalog *catalog, const char *path)
{
    Coco coco = coco_open(path, NULL);
    Status status = read_inputs(&coco, catalog);
    coco_close(&coco);
    return status;
}
