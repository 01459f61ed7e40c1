/* Finding the runs, ranking them, and listing the keys in which they differ. */
#include "launch/study/comparison.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "base/schema.h"
#include "launch/run.h"

Status comparison_add(Comparison *comparison, const char *name, const char *folder)
{
    for (size_t i = 0; i < comparison->count; i++)
        if (strcmp(comparison->runs[i].folder, folder) == 0)
            return STATUS_OK;
    comparison->runs =
        memory_grow(comparison->runs, &comparison->capacity, comparison->count + 1, sizeof(Summary));
    return summary_read(name, folder, &comparison->runs[comparison->count++]);
}

/* The place of the first run that goes by the same tag; after all of them for a run with no score. */
static size_t league_of(const Comparison *comparison, const Summary *run)
{
    if (!run->best.step)
        return comparison->count;
    size_t first = 0;
    while (strcmp(comparison->runs[first].best.tag, run->best.tag) != 0)
        first++;
    return first;
}

static int better_first(const void *left, const void *right, void *comparison)
{
    const Summary *a = *(const Summary *const *)left;
    const Summary *b = *(const Summary *const *)right;
    if (league_of(comparison, a) != league_of(comparison, b))
        return league_of(comparison, a) < league_of(comparison, b) ? -1 : 1;
    if (a->best.score != b->best.score)
        return best_beats(&a->best, a->best.score, b->best.score) ? -1 : 1;
    return (a > b) - (a < b);
}

/* Among the runs whose task has the key. Of two alternatives, the one that is not in use is missing. */
static bool differ_in(const Comparison *comparison, const SettingRow *row)
{
    const Summary *first = NULL;
    for (const Summary *run = comparison->runs; run < comparison->runs + comparison->count; run++) {
        if (!schema_applies(row, run->task))
            continue;
        first = first ? first : run;
        const json_t *value = json_object_get(run->settings, row->key);
        const json_t *wanted = json_object_get(first->settings, row->key);
        if ((value || wanted) && !json_equal(value, wanted))
            return true;
    }
    return false;
}

void comparison_settle(Comparison *comparison)
{
    comparison->ranked = memory_new(comparison->count, sizeof(Summary *));
    for (size_t i = 0; i < comparison->count; i++)
        comparison->ranked[i] = &comparison->runs[i];
    qsort_r(comparison->ranked, comparison->count, sizeof(Summary *), better_first, comparison);
    comparison->keys = json_array();
    for (size_t i = 0; i < SCHEMA.count; i++)
        if (differ_in(comparison, &SCHEMA.rows[i]))
            json_array_append_new(comparison->keys, json_string(SCHEMA.rows[i].key));
}

static Status add_within(Comparison *comparison, const char *parent)
{
    FolderListing listing;
    TRY(folder_list(parent, &listing));
    size_t found = 0;
    Status status = STATUS_OK;
    for (size_t i = 0; i < listing.count && status == STATUS_OK; i++) {
        char *name = path_join(parent, listing.names[i]);
        char *folder = path_absolute(name, NULL);
        if (run_is_folder(folder) && folder_holds(folder, RUN_SETTINGS)) {
            status = comparison_add(comparison, name, folder);
            found++;
        }
        free(folder);
        free(name);
    }
    folder_listing_free(&listing);
    if (found == 0)
        return FAIL(STATUS_BAD_INPUT, "%s is not a run folder, and holds neither a " RUN_SETTINGS " nor runs",
                    parent);
    return status;
}

static Status add_operand(Comparison *comparison, const Arguments *alone)
{
    const char *operand = alone->operands[0];
    if (folder_exists(operand) && !folder_holds(operand, RUN_SETTINGS) && !run_is_folder(operand))
        return add_within(comparison, operand);
    char folder[PATH_MAX];
    TRY(run_find_started(alone, folder));
    return comparison_add(comparison, file_is_same(operand, folder) ? operand : path_brief(folder), folder);
}

Status comparison_gather(const Arguments *arguments, Comparison *comparison)
{
    Arguments alone = *arguments;
    alone.operand_count = 1;
    for (; alone.operands < arguments->operands + arguments->operand_count; alone.operands++)
        TRY(add_operand(comparison, &alone));
    comparison_settle(comparison);
    return STATUS_OK;
}

void comparison_free(Comparison *comparison)
{
    for (size_t i = 0; i < comparison->count; i++)
        summary_free(&comparison->runs[i]);
    free(comparison->runs);
    free(comparison->ranked);
    json_decref(comparison->keys);
    *comparison = (Comparison){0};
}

const char *comparison_tag(const Comparison *comparison)
{
    const Best *first = &comparison->ranked[0]->best;
    for (size_t i = 1; i < comparison->count; i++) {
        const Best *other = &comparison->ranked[i]->best;
        if (other->step && strcmp(other->tag, first->tag) != 0)
            return NULL;
    }
    return first->step ? first->tag : NULL;
}
