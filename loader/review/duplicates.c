/* Sorting brings duplicates together, and a forest joins them into groups. */
#include "loader/review/duplicates.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/text.h"
#include "ipc/stage/beat.h"

enum { ATTEMPTS = 16, NEIGHBOURS = 4, KEYS_BETWEEN_BEATS = 4096 };

typedef struct {
    uint64_t key;
    size_t print;
} Entry;

Status prints_extend(Prints *prints, size_t count, Print **added)
{
    size_t bytes = (prints->count + count + 1) * sizeof(Print);
    Print *items = realloc(prints->items, bytes);
    if (!items)
        return FAIL(STATUS_FAILED, "there is no memory for the %s that the search for duplicates needs",
                    text_size(bytes).text);
    *added = memset(items + prints->count, 0, count * sizeof(Print));
    *prints = (Prints){items, prints->count + count};
    return STATUS_OK;
}

static size_t root_of(Print *prints, size_t print)
{
    while (prints[print].original != print)
        print = prints[print].original = prints[prints[print].original].original;
    return print;
}

static void join(Print *prints, size_t a, size_t b)
{
    size_t first = root_of(prints, a);
    size_t second = root_of(prints, b);
    prints[MAX(first, second)].original = MIN(first, second);
}

static int by_key(const void *left, const void *right)
{
    const Entry *a = left;
    const Entry *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->print > b->print) - (a->print < b->print);
}

/* The frames of a video that stands still are no duplicates of each other. */
static void join_identical(Prints *prints, Entry *entries)
{
    size_t count = 0;
    for (size_t i = 0; i < prints->count; i++)
        if (prints->items[i].look)
            entries[count++] = (Entry){prints->items[i].look, i};
    qsort(entries, count, sizeof *entries, by_key);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && entries[end].key == entries[first].key)
            end++;
        bool is_spread =
            prints->items[entries[first].print].sample != prints->items[entries[end - 1].print].sample;
        for (size_t i = first + 1; i < end && is_spread; i++)
            join(prints->items, entries[first].print, entries[i].print);
    }
}

/* Of files that decode alike, one stands for all. Returns how many entries there are. */
static size_t list_telling(const Prints *prints, Entry *entries)
{
    size_t count = 0;
    for (size_t i = 0; i < prints->count; i++)
        if (prints->items[i].original == i && likeness_is_telling(&prints->items[i].likeness))
            entries[count++].print = i;
    return count;
}

static void join_alike(Print *prints, Entry *entries, size_t count, int attempt)
{
    for (size_t i = 0; i < count; i++) {
        entries[i].key = likeness_key(&prints[entries[i].print].likeness, attempt);
        if (i % KEYS_BETWEEN_BEATS == 0)
            stage_beat();
    }
    qsort(entries, count, sizeof *entries, by_key);
    for (size_t i = 0; i < count; i++) {
        const Print *print = &prints[entries[i].print];
        for (size_t next = i + 1; next < count && next <= i + NEIGHBOURS; next++) {
            const Print *other = &prints[entries[next].print];
            if (print->sample != other->sample && likeness_matches(&print->likeness, &other->likeness))
                join(prints, entries[i].print, entries[next].print);
        }
        if (i % KEYS_BETWEEN_BEATS == 0)
            stage_beat();
    }
}

void duplicates_find(Prints *prints)
{
    for (size_t i = 0; i < prints->count; i++)
        prints->items[i].original = i;
    Entry *entries = memory_new(prints->count, sizeof *entries);
    join_identical(prints, entries);
    size_t count = list_telling(prints, entries);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++)
        join_alike(prints->items, entries, count, attempt);
    free(entries);
    for (size_t i = 0; i < prints->count; i++)
        prints->items[i].original = root_of(prints->items, i);
}
