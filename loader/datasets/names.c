/* The set of strings: a hash table with linear probing, at most half full. */
#include "loader/datasets/names.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/memory.h"

enum { FIRST_BUCKETS = 16 };

static int *find_bucket(const Names *names, const char *name)
{
    size_t mask = names->bucket_count - 1;
    size_t at = XXH3_64bits(name, strlen(name)) & mask;
    while (names->buckets[at] && strcmp(names->items[names->buckets[at] - 1], name) != 0)
        at = (at + 1) & mask;
    return &names->buckets[at];
}

static void rehash(Names *names, size_t bucket_count)
{
    free(names->buckets);
    names->buckets = memory_new(bucket_count, sizeof *names->buckets);
    names->bucket_count = bucket_count;
    for (int i = 0; i < names->count; i++)
        *find_bucket(names, names->items[i]) = i + 1;
}

int names_find(const Names *names, const char *name)
{
    return names->count > 0 ? *find_bucket(names, name) - 1 : -1;
}

int names_add(Names *names, const char *name)
{
    if ((size_t)names->count * 2 >= names->bucket_count)
        rehash(names, names->bucket_count ? names->bucket_count * 2 : FIRST_BUCKETS);
    int *bucket = find_bucket(names, name);
    if (*bucket == 0) {
        names->items = memory_grow(names->items, &names->capacity, (size_t)names->count + 1, sizeof(char *));
        names->items[names->count++] = string_copy(name);
        *bucket = names->count;
    }
    return *bucket - 1;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

void names_sort(Names *names)
{
    if (names->count == 0)
        return;
    qsort(names->items, (size_t)names->count, sizeof(char *), compare_names);
    rehash(names, names->bucket_count);
}

void names_free(Names *names)
{
    for (int i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
    free(names->buckets);
    *names = (Names){0};
}
