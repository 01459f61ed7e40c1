/* The run folder, and the supervisor's own files in it. */
#ifndef LAUNCH_SUPERVISOR_FOLDER_H
#define LAUNCH_SUPERVISOR_FOLDER_H

#include "base/held.h"
#include "launch/lock.h"
#include "launch/supervisor/mirroring.h"
#include "launch/supervisor/resume.h"
#include "launch/supervisor/stages.h"

typedef struct {
    Launch *launch;
    const Settings *settings;
    Stages *stages; /* for their logs */
    Resume *resume;
    Mirroring *mirroring;

    HeldFolder held;     /* every file in it is reached by this, since it may be moved at any time */
    char name[PATH_MAX]; /* what to call it: run.dir until it is moved */
    char seen[PATH_MAX]; /* the kernel's name for it, at the last look */
    RunLock lock;
    bool holds_source; /* the run was started from the run.toml in it */
    bool writable;     /* made or taken over by this launch */
    char origin[64];   /* the checksum of the checkpoint given to --from */
} Folder;

/* ---- folder.c ---- */

/* Holds nothing yet. */
void folder_init(Folder *self);

/* Before any stage starts: locks a folder that exists, and picks the checkpoint to continue from. If
 * that is the mirror's, it makes the folder and fetches the run. */
Status folder_survey(Folder *self);

/* Once settings and data have proved sound: makes the folder, or takes it over. `record` is the run's status,
 * as for folder_save_status. */
Status folder_open(Folder *self, json_t *record);

/* The same for a folder or lock that has been removed from under the run. */
Status folder_replace(Folder *self, json_t *record);
Status folder_make_within(Folder *self, const char *name);

/* Whether the folder has been moved since the last call, and so has a new name. */
bool folder_follow_move(Folder *self);
void folder_close(Folder *self);

/* ---- folder_files.c ---- */

void folder_open_logs(Folder *self);

/* The path of that stage's log. The caller frees it. */
char *folder_stage_log(const Folder *self, const Stage *stage);

/* Whether its run.toml is one that a launch wrote. */
bool folder_has_saved_settings(const char *folder);

/* These warn if they cannot write. `record` stays the caller's. */
void folder_save_settings(Folder *self, bool edits_pending);
void folder_save_choices(Folder *self);
void folder_save_status(Folder *self, json_t *record);

#endif
