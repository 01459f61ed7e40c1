/* Joins COCO's images, categories and annotations, which may come in any order and refer to each other by ids
 * of any form. */
#include "loader/datasets/coco.h"

#include <assert.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/path.h"
#include "ipc/stage.h"
#include "loader/datasets/finder.h"
#include "loader/datasets/records.h"
#include "loader/datasets/scenes.h"
#include "loader/datasets/tags.h"

/* The fields of an image or a category, and of an annotation, in the order in which they are asked for. */
enum { FIELD_ID, FIELD_NAME, FIELD_WIDTH, FIELD_HEIGHT };
enum { FIELD_IMAGE, FIELD_CATEGORY, FIELD_BOX, FIELD_CROWD, FIELD_IGNORE, FIELD_CVAT_TURN, FIELD_TURN };

/* An image or a category. */
typedef struct {
    char *name; /* NULL until it is defined */
    int order;  /* among those defined */
    int line;   /* of its definition, or until then of its first use */
    bool used;
    bool numeric_id;
    int32_t number;   /* of its sample or class */
    int32_t frame[2]; /* an image's stated size */
} Entry;

typedef struct {
    const char *what;
    Names ids;
    Entry *entries; /* by the number of the id */
    size_t capacity;
    int defined;
} Register;

typedef struct {
    const char *path;
    BoxFormat format;
    Register images;
    Register categories;
    Mention *mentions;
    int32_t mention_count;
    /* The annotations in one of two forms, by the numbers of their ids. */
    Tags objects;
    Sightings sightings;
} Coco;

static int32_t enter(Register *all, const char *id, int line)
{
    int known = all->ids.count;
    int number = names_add(&all->ids, id);
    if (number == known) {
        all->entries = memory_grow(all->entries, &all->capacity, (size_t)known + 1, sizeof(Entry));
        all->entries[number] = (Entry){.line = line};
    }
    return number;
}

static int32_t use(Register *all, const char *id, int line)
{
    int32_t number = enter(all, id, line);
    all->entries[number].used = true;
    return number;
}

static Status define(Register *all, const Record *record)
{
    const char *id = record->fields[FIELD_ID];
    const char *name = record->fields[FIELD_NAME];
    int32_t number = enter(all, id, record->line);
    Entry *entry = &all->entries[number];
    if (entry->name && strcmp(entry->name, name) != 0)
        return FAIL(STATUS_BAD_INPUT, "%s id %s stands for both \"%s\" and \"%s\"; give each its own",
                    all->what, id, entry->name, name);
    if (entry->name)
        return STATUS_OK;
    entry->name = string_copy(name);
    entry->order = all->defined++;
    entry->line = record->line;
    entry->numeric_id = record->numeric[FIELD_ID];
    entry->frame[0] = scenes_parse_side(record->fields[FIELD_WIDTH]);
    entry->frame[1] = scenes_parse_side(record->fields[FIELD_HEIGHT]);
    return STATUS_OK;
}

static Status take_image(void *context, const Record *record)
{
    return define(&((Coco *)context)->images, record);
}

static Status take_category(void *context, const Record *record)
{
    return define(&((Coco *)context)->categories, record);
}

static Status require_defined(const Coco *coco, const Register *all)
{
    for (int i = 0; i < all->ids.count; i++) {
        if (!all->entries[i].name)
            return FAIL(STATUS_BAD_INPUT,
                        "%s:%d: an annotation has the %s id %s, which the file does not list; "
                        "add the %s or remove the annotation",
                        coco->path, all->entries[i].line, all->what, all->ids.items[i], all->what);
    }
    return STATUS_OK;
}

/* The entries in the order of their definitions. The caller frees the array. */
static Entry **in_file_order(const Register *all)
{
    Entry **ordered = memory_new((size_t)all->defined, sizeof(Entry *));
    for (int i = 0; i < all->defined; i++)
        ordered[all->entries[i].order] = &all->entries[i];
    return ordered;
}

