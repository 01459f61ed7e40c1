/* Tags each image with the categories of its objects. */
#include "tasks/multilabel/loader/coco_tags.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/path.h"
#include "ipc/stage/notice.h"
#include "loader/datasets/coco.h"
#include "loader/datasets/tags.h"

/* The fields of an annotation, in the order in which they are asked for. */
enum { FIELD_IMAGE, FIELD_CATEGORY };

static Status take_tag(void *context, const Record *record)
{
    Coco *coco = context;
    tags_add(coco->gathered, coco_use(&coco->images, record->fields[FIELD_IMAGE], record->line),
             coco_use(&coco->categories, record->fields[FIELD_CATEGORY], record->line));
    return STATUS_OK;
}

static Status read_tags(Coco *coco, Catalog *catalog)
{
    Tags *objects = coco->gathered;
    TRY(coco_read(coco, &(RecordSection){"annotations", {"image_id", "category_id"}, 2, take_tag}));
    if (objects->count == 0)
        return FAIL(STATUS_BAD_INPUT, "%s has no annotations; use an instances file", coco->path);
    TRY(coco_number_classes(coco, catalog, catalog_class));
    TRY(coco_find_images(coco, catalog));
    for (Tag *object = objects->items; object < objects->items + objects->count; object++)
        *object =
            (Tag){coco->images.entries[object->image].number, coco->categories.entries[object->value].number};

    int32_t count = coco->mention_count;
    char **names = memory_new((size_t)count, sizeof(char *));
    for (int32_t i = 0; i < count; i++)
        names[i] = coco->mentions[i].found;
    tags_to_samples(objects, names, count, catalog);
    free(names);
    if (count < coco->images.defined)
        stage_notice("%s: left out images that have no annotation (%s)", path_brief(coco->path),
                     text_count(coco->images.defined - count).text);
    return STATUS_OK;
}

Status coco_list_tags(Catalog *catalog, const char *path)
{
    Tags objects = {0};
    Coco coco = coco_open(path, &objects);
    Status status = read_tags(&coco, catalog);
    coco_close(&coco);
    free(objects.items);
    return status;
}
