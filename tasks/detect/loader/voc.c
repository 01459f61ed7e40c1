/* Reads the objects of each XML file. Only an object's own children count, not the boxes of its parts. */
#include "tasks/detect/loader/voc.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/path.h"
#include "ipc/stage/beat.h"
#include "ipc/stage/notice.h"
#include "loader/datasets/coordinates.h"
#include "tasks/detect/loader/pairs.h"
#include "tasks/detect/loader/scenes.h"
#include "tasks/detect/loader/xml.h"

/* What may be said of a box: its corners, or in roLabelImg's <robndbox> its centre, size and turn. */
enum { X_MIN, Y_MIN, X_MAX, Y_MAX, CENTRE_X, CENTRE_Y, WIDTH, HEIGHT, RADIANS, NUMBERS };
enum { BY_CORNERS = 0xf << X_MIN, BY_CENTRE = 0xf << CENTRE_X };

/* An object so far. */
typedef struct {
    Sighting sighting;
    bool named;
    float numbers[NUMBERS];
    unsigned given; /* a bit for each */
    /* Of the open <attribute>, which is where CVAT writes a turn. */
    bool is_rotation;
    float value;
} Draft;

typedef struct {
    Catalog *catalog;
    Names names; /* of the classes, as they are written */
    Sightings sightings;

    const char *file;
    Shot *shot;
    Draft draft;
} Voc;

static Status take_side(Voc *voc, const XmlElement *element, int axis)
{
    voc->shot->frame[axis] = coordinates_parse_side(element->text);
    return STATUS_OK;
}

static Status take_name(Voc *voc, const XmlElement *element, int unused)
{
    (void)unused;
    voc->draft.named = element->text[0] != '\0';
    if (!voc->draft.named)
        return STATUS_OK;
    int known = voc->names.count;
    voc->draft.sighting.object.class_number = names_add(&voc->names, element->text);
    /* Here the file and line are known. */
    bool must_exist = voc->names.count > known && voc->catalog->classes_fixed;
    return must_exist ? scenes_class(voc->catalog, element->text, &(int32_t){0}) : STATUS_OK;
}

static Status take_flag(Voc *voc, const XmlElement *element, int kind)
{
    const char *text = element->text;
    Object *object = &voc->draft.sighting.object;
    float number = 0;
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "yes") == 0 ||
        (coordinates_parse_number(&text, &number) && number != 0))
        object->kind = kind > object->kind ? kind : object->kind;
    return STATUS_OK;
}

static Status take_number(Voc *voc, const XmlElement *element, int which)
{
    const char *text = element->text;
    if (!text[0])
        return STATUS_OK;
    if (!coordinates_parse_number(&text, &voc->draft.numbers[which]) || *text)
        return FAIL(STATUS_BAD_INPUT, "<%s> is \"%.40s\"; write a number of %s", path_name(element->path),
                    element->text, which == RADIANS ? "radians" : "pixels");
    if (voc->draft.given & 1U << which)
        return FAIL(STATUS_BAD_INPUT, "the object has a second <%s>; give each box its own <object>",
                    path_name(element->path));
    voc->draft.given |= 1U << which;
    return STATUS_OK;
}

static Status take_attribute_name(Voc *voc, const XmlElement *element, int unused)
{
    (void)unused;
    voc->draft.is_rotation = strcasecmp(element->text, "rotation") == 0;
    return STATUS_OK;
}

static Status take_attribute_value(Voc *voc, const XmlElement *element, int unused)
{
    (void)unused;
    voc->draft.value = scenes_parse_angle(element->text);
    return STATUS_OK;
}

static Status take_attribute(Voc *voc, const XmlElement *element, int unused)
{
    (void)element, (void)unused;
    if (voc->draft.is_rotation)
        voc->draft.sighting.degrees = voc->draft.value;
    voc->draft.is_rotation = false;
    voc->draft.value = 0;
    return STATUS_OK;
}

/* An object with no whole box counts as an empty one. */
static Status take_object(Voc *voc, const XmlElement *element, int unused)
{
    (void)unused;
    Draft draft = voc->draft;
    const float *n = draft.numbers;
    bool by_corners = (draft.given & BY_CORNERS) == BY_CORNERS;
    bool by_centre = (draft.given & BY_CENTRE) == BY_CENTRE;
    if ((by_corners || by_centre) && !draft.named)
        return FAIL(STATUS_BAD_INPUT, "the object has no <name>; add its class or remove it");
    if (by_corners) {
        draft.sighting.object.box = (Box){{n[X_MIN], n[Y_MIN]}, {n[X_MAX], n[Y_MAX]}};
    } else if (by_centre) {
        draft.sighting.object.box = scenes_box_around(n[CENTRE_X], n[CENTRE_Y], n[WIDTH], n[HEIGHT]);
        draft.sighting.degrees = (float)(n[RADIANS] / M_PI * HALF_TURN);
    }
    draft.sighting.image = voc->shot->image;
    sightings_add(&voc->sightings, draft.sighting, voc->file, element->line);
    voc->draft = (Draft){0};
    return STATUS_OK;
}

