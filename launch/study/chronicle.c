/* Restarts come from the launcher's log. Times come from the rows of training: each has the mean step since
 * the one before, and whatever else has passed between the two went to validation or to a pause. */
#include "launch/study/chronicle.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/run_folder.h"
#include "base/text.h"
#include "launch/study/past.h"

/* Of one stretch between rows: three centuries. */
static const double MOST_SECONDS = 1e10;

typedef struct {
    Chronicle *chronicle;
    bool begun;       /* the ranks have started before */
    char *rank_death; /* that has yet to be followed by a start */

    int64_t step; /* this and `time` are of the latest row of training */
    double time;
    bool validated; /* since then */
} Reader;

/* ---- The log ---- */

/* Takes `death` over. */
static void add_restart(Chronicle *chronicle, int64_t step, bool resumes, char *death)
{
    chronicle->all_restarts++;
    if (chronicle->restart_count < CHRONICLE_MOST_RESTARTS)
        chronicle->restarts[chronicle->restart_count++] = (Restart){step, resumes, death};
    else
        free(death);
}

static void replace(char **kept, char *text)
{
    free(*kept);
    *kept = text;
}

static void keep_after(char **kept, const char *line, const char *heading)
{
    const char *rest = text_after(line, heading);
    if (rest)
        replace(kept, string_copy(rest + strspn(rest, " ")));
}

static void take_line(void *context, const char *line)
{
    enum { MOST_DEATH_BYTES = 300 };
    Reader *reader = context;
    Chronicle *chronicle = reader->chronicle;
    keep_after(&chronicle->data, line, "Data  ");
    keep_after(&chronicle->model, line, "Model  ");
    keep_after(&chronicle->device, line, "Device  ");

    const char *start = text_after(line, "trainer.0" RUN_LOG_GOES_ON);
    const char *death = text_after(line, RUN_LOG_DEATH);
    const char *death_end = strstr(line, RUN_LOG_RESTARTING);
    if (start && (reader->begun || strtoll(start, NULL, 10) > 0)) {
        add_restart(chronicle, strtoll(start, NULL, 10), true, reader->rank_death);
        reader->rank_death = NULL;
    } else if (death && death_end) {
        char *words = string_format("%.*s", (int)fmin(MOST_DEATH_BYTES, (double)(death_end - line)), line);
        if (strstr(words, " trainer."))
            replace(&reader->rank_death, words);
        else
            add_restart(chronicle, strtoll(death, NULL, 10), false, words);
    }
    reader->begun |= start != NULL;
}

/* ---- The rows ---- */

static bool resumes_within(const Chronicle *chronicle, int64_t first, int64_t end)
{
    for (int i = 0; i < chronicle->restart_count; i++) {
        const Restart *restart = &chronicle->restarts[i];
        if (restart->resumes && restart->step >= first && restart->step < end)
            return true;
    }
    return false;
}

static double clamp(double value, double most)
{
    return fmin(fmax(0, value), most);
}

static double number_at(const json_t *row, const char *tag)
{
    return json_number_value(json_object_get(row, tag));
}

static void count_time(Reader *reader, int64_t step, const json_t *row)
{
    static const struct {
        Spent kind;
        const char *tag;
    } PARTS[] = {{SPENT_FORWARD, "perf/forward_ms"},
                 {SPENT_BACKWARD, "perf/backward_ms"},
                 {SPENT_WAITING, "perf/data_wait_ms"}};
    Chronicle *chronicle = reader->chronicle;
    /* A run that began with --from has no rows of its earlier steps. */
    if (reader->step == 0 && chronicle->restart_count > 0 && chronicle->restarts[0].step < step)
        reader->step = (int64_t)clamp((double)chronicle->restarts[0].step, (double)step);
    double to_seconds = (double)(step - reader->step) / 1000;
    double stepping = clamp(number_at(row, "perf/step_ms") * to_seconds, MOST_SECONDS);
    /* A GPU computes while its host waits, so the parts may add up to more than the step. */
    double rest = stepping;
    for (size_t i = 0; i < COUNT_OF(PARTS); i++) {
        double part = clamp(number_at(row, PARTS[i].tag) * to_seconds, rest);
        chronicle->seconds[PARTS[i].kind] += part;
        rest -= part;
    }
    chronicle->seconds[SPENT_REST] += rest;
    chronicle->timed_steps += stepping > 0 ? step - reader->step : 0;

    double time = number_at(row, "time");
    bool validating = reader->validated && !resumes_within(chronicle, reader->step, step);
    if (reader->time > 0)
        chronicle->seconds[validating ? SPENT_VALIDATING : SPENT_PAUSED] +=
            clamp(time - reader->time - stepping, MOST_SECONDS);
    reader->step = step;
    reader->time = time;
    reader->validated = false;
}

static void take_row(void *context, int64_t step, json_t *row)
{
    Reader *reader = context;
    curves_add_row(&reader->chronicle->curves, step, row);
    reader->validated |= json_object_get(row, "val/samples") != NULL;
    if (json_object_get(row, "perf/step_ms"))
        count_time(reader, step, row);
}

/* ---- The whole ---- */

Status chronicle_read(const char *folder, Chronicle *chronicle)
{
    *chronicle = (Chronicle){.restarts = memory_new(CHRONICLE_MOST_RESTARTS, sizeof(Restart))};
    Reader reader = {.chronicle = chronicle};
    Status status = past_read_log(folder, take_line, &reader);
    free(reader.rank_death);
    return status == STATUS_OK ? past_read_rows(folder, take_row, &reader, &chronicle->strangers) : status;
}

void chronicle_free(Chronicle *chronicle)
{
    curves_free(&chronicle->curves);
    for (int i = 0; i < chronicle->restart_count; i++)
        free(chronicle->restarts[i].death);
    free(chronicle->restarts);
    free(chronicle->data);
    free(chronicle->model);
    free(chronicle->device);
    *chronicle = (Chronicle){0};
}

double chronicle_stepping_seconds(const Chronicle *chronicle)
{
    double sum = 0;
    for (Spent kind = 0; kind < SPENT_VALIDATING; kind++)
        sum += chronicle->seconds[kind];
    return sum;
}

double chronicle_working_seconds(const Chronicle *chronicle)
{
    return chronicle_stepping_seconds(chronicle) + chronicle->seconds[SPENT_VALIDATING];
}
