/* Finding the checkpoints of a run. */
#include "base/run_folder.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"

#define STEP_PREFIX "step-"
#define STEP_NAME STEP_PREFIX "%08" PRId64 ".safetensors"

char *run_folder_step_path(const char *folder, int64_t step)
{
    return string_format("%s/" RUN_CHECKPOINTS "/" STEP_NAME, folder, step);
}

int64_t run_folder_step_of(const char *name)
{
    const char *digits = text_after(name, STEP_PREFIX);
    if (!digits)
        return -1;
    int64_t step = strtoll(digits, NULL, 10);
    char expected[64];
    snprintf(expected, sizeof expected, STEP_NAME, step);
    return strcmp(name, expected) == 0 ? step : -1;
}

static int compare_steps(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a;
    int64_t second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

void run_folder_sort_steps(int64_t *steps, size_t count)
{
    qsort(steps, count, sizeof *steps, compare_steps);
}

Status run_folder_steps(const char *folder, int64_t **steps, size_t *count)
{
    *steps = NULL;
    *count = 0;
    char *path = path_join(folder, RUN_CHECKPOINTS);
    bool missing = access(path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR);
    FolderListing listing = {0};
    Status status = missing ? STATUS_OK : folder_list(path, &listing);
    free(path);
    TRY(status);

    *steps = memory_new(listing.count, sizeof **steps);
    for (size_t i = 0; i < listing.count; i++) {
        int64_t step = run_folder_step_of(listing.names[i]);
        if (step >= 0)
            (*steps)[(*count)++] = step;
    }
    folder_listing_free(&listing);
    run_folder_sort_steps(*steps, *count);
    return STATUS_OK;
}

bool run_folder_is_events(const char *name)
{
    return fnmatch(RUN_EVENTS_PREFIX "*" RUN_EVENTS_SUFFIX, name, 0) == 0;
}

bool run_folder_has_checkpoints(const char *folder)
{
    int64_t *steps = NULL;
    size_t count = 0;
    bool has_steps = run_folder_steps(folder, &steps, &count) == STATUS_OK && count > 0;
    free(steps);
    return has_steps || folder_holds(folder, RUN_LAST) || folder_holds(folder, RUN_BEST);
}

void run_folder_mark_checkpointed(const char *folder)
{
    char *path = path_join(folder, RUN_CHECKPOINTED);
    if (!file_exists(path) && file_create(path, "", 0) == STATUS_OK)
        folder_sync(folder);
    free(path);
}

Status run_folder_set_aside(const char *path)
{
    char *aside = string_format("%s.damaged", path);
    for (int number = 2; access(aside, F_OK) == 0; number++) {
        free(aside);
        aside = string_format("%s.damaged.%d", path, number);
    }
    Status status = rename(path, aside) == 0 ? STATUS_OK : FAIL_ERRNO(errno, "cannot rename %s", path);
    free(aside);
    return status;
}

typedef struct {
    const char *folder;
    RunFolderNotice *notice;
    Checkpoint *found;
    FolderListing damaged; /* whole paths */
} Search;

/* Takes over `path`. Gives NULL for a file that is damaged, and for one that is gone: a live run deletes old
 * ones. */
static Status try_file(Search *search, char *path, Checkpoint **checkpoint)
{
    Status status = checkpoint_open(path, checkpoint);
    if (status == STATUS_DAMAGED) {
        if (search->notice)
            search->notice(error_message());
        folder_listing_add(&search->damaged, path);
        return STATUS_OK;
    }
    if (status == STATUS_BAD_INPUT && !file_exists(path))
        status = STATUS_OK;
    free(path);
    return status;
}

/* Tries `name` in the run folder, unless that is another name for the file already found. */
static Status try_other(Search *search, const char *name, Checkpoint **checkpoint)
{
    *checkpoint = NULL;
    char *path = path_join(search->folder, name);
    if (!search->found || !file_is_same(checkpoint_path(search->found), path))
        return try_file(search, path, checkpoint);
    free(path);
    return STATUS_OK;
}

static Status try_steps(Search *search)
{
    int64_t *steps = NULL;
    size_t count = 0;
    Status status = run_folder_steps(search->folder, &steps, &count);
    while (count > 0 && status == STATUS_OK && !search->found)
        status = try_file(search, run_folder_step_path(search->folder, steps[--count]), &search->found);
    free(steps);
    return status;
}

/* `last` is normally another name for the newest step file, but may have outlived it. A failure leaves
 * nothing found. */
static Status try_last(Search *search)
{
    Checkpoint *last = NULL;
    Status status = try_other(search, RUN_LAST, &last);
    bool newer = last && (!search->found || checkpoint_step(last) > checkpoint_step(search->found));
    if (newer || status != STATUS_OK) {
        checkpoint_close(search->found);
        search->found = last;
    } else {
        checkpoint_close(last);
    }
    return status;
}

static Status find_newest(Search *search)
{
    TRY(try_steps(search));
    TRY(try_last(search));
    if (!search->found)
        TRY(try_file(search, path_join(search->folder, RUN_BEST), &search->found));
    if (!search->found && search->damaged.count > 0)
        return FAIL(STATUS_FAILED,
                    "every checkpoint in %s/" RUN_CHECKPOINTS " is damaged; restore one from a copy, "
                    "or start again with --fresh, which keeps the old folder",
                    search->folder);
    return STATUS_OK;
}

/* A damaged `best` would otherwise stand until it is beaten, and come to light when someone wants it. */
static void check_best(Search *search)
{
    Checkpoint *best = NULL;
    try_other(search, RUN_BEST, &best);
    checkpoint_close(best);
}

/* Sets damaged files aside and brings `last` up to date, as far as the disk allows: the run can go on
 * without either. */
static void tidy(const Search *search)
{
    char *last = path_join(search->folder, RUN_LAST);
    for (size_t i = 0; i < search->damaged.count; i++)
        run_folder_set_aside(search->damaged.names[i]);
    if (!file_is_same(checkpoint_path(search->found), last))
        file_link(checkpoint_path(search->found), last);
    free(last);
}

Status run_folder_resume(const char *folder, RunFolderNotice *notice, Checkpoint **checkpoint)
{
    Search search = {.folder = folder, .notice = notice};
    Status status = find_newest(&search);
    if (status == STATUS_OK && search.found) {
        check_best(&search);
        tidy(&search);
    }
    folder_listing_free(&search.damaged);
    *checkpoint = search.found;
    return status;
}

static Status open_last(const char *folder, RunFolderNotice *notice, Checkpoint **checkpoint)
{
    Search search = {.folder = folder, .notice = notice};
    Status status = find_newest(&search);
    folder_listing_free(&search.damaged);
    *checkpoint = search.found;
    if (status == STATUS_OK && !search.found)
        return FAIL(STATUS_BAD_INPUT,
                    "%s has no checkpoint yet; train it first, or use `launch save` if it is training now",
                    folder);
    return status;
}

Status run_folder_choose(const char *folder, const char *choice, RunFolderNotice *notice,
                         Checkpoint **checkpoint)
{
    if (choice && strcmp(choice, "last") == 0)
        return open_last(folder, notice, checkpoint);
    if (choice && strcmp(choice, "best") != 0)
        return checkpoint_open(choice, checkpoint);

    char *best = path_join(folder, RUN_BEST);
    Status status = STATUS_OK;
    if (file_exists(best))
        status = checkpoint_open(best, checkpoint);
    else if (choice)
        status = FAIL(STATUS_BAD_INPUT, "%s has no best checkpoint yet; try --checkpoint last", folder);
    else
        status = open_last(folder, notice, checkpoint);
    free(best);
    return status == STATUS_DAMAGED ? FAIL(status, "%s; try --checkpoint last", error_message()) : status;
}