static Status take_element(void *context, const XmlElement *element)
{
    static const struct {
        const char *path;
        Status (*take)(Voc *voc, const XmlElement *element, int which);
        int which;
    } elements[] = {
        {"annotation/size/width", take_side, 0},
        {"annotation/size/height", take_side, 1},
        {"annotation/object/name", take_name, 0},
        {"annotation/object/difficult", take_flag, OBJECT_DIFFICULT},
        {"annotation/object/iscrowd", take_flag, OBJECT_CROWD},
        {"annotation/object/bndbox/xmin", take_number, X_MIN},
        {"annotation/object/bndbox/ymin", take_number, Y_MIN},
        {"annotation/object/bndbox/xmax", take_number, X_MAX},
        {"annotation/object/bndbox/ymax", take_number, Y_MAX},
        {"annotation/object/robndbox/cx", take_number, CENTRE_X},
        {"annotation/object/robndbox/cy", take_number, CENTRE_Y},
        {"annotation/object/robndbox/w", take_number, WIDTH},
        {"annotation/object/robndbox/h", take_number, HEIGHT},
        {"annotation/object/robndbox/angle", take_number, RADIANS},
        {"annotation/object/attributes/attribute/name", take_attribute_name, 0},
        {"annotation/object/attributes/attribute/value", take_attribute_value, 0},
        {"annotation/object/attributes/attribute", take_attribute, 0},
        {"annotation/object", take_object, 0},
    };
    for (size_t i = 0; i < COUNT_OF(elements); i++)
        if (strcmp(element->path, elements[i].path) == 0)
            return elements[i].take(context, element, elements[i].which);
    if (!strchr(element->path, '/') && strcmp(element->path, "annotation") != 0)
        return FAIL(STATUS_BAD_INPUT, "it starts with <%s> and not <annotation>; export it as Pascal VOC",
                    element->path);
    return STATUS_OK;
}

/* In the order of the names, so that no number depends on which image comes first. */
static Status number_classes(const Voc *voc, int32_t *classes)
{
    Names sorted = {0};
    for (int i = 0; i < voc->names.count; i++)
        names_add(&sorted, voc->names.items[i]);
    names_sort(&sorted);
    Status status = STATUS_OK;
    for (int i = 0; i < sorted.count && status == STATUS_OK; i++)
        status =
            scenes_class(voc->catalog, sorted.items[i], &classes[names_find(&voc->names, sorted.items[i])]);
    names_free(&sorted);
    return status;
}

static Status read_pairs(Voc *voc, const Pairs *pairs, const char *path, Shot *shots)
{
    size_t count = 0;
    for (const Pair *pair = pairs->items; pair < pairs->items + pairs->count; pair++) {
        if (!pair->annotation && !voc->catalog->settings->tasks.detect.data.keep_unannotated)
            continue;
        stage_beat();
        voc->file = pair->annotation;
        voc->shot = &shots[count];
        *voc->shot = (Shot){.image = (int32_t)count++, .name = pair->image};
        if (pair->annotation)
            TRY(xml_read(pair->annotation, take_element, voc));
    }
    int32_t *classes = memory_new((size_t)voc->names.count, sizeof *classes);
    Status status = number_classes(voc, classes);
    if (status == STATUS_OK)
        status = scenes_to_samples(&voc->sightings, classes, shots, count, path, voc->catalog);
    free(classes);
    return status;
}

static Status report_unpaired(const DetectData *data, const Pairs *pairs, const char *path)
{
    const Pair *first = NULL;
    size_t bare = 0;
    for (size_t i = 0; i < pairs->count; i++)
        if (!pairs->items[i].annotation && bare++ == 0)
            first = &pairs->items[i];
    if (bare == pairs->count)
        return FAIL(STATUS_BAD_INPUT,
                    "%s has no image with an XML file of the same name; keep those beside the images or in a "
                    "folder such as Annotations, or name a COCO JSON file or YOLO's data.yaml",
                    path);
    if (first && !data->keep_unannotated)
        stage_notice(
            "%s: left out images that have no XML file (%s), such as %s; if they show no object, set "
            "data.keep_unannotated = true",
            path_brief(path), text_count((int64_t)bare).text, first->image);
    if (pairs->orphans > 0)
        stage_notice("left out XML files that have no one image of their name (%s), such as %s",
                     text_count(pairs->orphans).text, path_brief(pairs->first_orphan));
    return STATUS_OK;
}

static Status add_scenes(Catalog *catalog, const Pairs *pairs, const char *path)
{
    TRY(report_unpaired(&catalog->settings->tasks.detect.data, pairs, path));
    TRY(scenes_list_classes(catalog));
    Voc voc = {.catalog = catalog};
    Shot *shots = memory_new(pairs->count, sizeof *shots);
    Status status = read_pairs(&voc, pairs, path, shots);
    free(shots);
    names_free(&voc.names);
    sightings_free(&voc.sightings);
    return status;
}

static Status add_images(Catalog *catalog, const Pairs *pairs, const char *path)
{
    (void)path;
    for (size_t i = 0; i < pairs->count; i++)
        catalog_add(catalog, pairs->items[i].image, NULL, 0);
    return STATUS_OK;
}

static Status list_with(Catalog *catalog, const char *path,
                        Status (*add)(Catalog *, const Pairs *, const char *))
{
    Pairs pairs;
    Status status = pairs_find(&catalog->settings->data, path, &pairs);
    if (status == STATUS_OK) {
        catalog_set_root(catalog, pairs.root);
        status = add(catalog, &pairs, path);
    }
    pairs_free(&pairs);
    return status;
}

Status voc_list_scenes(Catalog *catalog, const char *path)
{
    return list_with(catalog, path, add_scenes);
}

Status voc_list_images(Catalog *catalog, const char *path)
{
    return list_with(catalog, path, add_images);
}
