/* What the readers of boxes have in common: angles, classes, and grouping objects by image. */
#include "tasks/detect/loader/scenes.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/path.h"
#include "ipc/stage/notice.h"
#include "loader/datasets/coordinates.h"
#include "loader/datasets/spelling.h"

float scenes_parse_angle(const char *text)
{
    float angle = 0;
    return text && coordinates_parse_number(&text, &angle) && !*text ? angle : 0;
}

Box scenes_box_around(float x, float y, float width, float height)
{
    return (Box){{x - width / 2, y - height / 2}, {x + width / 2, y + height / 2}};
}

Box scenes_box_of(const float numbers[4], BoxFormat format)
{
    switch (format) {
    case BOX_FORMAT_XYXY:
        return (Box){{numbers[0], numbers[1]}, {numbers[2], numbers[3]}};
    case BOX_FORMAT_CXCYWH:
        return scenes_box_around(numbers[0], numbers[1], numbers[2], numbers[3]);
    default:
        return (Box){{numbers[0], numbers[1]}, {numbers[0] + numbers[2], numbers[1] + numbers[3]}};
    }
}

static Box enclose_turned(Box box, float degrees)
{
    double along = fabs(cos(degrees * M_PI / HALF_TURN));
    double across = fabs(sin(degrees * M_PI / HALF_TURN));
    double width = box.high[0] - box.low[0];
    double height = box.high[1] - box.low[1];
    return scenes_box_around((box.low[0] + box.high[0]) / 2, (box.low[1] + box.high[1]) / 2,
                             (float)(along * width + across * height),
                             (float)(across * width + along * height));
}

static void count_oddity(Oddities *oddities, const char *path, int line)
{
    if (oddities->count++ == 0)
        oddities->first = string_format("%s:%d", path_brief(path), line);
}

void sightings_add(Sightings *sightings, Sighting sighting, const char *path, int line)
{
    Box given = sighting.object.box;
    for (int axis = 0; axis < 2; axis++) {
        if (given.low[axis] == given.high[axis]) {
            count_oddity(&sightings->empty, path, line);
            return;
        }
        sighting.object.box.low[axis] = fminf(given.low[axis], given.high[axis]);
        sighting.object.box.high[axis] = fmaxf(given.low[axis], given.high[axis]);
    }
    if (fmodf(sighting.degrees, HALF_TURN) != 0) {
        sighting.object.box = enclose_turned(sighting.object.box, sighting.degrees);
        count_oddity(&sightings->turned, path, line);
    }
    sightings->items =
        memory_grow(sightings->items, &sightings->capacity, sightings->count + 1, sizeof sighting);
    sightings->items[sightings->count++] = sighting;
}

void sightings_free(Sightings *sightings)
{
    free(sightings->items);
    free(sightings->empty.first);
    free(sightings->turned.first);
}

/* ---- Classes ---- */

/* The next of the names in "helmet|hat", or NULL after the last. The caller frees it. */
static char *next_alias(const char **rest)
{
    *rest += strspn(*rest, "| ");
    const char *start = *rest;
    int length = (int)strcspn(start, "|");
    *rest += length;
    while (length > 0 && start[length - 1] == ' ')
        length--;
    return length > 0 ? string_format("%.*s", length, start) : NULL;
}

/* The entry of data.classes that has the name, or -1. */
static int find_entry(const ClassList *listed, const char *name, Spelling spelling)
{
    char *wanted = spelling_of(name, spelling);
    int found = -1;
    for (int entry = 0; entry < listed->count && found < 0; entry++) {
        const char *rest = listed->items[entry];
        for (char *alias = NULL; (alias = next_alias(&rest)); free(alias)) {
            char *spelled = spelling_of(alias, spelling);
            found = strcmp(spelled, wanted) == 0 ? entry : found;
            free(spelled);
        }
    }
    free(wanted);
    return found;
}

static Status class_of_entry(Catalog *catalog, const char *entry, int32_t *number)
{
    char *name = next_alias(&entry);
    Status status = name ? catalog_class(catalog, name, number)
                         : FAIL(STATUS_BAD_INPUT, "data.classes has an empty name; remove it");
    free(name);
    return status;
}

Status scenes_list_classes(Catalog *catalog)
{
    const ClassList *listed = &catalog->settings->data.classes;
    for (int entry = 0; entry < listed->count && !catalog->classes_fixed; entry++) {
        const char *rest = listed->items[entry];
        Status status = class_of_entry(catalog, rest, &(int32_t){0});
        for (char *alias = NULL; status == STATUS_OK && (alias = next_alias(&rest)); free(alias))
            if (find_entry(listed, alias, SPELLING_COMPOSED) != entry)
                status = FAIL(STATUS_BAD_INPUT, "data.classes names \"%s\" twice; remove one", alias);
        TRY(status);
    }
    return STATUS_OK;
}