static Status number_classes(const Coco *coco, Catalog *catalog,
                             Status (*number_of)(Catalog *, const char *, int32_t *))
{
    TRY(require_defined(coco, &coco->images));
    TRY(require_defined(coco, &coco->categories));
    Entry **categories = in_file_order(&coco->categories);
    Status status = STATUS_OK;
    for (int i = 0; status == STATUS_OK && i < coco->categories.defined; i++) {
        Entry *category = categories[i];
        if (number_of(catalog, category->name, &category->number) != STATUS_OK && category->used)
            status = FAIL(STATUS_BAD_INPUT, "%s:%d: %s", coco->path, category->line, error_message());
    }
    free(categories);
    return status;
}

/* Looks for the images that are `used`, and numbers them in the file's order. */
static Status find_images(Coco *coco, Catalog *catalog)
{
    Entry **images = in_file_order(&coco->images);
    coco->mentions = memory_new((size_t)coco->images.defined, sizeof(Mention));
    for (int i = 0; i < coco->images.defined; i++) {
        images[i]->number = coco->mention_count;
        if (images[i]->used)
            coco->mentions[coco->mention_count++] =
                (Mention){.name = images[i]->name, .line = images[i]->line};
    }
    free(images);
    return finder_find(catalog, coco->path, coco->mentions, (size_t)coco->mention_count);
}

static Status find_all_images(Coco *coco, Catalog *catalog)
{
    for (int i = 0; i < coco->images.defined; i++)
        coco->images.entries[i].used = true;
    return find_images(coco, catalog);
}

/* With no `annotations`, the file need not have any. */
static Status read_sections(Coco *coco, const RecordSection *annotations)
{
    RecordSection sections[] = {
        {"images", {"id", "file_name", "width", "height"}, 2, take_image},
        {"categories", {"id", "name"}, 2, take_category},
        annotations ? *annotations : (RecordSection){0},
    };
    return records_read(coco->path, sections, COUNT_OF(sections) - !annotations, coco);
}

/* ---- Tags ---- */

static Status take_tag(void *context, const Record *record)
{
    Coco *coco = context;
    tags_add(&coco->objects, use(&coco->images, record->fields[FIELD_IMAGE], record->line),
             use(&coco->categories, record->fields[FIELD_CATEGORY], record->line));
    return STATUS_OK;
}

static Status read_tags(Coco *coco, Catalog *catalog)
{
    TRY(read_sections(coco, &(RecordSection){"annotations", {"image_id", "category_id"}, 2, take_tag}));
    if (coco->objects.count == 0)
        return FAIL(STATUS_BAD_INPUT, "%s has no annotations; use an instances file", coco->path);
    TRY(number_classes(coco, catalog, catalog_class));
    TRY(find_images(coco, catalog));
    for (Tag *object = coco->objects.items; object < coco->objects.items + coco->objects.count; object++)
        *object =
            (Tag){coco->images.entries[object->image].number, coco->categories.entries[object->value].number};

    int32_t count = coco->mention_count;
    char **names = memory_new((size_t)count, sizeof(char *));
    for (int32_t i = 0; i < count; i++)
        names[i] = coco->mentions[i].found;
    tags_to_samples(&coco->objects, names, count, catalog);
    free(names);
    if (count < coco->images.defined)
        stage_notice("%s: left out images that have no annotation (%s)", path_brief(coco->path),
                     text_count(coco->images.defined - count).text);
    return STATUS_OK;
}

/* ---- Boxes ---- */

static bool is_set(const char *flag)
{
    return flag && strcmp(flag, "0") != 0;
}

static Box box_of(const float n[4], BoxFormat format)
{
    switch (format) {
    case BOX_FORMAT_XYXY:
        return (Box){{n[0], n[1]}, {n[2], n[3]}};
    case BOX_FORMAT_CXCYWH:
        return scenes_box_around(n[0], n[1], n[2], n[3]);
    default:
        return (Box){{n[0], n[1]}, {n[0] + n[2], n[1] + n[3]}};
    }
}

