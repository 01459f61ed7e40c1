/* Sorts labels by image and turns each image's into an annotation. */
#include "loader/datasets/tags.h"

#include <stdlib.h>

#include "base/memory.h"

void tags_add(Tags *tags, int32_t image, int32_t value)
{
    tags->items = memory_grow(tags->items, &tags->capacity, tags->count + 1, sizeof(Tag));
    tags->items[tags->count++] = (Tag){image, value};
}

static int compare_tags(const void *first, const void *second)
{
    const Tag *a = first;
    const Tag *b = second;
    return a->image != b->image ? (a->image > b->image) - (a->image < b->image)
                                : (a->value > b->value) - (a->value < b->value);
}

void tags_to_samples(Tags *tags, char *const *names, int32_t image_count, Catalog *catalog)
{
    if (tags->count > 0)
        qsort(tags->items, tags->count, sizeof(Tag), compare_tags);
    int32_t *values = memory_new(2 * (size_t)catalog->classes.count, sizeof *values);
    size_t next = 0;
    for (int32_t image = 0; image < image_count; image++) {
        size_t count = 0;
        for (; next < tags->count && tags->items[next].image == image; next++) {
            if (count == 0 || values[count - 1] != tags->items[next].value)
                values[count++] = tags->items[next].value;
        }
        if (names[image])
            catalog_add(catalog, names[image], values, count * sizeof *values);
    }
    free(values);
}