Status scenes_class(Catalog *catalog, const char *name, int32_t *number)
{
    const ClassList *listed = &catalog->settings->data.classes;
    if (listed->count == 0)
        return catalog_class(catalog, name, number);
    int entry = find_entry(listed, name, SPELLING_COMPOSED);
    if (entry < 0)
        entry = find_entry(listed, name, SPELLING_CASELESS);
    *number = SCENES_UNLISTED;
    return entry < 0 ? STATUS_OK : class_of_entry(catalog, listed->items[entry], number);
}

/* ---- Samples ---- */

/* Each image's sightings as a chain, in the order of their arrival. A link is an index plus one. */
typedef struct {
    size_t *first; /* by image */
    size_t *next;  /* by sighting */
} Chains;

static Chains chain_by_image(const Sightings *sightings, const Shot *shots, size_t count)
{
    int32_t last_image = 0;
    for (size_t i = 0; i < count; i++)
        last_image = MAX(last_image, shots[i].image);
    Chains chains = {memory_new((size_t)last_image + 1, sizeof(size_t)),
                     memory_new(sightings->count, sizeof(size_t))};
    for (size_t link = sightings->count; link > 0; link--) {
        int32_t image = sightings->items[link - 1].image;
        if (image > last_image)
            continue;
        chains.next[link - 1] = chains.first[image];
        chains.first[image] = link;
    }
    return chains;
}

static Status report(const Sightings *sightings, int64_t kept, int64_t unlisted, const char *source)
{
    if (sightings->turned.count > 0)
        stage_notice(
            "boxes that are rotated (%s) are replaced by the upright ones around them; the first is at %s",
            text_count(sightings->turned.count).text, sightings->turned.first);
    if (sightings->empty.count > 0)
        stage_notice("left out boxes that have no area (%s); the first is at %s",
                     text_count(sightings->empty.count).text, sightings->empty.first);
    if (kept == 0 && unlisted > 0)
        return FAIL(STATUS_BAD_INPUT,
                    "%s has no box of a class in data.classes; list the names as the data has them", source);
    if (kept == 0)
        return FAIL(STATUS_BAD_INPUT, "%s has no boxes; label some objects, or name other data", source);
    if (unlisted > 0)
        stage_notice("%s: left out objects whose class is not in data.classes (%s)", path_brief(source),
                     text_count(unlisted).text);
    return STATUS_OK;
}

static void add_scene(Catalog *catalog, const Shot *shot, Scene *scene, const float *areas)
{
    scene_facts(scene)->rank = shot->rank;
    memcpy(scene_facts(scene)->areas, areas, (size_t)scene->count * sizeof *areas);
    catalog_add(catalog, shot->name, scene, scene_bytes(scene) + scene_facts_bytes(scene));
    catalog_unhash(catalog, scene_facts_bytes(scene));
}

Status scenes_to_samples(const Sightings *sightings, const int32_t *classes, const Shot *shots, size_t count,
                         const char *source, Catalog *catalog)
{
    Chains chains = chain_by_image(sightings, shots, count);
    Scene *scene = memory_new(1, LABELLED_MOST_BYTES);
    float areas[BOXES_MOST];
    int64_t kept = 0;
    int64_t unlisted = 0;
    Status status = STATUS_OK;
    for (const Shot *shot = shots; shot < shots + count && status == STATUS_OK; shot++) {
        *scene = (Scene){.frame = {shot->frame[0], shot->frame[1]}};
        for (size_t link = chains.first[shot->image]; link > 0; link = chains.next[link - 1]) {
            Sighting seen = sightings->items[link - 1];
            seen.object.class_number = classes[seen.object.class_number];
            if (seen.object.class_number == SCENES_UNLISTED) {
                unlisted++;
            } else if (scene->count < BOXES_MOST) {
                areas[scene->count] = seen.has_area ? seen.area : -1;
                scene->objects[scene->count++] = seen.object;
            } else {
                status = FAIL(STATUS_BAD_INPUT, "%s gives %s over the limit of %d boxes; cut it into tiles",
                              source, shot->name, BOXES_MOST);
            }
        }
        kept += scene->count;
        add_scene(catalog, shot, scene, areas);
    }
    free(scene);
    free(chains.first);
    free(chains.next);
    return status == STATUS_OK ? report(sightings, kept, unlisted, source) : status;
}
