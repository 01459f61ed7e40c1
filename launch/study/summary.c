/* Gathers a summary from the run's status, its run.toml and its best checkpoint. */
#include "launch/study/summary.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/encoding.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "base/setting_json.h"
#include "ipc/control.h"
#include "launch/run.h"

enum { MOST_SETTINGS_BYTES = 1 << 20 };

Status summary_read_settings(const char *folder, Settings *settings)
{
    char *path = path_join(folder, RUN_SETTINGS);
    char *text = NULL;
    Status status = encoding_read(path, MOST_SETTINGS_BYTES, &text, &(size_t){0});
    if (status == STATUS_OK)
        status = settings_parse(text, path_brief(path), settings);
    if (status == STATUS_OK && !settings->data.train[0])
        status =
            FAIL(STATUS_BAD_INPUT, "%s has lost its data.train; launch the run again, which writes it anew",
                 path_brief(path));
    free(text);
    free(path);
    return status;
}

/* They are written anew, so that a run of an earlier release has today's keys too. */
static Status read_settings(Summary *summary)
{
    Settings settings;
    TRY(summary_read_settings(summary->folder, &settings));
    summary->task = settings.run.task;
    char *toml = settings_format(&settings);
    summary->settings = settings_to_json(toml);
    free(toml);
    return STATUS_OK;
}

Status summary_read(const char *name, const char *folder, Summary *summary)
{
    *summary = (Summary){.name = string_copy(name), .folder = string_copy(folder)};
    json_t *status = NULL;
    TRY(run_status(folder, &status));
    summary->reason = string_copy(control_text(status, "reason"));
    snprintf(summary->state, sizeof summary->state, "%s",
             strstr(summary->reason, RUN_DIVERGED) ? "diverged" : control_text(status, "state"));
    summary->step = control_integer(status, "step");
    summary->total_steps = control_integer(status, "total_steps");
    json_decref(status);
    summary->best = best_read(folder);
    return read_settings(summary);
}

void summary_free(Summary *summary)
{
    free(summary->name);
    free(summary->folder);
    free(summary->reason);
    json_decref(summary->settings);
    *summary = (Summary){0};
}

bool summary_is(const Summary *summary, const char *state)
{
    return strcmp(summary->state, state) == 0;
}
