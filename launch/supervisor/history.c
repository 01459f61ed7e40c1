/* Tells a run that died before its first checkpoint, and may start again, from one whose checkpoints are
 * gone, whose metrics a new start would erase. */
#include "launch/supervisor/history.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "ipc/control.h"
#include "launch/record.h"

enum { LOG_MAX_BYTES = 256 << 20 };

bool history_has_events(const char *folder)
{
    FolderListing listing;
    folder_list(folder, &listing);
    bool found = false;
    for (size_t i = 0; i < listing.count && !found; i++)
        found = run_folder_is_events(listing.names[i]);
    folder_listing_free(&listing);
    return found;
}

static bool status_tells_of_checkpoint(const char *folder)
{
    json_t *status = record_read(folder, RECORD_STATUS);
    bool tells = control_integer(status, "checkpoint_step") > 0;
    json_decref(status);
    return tells;
}

static bool log_tells_of_checkpoint(const char *folder)
{
    char *path = path_join(folder, RUN_LOGS "/checkpointer.log");
    char *log = NULL;
    bool tells = file_read(path, LOG_MAX_BYTES, &log, NULL) == STATUS_OK && strstr(log, RUN_LOG_WROTE);
    free(log);
    free(path);
    return tells;
}

/* Folders of version 0.1.0 have no mark. One without its choices is only part of a run's, and what is missing
 * might have told. */
static bool has_had_checkpoint(const char *folder)
{
    return folder_holds(folder, RUN_CHECKPOINTED) || status_tells_of_checkpoint(folder) ||
           log_tells_of_checkpoint(folder) || !folder_holds(folder, RECORD_CHOICES);
}

Status history_protect(const char *folder)
{
    bool has_metrics = folder_holds(folder, RUN_METRICS) || history_has_events(folder);
    if (!has_metrics || !has_had_checkpoint(folder))
        return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT,
                "the checkpoints of %s are gone, and starting again would erase its metrics; put one back in "
                "its folder " RUN_CHECKPOINTS ", or add --fresh, which keeps the old run beside the new",
                path_brief(folder));
}
