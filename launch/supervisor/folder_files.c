/* The supervisor's own files in the run folder: the logs, the settings in force and the records. */
#include "launch/supervisor/folder.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "launch/console.h"
#include "launch/record.h"

#define SETTINGS_HEADING "# The settings in force, written by launch.\n"

enum { SETTINGS_MAX_BYTES = 1 << 20 };

/* Nodes may share the folder, so those that follow add their number to the names that they have in common. */
static char *log_path(const Folder *self, const char *name, bool common)
{
    const char *folder = self->held.descriptor >= 0 ? self->held.path : self->name;
    if (common && launch_follows(self->launch))
        return string_format("%s/" RUN_LOGS "/%s.node%d.log", folder, name, self->launch->cluster.node);
    return string_format("%s/" RUN_LOGS "/%s.log", folder, name);
}

char *folder_stage_log(const Folder *self, const Stage *stage)
{
    return log_path(self, stage->name, stage->row < ROW_TRAINER);
}

static void warn_unless_written(Status status)
{
    if (status != STATUS_OK)
        console_notice_once(error_message());
}

void folder_open_logs(Folder *self)
{
    warn_unless_written(folder_make_within(self, RUN_LOGS));
    char *path = log_path(self, "launch", true);
    console_open_log(path);
    free(path);
    for (int row = 0; row < self->stages->count; row++) {
        if (launch_follows(self->launch) && (row == ROW_LOGGER || row == ROW_CHECKPOINTER))
            continue;
        path = folder_stage_log(self, &self->stages->rows[row]);
        child_open_log(&self->stages->rows[row].child, path);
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

void folder_save_settings(Folder *self, bool edits_pending)
{
    const char *folder = self->held.path;
    char *path = path_join(folder, RUN_SETTINGS);
    char *settings = settings_format(self->settings);
    char *text = string_format(SETTINGS_HEADING "%s", settings);
    char *old = read_settings(folder);
    /* A run that was started from its folder is edited in this very file. */
    bool holds_edits = edits_pending && self->holds_source;
    if (!holds_edits && !(old && strcmp(old, text) == 0))
        warn_unless_written(file_write(path, text, strlen(text)));
    free(old);
    free(text);
    free(settings);
    free(path);
}

void folder_save_choices(Folder *self)
{
    if (!self->writable)
        return;
    json_t *record = json_pack("{sOss}", "choices", self->launch->brief.choices, "origin", self->origin);
    warn_unless_written(record_write(self->held.path, RECORD_CHOICES, record));
}

/* The old record is no longer true, and on a full disk its block may be the room that the new one needs. */
void folder_save_status(Folder *self, json_t *record)
{
    const char *folder = self->held.path;
    if (!self->writable || record_write(folder, RECORD_STATUS, json_copy(record)) == STATUS_OK)
        return;
    record_remove(folder, RECORD_STATUS);
    warn_unless_written(record_write(folder, RECORD_STATUS, json_copy(record)));
}
