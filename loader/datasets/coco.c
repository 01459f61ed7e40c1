/* Joins COCO's images, categories and annotations, which may come in any order and refer to each other by ids
 * of any form. */
#include "loader/datasets/coco.h"

#include <stdlib.h>

#include "base/memory.h"
#include "loader/datasets/coordinates.h"

/* The fields of an image or a category, in the order in which they are asked for. */
enum { FIELD_ID, FIELD_NAME, FIELD_WIDTH, FIELD_HEIGHT };

static int32_t enter(CocoRegister *all, const char *id, int line)
{
    int known = all->ids.count;
    int number = names_add(&all->ids, id);
    if (number == known) {
        all->entries = memory_grow(all->entries, &all->capacity, (size_t)known + 1, sizeof(CocoEntry));
        all->entries[number] = (CocoEntry){.line = line};
    }
    return number;
}

int32_t coco_use(CocoRegister *all, const char *id, int line)
{
    int32_t number = enter(all, id, line);
    all->entries[number].used = true;
    return number;
}

static Status define(CocoRegister *all, const Record *record)
{
    const char *id = record->fields[FIELD_ID];
    const char *name = record->fields[FIELD_NAME];
    int32_t number = enter(all, id, record->line);
    CocoEntry *entry = &all->entries[number];
    if (entry->name && strcmp(entry->name, name) != 0)
        return FAIL(STATUS_BAD_INPUT, "%s id %s stands for both \"%s\" and \"%s\"; give each its own",
                    all->what, id, entry->name, name);
    if (entry->name)
        return STATUS_OK;
    entry->name = string_copy(name);
    entry->order = all->defined++;
    entry->line = record->line;
    entry->numeric_id = record->numeric[FIELD_ID];
    entry->frame[0] = coordinates_parse_side(record->fields[FIELD_WIDTH]);
    entry->frame[1] = coordinates_parse_side(record->fields[FIELD_HEIGHT]);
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

static Status require_defined(const Coco *coco, const CocoRegister *all)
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

CocoEntry **coco_in_file_order(const CocoRegister *all)
{
    CocoEntry **ordered = memory_new((size_t)all->defined, sizeof(CocoEntry *));
    for (int i = 0; i < all->defined; i++)
        ordered[all->entries[i].order] = &all->entries[i];
    return ordered;
}

Status coco_number_classes(const Coco *coco, Catalog *catalog,
                           Status (*number_of)(Catalog *, const char *, int32_t *))
{
    TRY(require_defined(coco, &coco->images));
    TRY(require_defined(coco, &coco->categories));
    CocoEntry **categories = coco_in_file_order(&coco->categories);
    Status status = STATUS_OK;
    for (int i = 0; status == STATUS_OK && i < coco->categories.defined; i++) {
        CocoEntry *category = categories[i];
        if (number_of(catalog, category->name, &category->number) != STATUS_OK && category->used)
            status = FAIL(STATUS_BAD_INPUT, "%s:%d: %s", coco->path, category->line, error_message());
    }
    free(categories);
    return status;
}

Status coco_find_images(Coco *coco, Catalog *catalog)
{
    CocoEntry **images = coco_in_file_order(&coco->images);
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

Status coco_read(Coco *coco, const RecordSection *annotations)
{
    RecordSection sections[] = {
        {"images", {"id", "file_name", "width", "height"}, 2, take_image},
        {"categories", {"id", "name"}, 2, take_category},
        annotations ? *annotations : (RecordSection){0},
    };
    return records_read(coco->path, sections, COUNT_OF(sections) - !annotations, coco);
}

static void register_free(CocoRegister *all)
{
    for (int i = 0; i < all->ids.count; i++)
        free(all->entries[i].name);
    free(all->entries);
    names_free(&all->ids);
}

Coco coco_open(const char *path, void *gathered)
{
    return (Coco){.path = path, .images.what = "image", .categories.what = "category", .gathered = gathered};
}

void coco_close(Coco *coco)
{
    register_free(&coco->images);
    register_free(&coco->categories);
    for (int32_t i = 0; i < coco->mention_count; i++)
        free(coco->mentions[i].found);
    free(coco->mentions);
}
