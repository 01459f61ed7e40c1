/* The supervisor's own files in the run folder: the logs, the settings in force and the records. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "launch/record.h"
#include "launch/supervisor/supervisor.h"

#define SETTINGS_HEADING "# The settings in force, written by launch.\n"

enum { SETTINGS_MAX_BYTES = 1 << 20 };

/* Nodes may share the folder, so those that follow add their number to the names that they have in common. */
static char *log_path(const Supervisor *self, const char *name, bool common)
{
    const char *folder = self->folder.held.descriptor >= 0 ? self->folder.held.path : self->folder.name;
    if (common && supervisor_follows(self))
        return string_format("%s/" RUN_LOGS "/%s.node%d.log", folder, name, self->job->cluster.node);
    return string_format("%s/" RUN_LOGS "/%s.log", folder, name);
}

char *folder_stage_log(const Supervisor *self, const Stage *stage)
{
    return log_path(self, stage->name, stage->row < ROW_TRAINER);
}

static void warn_unless_written(Supervisor *self, Status status)
{
    if (status != STATUS_OK)
        messages_notice(self, error_message());
}

void folder_open_logs(Supervisor *self)
{
    warn_unless_written(self, folder_make_within(&self->folder, RUN_LOGS));
    char *path = log_path(self, "launch", true);
    console_open_log(path);
    free(path);
    for (int row = 0; row < self->stage_count; row++) {
        if (supervisor_follows(self) && (row == ROW_LOGGER || row == ROW_CHECKPOINTER))
            continue;
        path = folder_stage_log(self, &self->stages[row]);
        child_open_log(&self->stages[row].child, path);
        free(path);
    }
}

/* NULL if there is none. The caller frees it. */
static char *read_settings(const char *folder)
{
    char *path = path_join(folder, RUN_SETTINGS);
    char *text = NULL;
    if (!file_exists(path) || file_read(path, SETTINGS_MAX_BYTES, &text, NULL) != STATUS_OK)
        text = NULL;
    free(path);
    return text;
}

bool folder_has_saved_settings(const char *folder)
{
    char *text = read_settings(folder);
    bool ours = text && text_after(text, SETTINGS_HEADING);
    free(text);
    return ours;
}

void folder_save_settings(Supervisor *self, bool edits_pending)
{
    const char *folder = self->folder.held.path;
    char *path = path_join(folder, RUN_SETTINGS);
    char *settings = settings_format(self->settings);
    char *text = string_format(SETTINGS_HEADING "%s", settings);
    char *old = read_settings(folder);
    /* A run that was started from its folder is edited in this very file. */
    bool holds_edits = edits_pending && self->folder.holds_source;
    if (!holds_edits && !(old && strcmp(old, text) == 0))
        warn_unless_written(self, file_write(path, text, strlen(text)));
    free(old);
    free(text);
    free(settings);
    free(path);
}

void folder_save_choices(Supervisor *self)
{
    if (!self->folder.writable)
        return;
    json_t *record = json_pack("{sOss}", "choices", self->brief->choices, "origin", self->folder.origin);
    warn_unless_written(self, record_write(self->folder.held.path, RECORD_CHOICES, record));
}

/* The old record is no longer true, and on a full disk its block may be the room that the new one needs. */
void folder_save_status(Supervisor *self)
{
    const char *folder = self->folder.held.path;
    if (!self->folder.writable || record_write(folder, RECORD_STATUS, report_status(self)) == STATUS_OK)
        return;
    record_remove(folder, RECORD_STATUS);
    warn_unless_written(self, record_write(folder, RECORD_STATUS, report_status(self)));
}
