/* Collects classes, samples and files in the form that the index keeps them in. */
#include "loader/datasets/catalog.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/path.h"
#include "ipc/stage/notice.h"
#include "loader/datasets/spelling.h"
#include "storage/mount.h"

/* A name that differs from exactly one class in nothing but its case is that class. */
static Status find_fixed_class(const Names *classes, const char *name, int32_t *number)
{
    *number = names_find(classes, name);
    if (*number >= 0)
        return STATUS_OK;
    int alike = 0;
    char *wanted = spelling_of(name, SPELLING_CASELESS);
    for (int i = 0; i < classes->count; i++) {
        char *known = spelling_of(classes->items[i], SPELLING_CASELESS);
        if (strcmp(known, wanted) == 0) {
            *number = i;
            alike++;
        }
        free(known);
    }
    free(wanted);
    if (alike == 1)
        return STATUS_OK;
    const char *nearest = text_nearest(name, (const char *const *)classes->items, (size_t)classes->count);
    if (nearest)
        return FAIL(STATUS_BAD_INPUT, "class \"%s\" is not in the training data; did you mean \"%s\"?", name,
                    nearest);
    return FAIL(STATUS_BAD_INPUT, "class \"%s\" is not in the training data; add it there or remove it here",
                name);
}

Status catalog_class(Catalog *catalog, const char *name, int32_t *number)
{
    char *valid =
        text_is_utf8(name, strlen(name)) ? spelling_of(name, SPELLING_COMPOSED) : text_printable(name);
    Status status = STATUS_OK;
    if (catalog->classes_fixed)
        status = find_fixed_class(&catalog->classes, valid, number);
    else
        *number = names_add(&catalog->classes, valid);
    free(valid);
    return status;
}

void catalog_fix_classes(Catalog *catalog)
{
    /* They may be meant, as "a" and "A" are among letters, so they are not merged. */
    Names seen = {0};
    for (int i = 0; !catalog->classes_fixed && i == seen.count && i < catalog->classes.count; i++) {
        char *key = spelling_of(catalog->classes.items[i], SPELLING_CASELESS);
        for (size_t end = strlen(key); end > 1 && (key[end - 1] == '.' || key[end - 1] == ' ');)
            key[--end] = '\0';
        int twin = names_add(&seen, key);
        if (twin != i)
            stage_notice("\"%s\" and \"%s\" are two classes; if they are meant to be one, spell them alike",
                         catalog->classes.items[twin], catalog->classes.items[i]);
        free(key);
    }
    names_free(&seen);
    catalog->classes_fixed = true;
}

static uint64_t store(Catalog *catalog, const void *data, size_t bytes)
{
    static const char zeros[INDEX_ALIGNMENT];
    uint64_t offset = catalog->heap.length;
    if (bytes > 0)
        text_add_bytes(&catalog->heap, data, bytes);
    text_add_bytes(&catalog->heap, zeros, round_up(bytes, INDEX_ALIGNMENT) - bytes);
    return offset;
}

void catalog_set_root(Catalog *catalog, const char *root)
{
    catalog->root = store(catalog, root, strlen(root) + 1);
}

const char *catalog_root(const Catalog *catalog)
{
    return catalog->heap.data + catalog->root;
}

void sample_list_add(SampleList *list, IndexSample sample)
{
    list->items = memory_grow(list->items, &list->capacity, list->count + 1, sizeof sample);
    list->items[list->count++] = sample;
}

void catalog_add(Catalog *catalog, const char *name, const void *annotation, size_t annotation_bytes)
{
    IndexSample sample = {
        .annotation = store(catalog, annotation, annotation_bytes),
        .annotation_bytes = (uint32_t)annotation_bytes,
        .first_file = (int64_t)catalog->file_count,
    };
    sample_list_add(&catalog->samples[catalog->split], sample);
    catalog_add_file(catalog, name);
}

static IndexSample *latest_sample(Catalog *catalog)
{
    SampleList *samples = &catalog->samples[catalog->split];
    return &samples->items[samples->count - 1];
}

