/* Lines of bounded length, and the rows and entries that they hold. */
#include "launch/study/past.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"

static const double MOST_STEP = 1e15;

/* Of a line that is too long, the start. */
typedef void LineVisit(void *context, const char *line, bool is_last);

static Status read_lines(const char *folder, const char *name, LineVisit *visit, void *context)
{
    char *path = path_join(folder, name);
    FILE *file = fopen(path, "re");
    bool failed = !file && errno != ENOENT;
    char *line = memory_new(PAST_MOST_LINE_BYTES, 1);
    for (bool is_start = true; file && fgets(line, PAST_MOST_LINE_BYTES, file);) {
        char *end = strchr(line, '\n');
        if (end)
            *end = '\0';
        if (is_start)
            visit(context, line, feof(file));
        is_start = end != NULL;
    }
    failed |= file && ferror(file);
    Status status = failed ? FAIL_ERRNO(errno, "cannot read %s", path_brief(path)) : STATUS_OK;
    if (file)
        fclose(file);
    free(line);
    free(path);
    return status;
}

typedef struct {
    PastRowVisit *visit;
    void *context;
    int64_t step;
    int64_t strangers;
} RowReader;

static void take_row(void *context, const char *line, bool is_last)
{
    RowReader *reader = context;
    json_t *row = json_loads(line, 0, NULL);
    double step = json_number_value(json_object_get(row, "step"));
    if (step >= (double)reader->step + 1 && step < MOST_STEP) {
        reader->step = (int64_t)step;
        reader->visit(reader->context, reader->step, row);
    } else if (line[strspn(line, " \t\r")] && !(is_last && reader->step > 0)) {
        reader->strangers++;
    }
    json_decref(row);
}

Status past_read_rows(const char *folder, PastRowVisit *visit, void *context, int64_t *strangers)
{
    RowReader reader = {.visit = visit, .context = context};
    Status status = read_lines(folder, RUN_METRICS, take_row, &reader);
    if (strangers)
        *strangers = reader.strangers;
    return status;
}

typedef struct {
    PastLineVisit *visit;
    void *context;
} LogReader;

static void take_entry(void *context, const char *line, bool is_last)
{
    static const size_t STAMP_BYTES = sizeof "2026-01-31 12:00:00";
    const LogReader *reader = context;
    if (!is_last && strlen(line) > STAMP_BYTES && strspn(line, "0123456789-: ") >= STAMP_BYTES)
        reader->visit(reader->context, line + STAMP_BYTES);
}

Status past_read_log(const char *folder, PastLineVisit *visit, void *context)
{
    return read_lines(folder, RUN_LOG, take_entry, &(LogReader){visit, context});
}