/* An annotation with no box counts as an empty one. */
static Status take_sighting(void *context, const Record *record)
{
    Coco *coco = context;
    const char *text = record->fields[FIELD_BOX];
    float numbers[4] = {0};
    for (size_t i = 0; text && i < COUNT_OF(numbers); i++)
        if (!scenes_parse_number(&text, &numbers[i]) || (i == COUNT_OF(numbers) - 1 && *text))
            return FAIL(STATUS_BAD_INPUT,
                        "\"bbox\" holds \"%.60s\"; write [left, top, width, height] in pixels",
                        record->fields[FIELD_BOX]);
    Object object = {
        .box = box_of(numbers, coco->format),
        .class_number = use(&coco->categories, record->fields[FIELD_CATEGORY], record->line),
        .kind = is_set(record->fields[FIELD_CROWD])    ? OBJECT_CROWD
                : is_set(record->fields[FIELD_IGNORE]) ? OBJECT_DIFFICULT
                                                       : OBJECT_PLAIN,
    };
    const char *turn = record->fields[record->fields[FIELD_CVAT_TURN] ? FIELD_CVAT_TURN : FIELD_TURN];
    Sighting sighting = {use(&coco->images, record->fields[FIELD_IMAGE], record->line), object,
                         scenes_parse_angle(turn)};
    sightings_add(&coco->sightings, sighting, coco->path, record->line);
    return STATUS_OK;
}

/* The images that were found, in the file's order, each under the number of its id. The caller frees them. */
static Shot *list_shots(const Coco *coco, size_t *count)
{
    Entry **images = in_file_order(&coco->images);
    Shot *shots = memory_new((size_t)coco->images.defined, sizeof *shots);
    *count = 0;
    for (int i = 0; i < coco->images.defined; i++) {
        const Entry *image = images[i];
        if (coco->mentions[i].found)
            shots[(*count)++] = (Shot){(int32_t)(image - coco->images.entries),
                                       coco->mentions[i].found,
                                       {image->frame[0], image->frame[1]}};
    }
    free(images);
    return shots;
}

static Status read_scenes(Coco *coco, Catalog *catalog)
{
    static const RecordSection annotations = {
        "annotations",
        {"image_id", "category_id", "bbox", "iscrowd", "ignore", "attributes.rotation", "rotation"},
        2,
        take_sighting};
    TRY(read_sections(coco, &annotations));
    TRY(scenes_list_classes(catalog));
    TRY(number_classes(coco, catalog, scenes_class));
    TRY(find_all_images(coco, catalog));
    int32_t *classes = memory_new((size_t)coco->categories.defined, sizeof *classes);
    for (int i = 0; i < coco->categories.defined; i++)
        classes[i] = coco->categories.entries[i].number;
    size_t count = 0;
    Shot *shots = list_shots(coco, &count);
    Status status = scenes_to_samples(&coco->sightings, classes, shots, count, coco->path, catalog);
    free(shots);
    free(classes);
    return status;
}

/* ---- Images to predict on ---- */

/* Appends one of a row's "ids": that of the entry, or none for -1. */
static Status add_id(const Coco *coco, const Register *all, int number, Text *ids)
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
    TRY(read_sections(coco, NULL));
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

static void register_free(Register *all)
{
    for (int i = 0; i < all->ids.count; i++)
        free(all->entries[i].name);
    free(all->entries);
    names_free(&all->ids);
}

static Status list_with(Catalog *catalog, const char *path, Status (*read_file)(Coco *, Catalog *))
{
    Coco coco = {.path = path,
                 .format = catalog->settings->data.box_format,
                 .images.what = "image",
                 .categories.what = "category"};
    Status status = read_file(&coco, catalog);
    register_free(&coco.images);
    register_free(&coco.categories);
    for (int32_t i = 0; i < coco.mention_count; i++)
        free(coco.mentions[i].found);
    free(coco.mentions);
    free(coco.objects.items);
    sightings_free(&coco.sightings);
    return status;
}

Status coco_list_tags(Catalog *catalog, const char *path)
{
    return list_with(catalog, path, read_tags);
}

Status coco_list_scenes(Catalog *catalog, const char *path)
{
    return list_with(catalog, path, read_scenes);
}

Status coco_list_inputs(Catalog *catalog, const char *path)
{
    return list_with(catalog, path, read_inputs);
}