void catalog_add_like(Catalog *catalog, const char *name, IndexSample earlier)
{
    catalog_add(catalog, name, NULL, 0);
    latest_sample(catalog)->annotation = earlier.annotation;
    latest_sample(catalog)->annotation_bytes = earlier.annotation_bytes;
}

void catalog_unhash(Catalog *catalog, size_t bytes)
{
    latest_sample(catalog)->annotation_bytes -= (uint32_t)bytes;
}

/* Files that follow each other mostly share theirs. No container is at offset 0, where the first root is. */
static uint64_t store_container(Catalog *catalog, const Container *container)
{
    int64_t previous = (int64_t)catalog->file_count - 1;
    Index so_far = {.places = catalog->places, .heap = catalog->heap.data};
    const char *known = previous >= 0 ? index_address(&so_far, previous).container.path : NULL;
    if (known && strcmp(known, container->path) == 0)
        return catalog->places[previous].container;
    catalog->is_remote |= path_is_remote(container->path);
    Text record = {0};
    text_add_bytes(&record, &container->bytes, sizeof container->bytes);
    text_add(&record, "%s%c%s", container->version, '\0', container->path);
    uint64_t offset = store(catalog, record.data, record.length + 1);
    text_free(&record);
    return offset;
}

/* Of the file that is about to be added. */
static void add_place(Catalog *catalog, const char *name)
{
    Text *path = &catalog->path;
    const char *root = name[0] == '/' ? "" : catalog->heap.data + catalog->root;
    text_truncate(path, 0);
    text_add_bytes(path, root, strlen(root));
    text_add_bytes(path, "/", root[0] ? 1 : 0);
    text_add_bytes(path, name, strlen(name));
    bool is_covered = mount_covers(path->data);
    if (!is_covered && !catalog->places)
        return;
    size_t known = catalog->places ? catalog->file_count : 0;
    catalog->places =
        memory_grow(catalog->places, &catalog->place_capacity, catalog->file_count + 1, sizeof(IndexPlace));
    memset(catalog->places + known, 0, (catalog->file_count + 1 - known) * sizeof(IndexPlace));
    if (is_covered) {
        Address address = mount_locate(path->data);
        catalog->places[catalog->file_count] =
            (IndexPlace){store_container(catalog, &address.container), address.range};
    }
}

void catalog_add_file(Catalog *catalog, const char *name)
{
    add_place(catalog, name);
    catalog->files =
        memory_grow(catalog->files, &catalog->file_capacity, catalog->file_count + 1, sizeof(IndexFile));
    catalog->files[catalog->file_count++] =
        (IndexFile){catalog->root, store(catalog, name, strlen(name) + 1)};
    latest_sample(catalog)->file_count++;
}

void catalog_add_part(Catalog *catalog, const IndexSample *whole, const void *annotation,
                      size_t annotation_bytes)
{
    IndexSample part = *whole;
    part.annotation = store(catalog, annotation, annotation_bytes);
    part.annotation_bytes = (uint32_t)annotation_bytes;
    sample_list_add(&catalog->samples[catalog->split], part);
}

const char *catalog_name(const Catalog *catalog, const IndexSample *sample)
{
    return catalog->heap.data + catalog->files[sample->first_file].name;
}

Index catalog_draft(const Catalog *catalog)
{
    Index draft = {
        .dataset = {.class_count = catalog->classes.count, .classes = catalog->classes.items},
        .files = catalog->files,
        .places = catalog->places,
        .file_count = (int64_t)catalog->file_count,
        .is_remote = catalog->is_remote,
        .heap = catalog->heap.data,
        .heap_bytes = catalog->heap.length,
    };
    for (int split = 0; split < SPLIT_COUNT; split++) {
        draft.samples[split] = catalog->samples[split].items;
        draft.sample_counts[split] = (int64_t)catalog->samples[split].count;
    }
    return draft;
}

void catalog_free(Catalog *catalog)
{
    names_free(&catalog->classes);
    for (int split = 0; split < SPLIT_COUNT; split++)
        free(catalog->samples[split].items);
    free(catalog->files);
    free(catalog->places);
    text_free(&catalog->heap);
    text_free(&catalog->path);
}
