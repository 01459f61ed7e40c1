/* Opening, rewinding and adding to event files. */
#include "logger/events.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "logger/record.h"

#define NOTHING_VOID UINT64_MAX

static void begin_file(Events *events, int64_t step)
{
    appender_close(&events->file);
    double now = clock_wall();
    record_version(&events->file.pending, now);
    /* Twice, because the Python reader ignores the first START that it sees. */
    record_start(&events->file.pending, now, step);
    record_start(&events->file.pending, now, step);
    events->begun = true;
}

/* Readers go by name, so a new file must sort last: even within one second, or after the clock has been
 * set back. */
static Status create_file(Events *events)
{
    int64_t now = (int64_t)clock_wall();
    int64_t time = now > events->newest_time ? now : events->newest_time + 1;
    char *path = string_format("%s/" RUN_EVENTS_PREFIX "%010" PRId64 RUN_EVENTS_SUFFIX, events->folder, time);
    Status status = appender_open(&events->file, path);
    if (status == STATUS_OK)
        events->newest_time = time;
    free(path);
    return status;
}

Status events_commit(Events *events)
{
    if (events->begun && !events->file.path)
        TRY(create_file(events));
    return appender_commit(&events->file);
}

void events_add(Events *events, const MetricRow *row)
{
    if (!events->begun)
        begin_file(events, row->step);
    if (!events->shown)
        record_settings(&events->file.pending, row->time, events->ever_shown ? row->step : 0,
                        events->settings);
    events->ever_shown = events->shown = true;
    record_row(&events->file.pending, row);
}

/* Finds where the file's rows from `step` on begin, and notes the settings that it shows before that. */
static Status survey_file(Events *events, const char *path, int64_t step, uint64_t *cut)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return FAIL_ERRNO(errno, "cannot read %s", path);
    struct stat facts;
    bool sized = fstat(fileno(file), &facts) == 0;
    RecordHead head;
    for (uint64_t at = 0; sized && record_peek(file, at, (uint64_t)facts.st_size, &head); at += head.bytes) {
        if (head.kind != RECORD_OTHER && head.step >= step) {
            *cut = at;
            break;
        }
        if (head.kind == RECORD_SETTINGS) {
            events->ever_shown = true;
            events->shown = record_shows_settings(file, at, &head, events->settings);
        }
    }
    Status status = sized && !ferror(file) ? STATUS_OK : FAIL_ERRNO(errno, "cannot read %s", path);
    fclose(file);
    return status;
}

static Status survey(Events *events, const FolderListing *listing, int64_t step, uint64_t *cuts)
{
    events->ever_shown = events->shown = false;
    for (size_t i = 0; i < listing->count; i++) {
        const char *name = listing->names[i];
        cuts[i] = NOTHING_VOID;
        const char *digits = text_after(name, RUN_EVENTS_PREFIX);
        if (!digits)
            continue;
        int64_t time = strtoll(digits, NULL, 10);
        if (time > events->newest_time && time < INT64_MAX)
            events->newest_time = time;
        if (strcmp(path_extension(name), RUN_EVENTS_SUFFIX) != 0) /* another program's */
            continue;
        char *path = path_join(events->folder, name);
        Status status = survey_file(events, path, step, &cuts[i]);
        free(path);
        TRY(status);
    }
    return STATUS_OK;
}

static Status cut_file(const Events *events, const char *name, uint64_t bytes)
{
    Appender file = {0};
    char *path = path_join(events->folder, name);
    Status status = appender_open(&file, path);
    if (status == STATUS_OK)
        status = appender_cut(&file, bytes);
    appender_close(&file);
    free(path);
    return status;
}

/* START is durable before the first cut: after a kill between the two, the void rows are still there to show
 * that it is needed. */
static Status cut_files(Events *events, const FolderListing *listing, int64_t step, const uint64_t *cuts)
{
    for (size_t i = 0; i < listing->count; i++) {
        if (cuts[i] == NOTHING_VOID)
            continue;
        if (!events->rewinding)
            begin_file(events, step);
        events->rewinding = true;
        TRY(events_commit(events));
        TRY(cut_file(events, listing->names[i], cuts[i]));
    }
    events->rewinding = false;
    return STATUS_OK;
}

Status events_rewind(Events *events, int64_t step)
{
    FolderListing listing;
    TRY(folder_list(events->folder, &listing));
    uint64_t *cuts = memory_new(listing.count, sizeof *cuts);
    Status status = survey(events, &listing, step, cuts);
    if (status == STATUS_OK)
        status = cut_files(events, &listing, step, cuts);
    free(cuts);
    folder_listing_free(&listing);
    return status;
}

void events_close(Events *events)
{
    appender_close(&events->file);
}
