/* What users and cleaners do to a live run's two folders: the run folder is moved or removed, and the one for
 * sockets is swept out of /tmp. */
#include "launch/supervisor/upkeep.h"

#include "base/path.h"
#include "launch/console.h"
#include "launch/runtime.h"

static const double LOOK_SECONDS = 0.2;

void upkeep_label(const Upkeep *self)
{
    if (launch_writes(self->launch))
        runtime_label(self->listener->descriptor, self->launch->file, self->folder->name);
}

/* The weights are now in memory alone, so they are saved at once. */
static Status mend_folder(Upkeep *self)
{
    if (!self->folder->writable || !lock_is_removed(&self->folder->lock))
        return STATUS_OK;
    json_t *record = report_status(self->report);
    Status status = folder_replace(self->folder, record);
    json_decref(record);
    TRY(status);
    console_notice("the run folder or its " RUN_LOCK " has been removed; the run goes on in %s",
                   path_brief(self->folder->name));
    stages_kill(self->stages, &self->stages->rows[ROW_LOGGER]);
    stages_kill(self->stages, &self->stages->rows[ROW_CHECKPOINTER]);
    requests_save(self->requests);
    upkeep_label(self);
    return STATUS_OK;
}

static Status mend_socket(Upkeep *self)
{
    const char *folder = self->listener->folder;
    if (!listener_is_removed(self->listener))
        return STATUS_OK;
    TRY(runtime_restore(folder, &self->listener->descriptor));
    upkeep_label(self);
    TRY(listener_bind(self->listener));
    console_log("the socket in %s was removed, and is made again", folder);
    return STATUS_OK;
}

void upkeep_tend(Upkeep *self)
{
    if (self->run->now - self->looked_at < LOOK_SECONDS)
        return;
    self->looked_at = self->run->now;
    if (folder_follow_move(self->folder))
        upkeep_label(self);
    if (mend_folder(self) != STATUS_OK)
        console_notice_once(error_message());
    if (mend_socket(self) != STATUS_OK)
        console_notice_once(error_message());
}
