/* What users and cleaners do to a live run's two folders: the run folder is moved or removed, and the one for
 * sockets is swept out of /tmp. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "launch/runtime.h"
#include "launch/supervisor/supervisor.h"

static const double LOOK_SECONDS = 0.2;

/* Lets commands find the run by the file that it was started from. */
static void label(const Supervisor *self)
{
    if (supervisor_writes(self))
        runtime_label(self->runtime, self->job->file, self->folder.name);
}

static void follow_move(Supervisor *self)
{
    Folder *folder = &self->folder;
    char now[PATH_MAX];
    held_name(folder->held.descriptor, now);
    if (strcmp(now, folder->seen) == 0 || !file_is_same(now, folder->held.path))
        return;
    console_notice("%s has been moved to %s, and the run goes on there", path_brief(folder->name),
                   path_brief(now));
    memcpy(folder->seen, now, sizeof now);
    memcpy(folder->name, now, sizeof now);
    if (folder->holds_source) {
        char *file = path_join(now, RUN_SETTINGS);
        snprintf(self->job->file, sizeof self->job->file, "%s", file);
        free(file);
    }
    label(self);
}

/* The weights are now in memory alone, so they are saved at once. */
static Status mend_folder(Supervisor *self)
{
    if (!self->folder.writable || !lock_is_removed(&self->folder.lock))
        return STATUS_OK;
    TRY(folder_replace(self));
    console_notice("the run folder or its " RUN_LOCK " has been removed; the run goes on in %s",
                   path_brief(self->folder.name));
    stages_kill(self, &self->stages[ROW_LOGGER]);
    stages_kill(self, &self->stages[ROW_CHECKPOINTER]);
    requests_save_for_signal(self);
    label(self);
    return STATUS_OK;
}

/* Those that are connected stay so, but commands and new stages need the name. */
static Status mend_socket(Supervisor *self)
{
    const char *folder = self->brief->runtime_dir;
    if (folder_holds(folder, RUNTIME_CONTROL))
        return STATUS_OK;
    TRY(runtime_restore(folder, &self->runtime));
    label(self);
    TRY(messages_listen(self));
    console_log("the socket in %s was removed, and is made again", folder);
    return STATUS_OK;
}

void upkeep_tend(Supervisor *self)
{
    if (self->now - self->kept_up_at < LOOK_SECONDS)
        return;
    self->kept_up_at = self->now;
    follow_move(self);
    if (mend_folder(self) != STATUS_OK)
        messages_notice(self, error_message());
    if (mend_socket(self) != STATUS_OK)
        messages_notice(self, error_message());
}
