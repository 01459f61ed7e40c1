/* The table is one array, sorted so that a folder's items are adjacent, and searched by halving. */
#include "storage/contents.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/path.h"

/* Links to folders may multiply the items by this much. */
enum { MOST_LINK_HOPS = 8, MOST_GROWTH = 16 };

/* ---- Names ---- */

/* Writes `name` without its needless parts, and says whether it stays within the table. */
static bool tidy(const char *name, bool may_step_up, char tidied[PATH_MAX])
{
    if (strlen(name) >= PATH_MAX - 1)
        return false;
    char *end = tidied;
    for (size_t length = 0; *name; name += length + (name[length] == '/')) {
        length = strcspn(name, "/");
        bool up = length == 2 && name[0] == '.' && name[1] == '.';
        if (up && (!may_step_up || end == tidied))
            return false;
        if (up) {
            for (end--; end > tidied && end[-1] != '/';)
                end--;
        } else if (length > 1 || (length == 1 && name[0] != '.')) {
            end = mempcpy(end, name, length + (name[length] == '/'));
        }
    }
    *end = '\0';
    return true;
}

/* Byte order, except that the slash comes first: all of "a/" lies before "a.jpg", as "a" does. */
static int rank_of(char byte)
{
    return byte == '/' ? 1 : byte ? (unsigned char)byte + 1 : 0;
}

static int compare_names(const char *a, const char *b)
{
    while (*a && *a == *b)
        a++, b++;
    return rank_of(*a) - rank_of(*b);
}

static uint64_t store(Contents *contents, const char *text)
{
    if (contents->texts.length == 0)
        text_add_bytes(&contents->texts, "", 1);
    uint64_t offset = contents->texts.length;
    text_add_bytes(&contents->texts, text, strlen(text) + 1);
    return offset;
}

static void append(Contents *contents, ContentsItem item)
{
    contents->items = memory_grow(contents->items, &contents->capacity, contents->count + 1, sizeof item);
    contents->items[contents->count++] = item;
}

void contents_add(Contents *contents, const char *name, ByteRange range, const char *note)
{
    char tidied[PATH_MAX];
    if (!tidy(name, false, tidied)) {
        contents->strays++;
    } else if (tidied[0]) {
        uint64_t stored = store(contents, tidied);
        append(contents, (ContentsItem){stored, note ? store(contents, note) : 0, range});
    }
}

void contents_add_link(Contents *contents, const char *name, const char *target, bool is_hard)
{
    char *joined = string_format("%.*s%s", is_hard ? 0 : (int)(path_name(name) - name), name, target);
    char tidied[PATH_MAX];
    bool stays = (is_hard || target[0] != '/') && tidy(joined, true, tidied);
    if (stays && tidied[0] && !path_name(tidied)[0])
        tidied[strlen(tidied) - 1] = '\0';
    contents_add(contents, name, (ByteRange){.packing = stays ? PACKING_LINK : PACKING_ABSENT},
                 stays ? tidied : NULL);
    free(joined);
}

void contents_free(Contents *contents)
{
    free(contents->items);
    text_free(&contents->texts);
    *contents = (Contents){0};
}

/* ---- Searching ---- */

