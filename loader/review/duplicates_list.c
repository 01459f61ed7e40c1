/* The groups of duplicates, by gravity, for the launcher and as a CSV file. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/spreadsheet.h"
#include "loader/review/duplicates.h"
#include "loader/task.h"

enum { MOST_GROUPS = 60, MOST_FILES = 6 /* of a group */ };

static const char *const SPLIT_NAMES[SPLIT_COUNT] = {"train", "val"};

/* A list that goes on through `next`, and ends at a 0. */
typedef struct {
    size_t first;
    int64_t sizes[SPLIT_COUNT];
    bool relabelled;
} Group;

typedef struct {
    const Source *source;
    const Print *prints;
    size_t *next; /* by print */
    Group *groups;
    size_t count;
    int32_t *classes; /* room for a sample's */
} Listing;

/* The caller frees it. */
static char *labels_of(const Listing *listing, size_t print)
{
    const Index *index = &listing->source->index;
    const LoaderTask *task = listing->source->task;
    int count =
        task->classes_of ? task->classes_of(index, listing->prints[print].sample, listing->classes) : 0;
    Text names = {0};
    for (int i = 0; i < count; i++)
        text_add(&names, "%s%s", i ? "; " : "", index->dataset.classes[listing->classes[i]]);
    return text_take(&names);
}

static Group group_from(const Listing *listing, size_t first)
{
    Group group = {.first = first};
    char *labels = labels_of(listing, first);
    size_t print = first;
    do {
        char *own = labels_of(listing, print);
        group.sizes[listing->prints[print].split]++;
        group.relabelled |= strcmp(own, labels) != 0;
        free(own);
    } while ((print = listing->next[print]));
    free(labels);
    return group;
}

static bool leaks(const Group *group)
{
    return group->sizes[SPLIT_TRAIN] > 0 && group->sizes[SPLIT_VAL] > 0;
}

static int gravest_first(const void *left, const void *right)
{
    const Group *a = left;
    const Group *b = right;
    if (leaks(a) != leaks(b))
        return leaks(b) - leaks(a);
    if (a->relabelled != b->relabelled)
        return b->relabelled - a->relabelled;
    return (a->first > b->first) - (a->first < b->first);
}

static void gather(Listing *listing, size_t print_count)
{
    size_t capacity = 0;
    listing->groups = memory_grow(NULL, &capacity, 1, sizeof(Group));
    for (size_t print = print_count; print-- > 0;) {
        size_t original = listing->prints[print].original;
        if (original != print) {
            listing->next[print] = listing->next[original];
            listing->next[original] = print;
        } else if (listing->next[print]) {
            listing->groups = memory_grow(listing->groups, &capacity, listing->count + 1, sizeof(Group));
            listing->groups[listing->count++] = group_from(listing, print);
        }
    }
    qsort(listing->groups, listing->count, sizeof(Group), gravest_first);
}

static bool is_identical(const Listing *listing, size_t print)
{
    return listing->prints[print].look == listing->prints[listing->prints[print].original].look;
}

static void write_file(const Listing *listing, size_t group, size_t print, Spreadsheet *sheet)
{
    char *number = string_format("%zu", group + 1);
    char *path = index_path(&listing->source->index, listing->prints[print].file);
    char *labels = labels_of(listing, print);
    const char *match = is_identical(listing, print) ? "identical" : "alike";
    const char *cells[] = {number, SPLIT_NAMES[listing->prints[print].split], path,
                           print == listing->groups[group].first ? "first" : match, labels};
    for (size_t i = 0; i < COUNT_OF(cells); i++)
        spreadsheet_text(sheet, cells[i]);
    spreadsheet_end_row(sheet);
    free(labels);
    free(path);
    free(number);
}

static Status write_sheet(const Listing *listing, const char *path)
{
    static const char *const HEADER[] = {"group", "split", "path", "match", "labels"};
    Spreadsheet sheet;
    TRY(spreadsheet_begin(path, &sheet));
    for (size_t i = 0; i < COUNT_OF(HEADER); i++)
        spreadsheet_text(&sheet, HEADER[i]);
    spreadsheet_end_row(&sheet);
    for (size_t group = 0; group < listing->count; group++) {
        size_t print = listing->groups[group].first;
        do
            write_file(listing, group, print, &sheet);
        while ((print = listing->next[print]));
    }
    return spreadsheet_finish(&sheet, STATUS_OK);
}

/* Each split gets its share of the files that are listed. */
static json_t *group_to_json(const Listing *listing, const Group *group)
{
    json_t *files = json_array();
    int listed[SPLIT_COUNT] = {0};
    size_t print = group->first;
    do {
        Split split = listing->prints[print].split;
        if (listed[split] == (leaks(group) ? MOST_FILES / SPLIT_COUNT : MOST_FILES))
            continue;
        listed[split]++;
        char *path = index_path(&listing->source->index, listing->prints[print].file);
        char *shown = text_printable(path_brief(path));
        json_array_append_new(files, json_pack("{ss ss sb}", "path", shown, "split", SPLIT_NAMES[split],
                                               "identical", is_identical(listing, print)));
        free(shown);
        free(path);
    } while ((print = listing->next[print]));
    json_int_t size = group->sizes[SPLIT_TRAIN] + group->sizes[SPLIT_VAL];
    return json_pack("{sI sb so}", "size", size, "relabelled", group->relabelled, "files", files);
}

static json_t *listing_to_json(const Listing *listing)
{
    json_t *groups = json_array();
    json_int_t leaked = 0;
    json_int_t repeated[SPLIT_COUNT] = {0};
    for (const Group *group = listing->groups; group < listing->groups + listing->count; group++) {
        Split home = listing->prints[group->first].split;
        repeated[home] += group->sizes[home] - 1;
        leaked += leaks(group) ? group->sizes[SPLIT_VAL] : 0;
        if (json_array_size(groups) < MOST_GROUPS)
            json_array_append_new(groups, group_to_json(listing, group));
    }
    return json_pack("{sI s[II] sI so}", "leaked", leaked, "repeated", repeated[SPLIT_TRAIN],
                     repeated[SPLIT_VAL], "group_count", (json_int_t)listing->count, "groups", groups);
}

Status duplicates_list(const Source *source, const Prints *prints, json_t **result)
{
    Listing listing = {
        .source = source,
        .prints = prints->items,
        .next = memory_new(prints->count, sizeof(size_t)),
        .classes = memory_new((size_t)source->index.dataset.class_count, sizeof(int32_t)),
    };
    gather(&listing, prints->count);
    Status status = source->brief->sheet[0] ? write_sheet(&listing, source->brief->sheet) : STATUS_OK;
    if (status == STATUS_OK)
        *result = listing_to_json(&listing);
    free(listing.groups);
    free(listing.next);
    free(listing.classes);
    return status;
}
