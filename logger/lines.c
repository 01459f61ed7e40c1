/* Writing and rewinding metrics.jsonl. */
#include "logger/lines.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/path.h"
#include "base/run_folder.h"
#include "ipc/control.h"

static void add_scalar(const Metric *metric, Text *text)
{
    json_t *tag = control_string(metric->tag);
    char *quoted = json_dumps(tag, JSON_ENCODE_ANY);
    double value = *(const double *)metric->data;
    /* JSON has no NaN and no infinity. */
    text_add(text, ", %s: %s", quoted, isfinite(value) ? text_exact(value).text : "null");
    free(quoted);
    json_decref(tag);
}

void lines_format(const MetricRow *row, Text *text)
{
    size_t start = text->length;
    text_add(text, "{\"step\": %" PRId64 ", \"epoch\": %" PRId64 ", \"time\": %.6f", row->step, row->epoch,
             row->time);
    size_t bare = text->length;
    Metric metric;
    for (size_t cursor = 0; metric_row_next(row, &cursor, &metric);) {
        if (metric.kind == METRIC_SCALAR)
            add_scalar(&metric, text);
    }
    if (text->length > bare)
        text_add(text, "}\n");
    else
        text_truncate(text, start);
}

static bool survives(const char *line, size_t bytes, int64_t step)
{
    json_t *row = line[bytes - 1] == '\n' ? json_loadb(line, bytes, 0, NULL) : NULL;
    const json_t *own_step = json_object_get(row, "step");
    bool earlier = json_is_integer(own_step) && json_integer_value(own_step) < step;
    json_decref(row);
    return earlier;
}

/* From the end, so that the cost goes with what is cut and not with the length of the run. */
static size_t surviving_bytes(const char *lines, size_t end, int64_t step)
{
    while (end > 0) {
        const char *previous = memrchr(lines, '\n', end - 1);
        size_t start = previous ? (size_t)(previous - lines) + 1 : 0;
        if (survives(lines + start, end - start, step))
            break;
        end = start;
    }
    return end;
}

Status lines_rewind(Appender *file, const char *folder, int64_t step)
{
    appender_close(file);
    char *path = path_join(folder, RUN_METRICS);
    Status status = appender_open(file, path);
    free(path);
    if (status != STATUS_OK || file->durable == 0)
        return status;
    void *lines = mmap(NULL, file->durable, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (lines == MAP_FAILED)
        return FAIL_ERRNO(errno, "cannot read %s", file->path);
    size_t bytes = surviving_bytes(lines, file->durable, step);
    munmap(lines, file->durable);
    return bytes < file->durable ? appender_cut(file, bytes) : STATUS_OK;
}

Status lines_commit(Appender *file)
{
    Status status = appender_commit(file);
    if (status != STATUS_OK)
        appender_cut(file, file->durable);
    return status;
}