/* The first item that does not come before `name`. */
static size_t search(const Contents *contents, const char *name)
{
    size_t low = 0;
    for (size_t high = contents->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_names(contents_name(contents, &contents->items[middle]), name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const ContentsItem *contents_find(const Contents *contents, const char *name)
{
    size_t at = search(contents, name);
    bool is_there = at < contents->count && strcmp(contents_name(contents, &contents->items[at]), name) == 0;
    return is_there ? &contents->items[at] : NULL;
}

size_t contents_within(const Contents *contents, const char *folder, size_t *first)
{
    *first = 0;
    if (!folder[0])
        return contents->count;
    char *bound = string_format("%s/", folder);
    *first = search(contents, bound);
    bound[strlen(folder)] = '\1'; /* the byte that ranks next after a slash */
    size_t end = search(contents, bound);
    free(bound);
    return end;
}

bool contents_has_folder(const Contents *contents, const char *name)
{
    size_t first = 0;
    return !name[0] || (!contents_find(contents, name) && contents_within(contents, name, &first) > first);
}

void contents_list(const Contents *contents, const char *folder, FolderListing *listing)
{
    size_t skipped = folder[0] ? strlen(folder) + 1 : 0;
    size_t first = 0;
    for (size_t end = contents_within(contents, folder, &first); first < end; first++) {
        const char *name = contents_name(contents, &contents->items[first]) + skipped;
        size_t length = strcspn(name, "/");
        const char *last = listing->count ? listing->names[listing->count - 1] : "";
        if (length > 0 && (strncmp(last, name, length) != 0 || last[length]))
            folder_listing_add(listing, string_format("%.*s", (int)length, name));
    }
}

/* ---- Finishing ---- */

/* Names are stored as they arrive, so their offsets break a tie. */
static int compare_items(const void *first, const void *second, void *contents)
{
    const ContentsItem *a = first;
    const ContentsItem *b = second;
    int order = compare_names(contents_name(contents, a), contents_name(contents, b));
    return order ? order : (a->name > b->name) - (a->name < b->name);
}

static void sort(Contents *contents)
{
    ContentsItem *items = contents->items;
    if (contents->count > 0)
        qsort_r(items, contents->count, sizeof *items, compare_items, contents);
    size_t kept = 0;
    for (size_t i = 0; i < contents->count; i++)
        if (i + 1 == contents->count ||
            strcmp(contents_name(contents, &items[i]), contents_name(contents, &items[i + 1])) != 0)
            items[kept++] = items[i];
    contents->count = kept;
}

/* Of the first `sorted` items. A link to a folder above itself is not followed. */
static void copy_linked_folder(Contents *contents, size_t sorted, ContentsItem link)
{
    const char *name = contents_name(contents, &link);
    const char *target = contents_note(contents, &link);
    size_t skipped = strlen(target);
    if (skipped == 0 || path_within(name, target) != name)
        return;
    size_t first = 0;
    size_t end =
        contents_within(&(Contents){contents->items, sorted, .texts = contents->texts}, target, &first);
    for (; first < end; first++) {
        ContentsItem copy = contents->items[first];
        char *path =
            string_format("%s%s", contents_name(contents, &link), contents_name(contents, &copy) + skipped);
        copy.name = store(contents, path);
        append(contents, copy);
        free(path);
    }
}

static Status follow_links_to_folders(Contents *contents)
{
    size_t sorted = contents->count;
    size_t most_text = MOST_GROWTH * contents->texts.length;
    for (size_t i = 0; i < sorted; i++) {
        if (contents->items[i].range.packing == PACKING_LINK)
            copy_linked_folder(contents, sorted, contents->items[i]);
        if (contents->count > MOST_GROWTH * sorted || contents->texts.length > most_text)
            return FAIL(STATUS_BAD_INPUT, "its links repeat its files more than %d times", MOST_GROWTH);
    }
    if (contents->count > sorted)
        sort(contents);
    return STATUS_OK;
}

/* A link that still leads to a folder stays one. */
static void follow_link(const Contents *contents, ContentsItem *link)
{
    const ContentsItem *target = link;
    for (int hops = 0; target && target->range.packing == PACKING_LINK && hops < MOST_LINK_HOPS; hops++) {
        if (contents_has_folder(contents, contents_note(contents, target)))
            return;
        target = contents_find(contents, contents_note(contents, target));
    }
    bool leads_to_file = target && target->range.packing != PACKING_LINK;
    link->note = leads_to_file ? target->note : 0;
    link->range = leads_to_file ? target->range : (ByteRange){.packing = PACKING_ABSENT};
}

Status contents_finish(Contents *contents)
{
    sort(contents);
    TRY(follow_links_to_folders(contents));
    for (size_t i = 0; i < contents->count; i++)
        if (contents->items[i].range.packing == PACKING_LINK)
            follow_link(contents, &contents->items[i]);
    size_t kept = 0;
    for (size_t i = 0; i < contents->count; i++)
        if (contents->items[i].range.packing != PACKING_LINK)
            contents->items[kept++] = contents->items[i];
    contents->count = kept;
    return STATUS_OK;
}
