/* Joins COCO's images, categories and annotations, which may come in any order and refer to each other by ids
 * of any form. */
#include "loader/datasets/coco.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/path.h"
#include "ipc/stage.h"
#include "loader/datasets/finder.h"
#include "loader/datasets/records.h"
#include "loader/datasets/tags.h"

/* An image or a category. */
typedef struct {
    char *name; /* NULL until it is defined */
    int order;  /* among those defined */
    int line;   /* of its definition, or until then of its first use */
    bool used;
    int32_t number; /* of its sample or class */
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
    Register images;
    Register categories;
    Tags objects; /* by the numbers of their ids */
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
    const char *id = record->fields[0];
    const char *name = record->fields[1];
    int32_t number = enter(all, id, record->line);
    Entry *entry = &all->entries[number];
    if (entry->name && strcmp(entry->name, name) != 0)
        return FAIL(STATUS_BAD_INPUT, "%s id %s stands for both \"%s\" and \"%s\"; give each its own",
                    all->what, id, entry->name, name);
    if (!entry->name)
        *entry = (Entry){string_copy(name), all->defined++, record->line, entry->used, 0};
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

static Status take_annotation(void *context, const Record *record)
{
    Coco *coco = context;
    tags_add(&coco->objects, use(&coco->images, record->fields[0], record->line),
             use(&coco->categories, record->fields[1], record->line));
    return STATUS_OK;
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

static Status number_classes(const Coco *coco, Catalog *catalog)
{
    Entry **categories = in_file_order(&coco->categories);
    Status status = STATUS_OK;
    for (int i = 0; status == STATUS_OK && i < coco->categories.defined; i++) {
        Entry *category = categories[i];
        if (catalog_class(catalog, category->name, &category->number) != STATUS_OK && category->used)
            status = FAIL(STATUS_BAD_INPUT, "%s:%d: %s", coco->path, category->line, error_message());
    }
    free(categories);
    return status;
}

static Status add_samples(Coco *coco, Catalog *catalog)
{
    Entry **images = in_file_order(&coco->images);
    Mention *mentions = memory_new((size_t)coco->images.defined, sizeof *mentions);
    int32_t count = 0;
    for (int i = 0; i < coco->images.defined; i++) {
        images[i]->number = count;
        if (images[i]->used)
            mentions[count++] = (Mention){.name = images[i]->name, .line = images[i]->line};
    }
    free(images);
    for (Tag *object = coco->objects.items; object < coco->objects.items + coco->objects.count; object++)
        *object =
            (Tag){coco->images.entries[object->image].number, coco->categories.entries[object->value].number};

    Status status = finder_find(catalog, coco->path, mentions, (size_t)count);
    char **names = memory_new((size_t)count, sizeof(char *));
    for (int32_t i = 0; i < count; i++)
        names[i] = mentions[i].found;
    tags_to_samples(&coco->objects, names, count, catalog);
    for (int32_t i = 0; i < count; i++)
        free(names[i]);
    free(names);
    free(mentions);
    if (status == STATUS_OK && count < coco->images.defined)
        stage_notice("%s: left out images that have no annotation (%s)", path_brief(coco->path),
                     text_count(coco->images.defined - count).text);
    return status;
}

static Status read_coco(Coco *coco, Catalog *catalog)
{
    static const RecordSection sections[] = {
        {"images", {"id", "file_name"}, 2, take_image},
        {"categories", {"id", "name"}, 2, take_category},
        {"annotations", {"image_id", "category_id"}, 2, take_annotation},
    };
    TRY(records_read(coco->path, sections, COUNT_OF(sections), coco));
    if (coco->objects.count == 0)
        return FAIL(STATUS_BAD_INPUT, "%s has no annotations; use an instances file", coco->path);
    TRY(require_defined(coco, &coco->images));
    TRY(require_defined(coco, &coco->categories));
    TRY(number_classes(coco, catalog));
    return add_samples(coco, catalog);
}

static void register_free(Register *all)
{
    for (int i = 0; i < all->ids.count; i++)
        free(all->entries[i].name);
    free(all->entries);
    names_free(&all->ids);
}

Status coco_list_tags(Catalog *catalog, const char *path)
{
    Coco coco = {.path = path, .images.what = "image", .categories.what = "category"};
    Status status = read_coco(&coco, catalog);
    register_free(&coco.images);
    register_free(&coco.categories);
    free(coco.objects.items);
    return status;
}
