/* The run folder: locking it, choosing what to continue from, and making it. */
#include "launch/supervisor/folder.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "base/safetensors.h"
#include "base/text.h"
#include "launch/console.h"
#include "launch/record.h"
#include "launch/supervisor/history.h"

static const double ORPHAN_LOOK_SECONDS = 0.02;
static const double ORPHAN_NOTICE_SECONDS = 1;

void folder_init(Folder *self)
{
    self->lock = RUN_LOCK_NONE;
    self->held = HELD_NONE;
    memcpy(self->name, self->settings->run.dir, sizeof self->name);
}

/* A folder that is not yet a run's may be used, as long as that overwrites nothing of the user's. */
static Status check_unmarked(const Folder *self, bool *ours)
{
    static const char *const OVERWRITTEN[] = {RUN_SETTINGS, RUN_METRICS, RECORD_STATUS, RECORD_CHOICES};
    const char *folder = self->settings->run.dir;
    if (file_exists(folder))
        return FAIL_SETTING(self->launch, "run.dir", "the run folder %s is a file; choose another",
                            path_brief(folder));
    *ours = folder_holds(folder, RUN_SETTINGS)
                ? folder_has_saved_settings(folder)
                : run_folder_has_checkpoints(folder) || history_has_events(folder);
    for (size_t i = 0; i < COUNT_OF(OVERWRITTEN) && !*ours; i++)
        if (folder_holds(folder, OVERWRITTEN[i]))
            return FAIL_SETTING(
                self->launch, "run.dir",
                "%s holds a %s that the run would overwrite; give run.dir a folder of its own",
                path_brief(folder), OVERWRITTEN[i]);
    return STATUS_OK;
}

static Status hold(Folder *self)
{
    TRY(held_open(self->name, &self->held));
    held_name(self->held.descriptor, self->seen);
    return STATUS_OK;
}

/* Orphans end by themselves within their grace. */
static Status take_lock(Folder *self)
{
    const char *folder = self->name;
    TRY(hold(self));
    TRY(lock_take(folder, self->launch->brief.runtime_dir, &self->lock));
    double start = clock_now();
    while (!lock_take_writers(&self->lock)) {
        double waited = clock_now() - start;
        if (waited > ORPHAN_NOTICE_SECONDS)
            console_notice_once("waiting for the stages of the previous launch to finish writing");
        if (waited > 2 * self->settings->run.grace_seconds + ORPHAN_NOTICE_SECONDS)
            return FAIL(STATUS_FAILED, "a stage of the previous launch is still writing in %s",
                        path_brief(folder));
        clock_sleep(ORPHAN_LOOK_SECONDS);
    }
    return STATUS_OK;
}

/* A name beside the folder's that nothing has. The caller frees it. */
static char *stamped_name(const char *folder)
{
    time_t now = time(NULL);
    struct tm local;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&now, &local));
    char *name = string_format("%s.%s", folder, stamp);
    for (int number = 2; file_exists(name) || folder_exists(name); number++) {
        free(name);
        name = string_format("%s.%s.%d", folder, stamp, number);
    }
    return name;
}

static Status move_aside(Folder *self)
{
    const char *folder = self->name;
    char *aside = stamped_name(folder);
    Status status = STATUS_OK;
    if (rename(folder, aside) == 0)
        console_notice("moved the previous run to %s", path_brief(aside));
    else
        status = FAIL_ERRNO(errno, "cannot move %s aside", path_brief(folder));
    free(aside);
    folder_close(self);
    memcpy(self->name, self->settings->run.dir, sizeof self->name);
    return status;
}

/* A node that follows has only its logs in the folder, and so comes here without having locked it. */
Status folder_make_within(Folder *self, const char *name)
{
    if (self->held.descriptor < 0) {
        TRY(folder_make(self->name));
        TRY(hold(self));
    }
    char *path = path_join(self->held.path, name);
    Status status = folder_make(path);
    free(path);
    return status;
}

static Status make_and_lock(Folder *self)
{
    const char *folder = self->name;
    bool taken = lock_marks(folder);
    if (folder_make(folder) != STATUS_OK)
        return FAIL(STATUS_FAILED, "%s; set run.dir to where the run may write", error_message());
    TRY(take_lock(self));
    return taken ? FAIL(STATUS_BAD_INPUT, "another launch has just used %s; try again", path_brief(folder))
                 : STATUS_OK;
}

/* A folder that has fallen behind the mirror has void steps in its metrics, and makes way. */
static Status fetch_from_mirror(Folder *self, Checkpoint **own)
{
    bool is_stale = *own || (self->lock.supervisor >= 0 && history_has_events(self->held.path));
    checkpoint_close(*own);
    *own = NULL;
    if (is_stale)
        TRY(move_aside(self));
    if (self->lock.supervisor < 0)
        TRY(make_and_lock(self));
    TRY(folder_make_within(self, RUN_CHECKPOINTS));
    TRY(mirroring_restore(self->mirroring, self->held.path));
    return run_folder_resume(self->held.path, console_notice_text, own);
}

/* Gives NULL if the run has no checkpoint yet. The caller closes it in any case. */
static Status find_own(Folder *self, Checkpoint **own)
{
    bool is_locked = self->lock.supervisor >= 0;
    if (is_locked && !self->launch->fresh)
        TRY(run_folder_resume(self->held.path, console_notice_text, own));
    TRY(mirroring_claim(self->mirroring, is_locked ? self->held.path : NULL, *own));
    return mirroring_is_ahead(self->mirroring, *own) ? fetch_from_mirror(self, own) : STATUS_OK;
}

static Status continue_own(Folder *self, const Checkpoint *checkpoint)
{
    const char *folder = self->held.path;
    json_t *record = record_read(folder, RECORD_CHOICES);
    bool other_origin = self->launch->from && strcmp(self->origin, control_text(record, "origin")) != 0;
    snprintf(self->origin, sizeof self->origin, "%s", control_text(record, "origin"));
    json_object_update(self->launch->brief.choices, json_object_get(record, "choices"));
    json_decref(record);
    if (other_origin)
        return FAIL(STATUS_BAD_INPUT,
                    "--from needs a new run folder, and %s has checkpoints of its own; add --fresh, or --set "
                    "run.dir=...",
                    path_brief(self->name));
    json_object_update_missing_new(self->launch->brief.choices,
                                   json_loads(checkpoint_metadata(checkpoint, CHECKPOINT_CHOICES), 0, NULL));
    snprintf(self->launch->brief.checkpoint, sizeof self->launch->brief.checkpoint, "%s",
             checkpoint_path(checkpoint));
    self->launch->brief.forget_best = !folder_holds(folder, RUN_BEST);
    return resume_from(self->resume, checkpoint);
}

/* A run that began with --from goes on from its own checkpoints when the same command is given again. */
static Status choose_start(Folder *self, const Checkpoint *from)
{
    if (from)
        snprintf(self->origin, sizeof self->origin, "%s", checkpoint_metadata(from, SAFETENSORS_CHECKSUM));
    Checkpoint *own = NULL;
    Status status = find_own(self, &own);
    bool continues = own != NULL;
    if (status == STATUS_OK && continues)
        status = continue_own(self, own);
    checkpoint_close(own);
    if (status != STATUS_OK || continues)
        return status;
    if (self->lock.supervisor >= 0 && !self->launch->fresh)
        TRY(history_protect(self->held.path));
    if (!from)
        return STATUS_OK;
    self->launch->brief.forget_best = true;
    TRY(launch_hold_checkpoint(self->launch, from));
    return resume_from(self->resume, from);
}

Status folder_survey(Folder *self)
{
    const char *folder = self->settings->run.dir;
    bool ours = lock_marks(folder);
    if (!ours)
        TRY(check_unmarked(self, &ours));
    if (ours)
        TRY(take_lock(self));
    char *own_settings = path_join(folder, RUN_SETTINGS);
    self->holds_source = file_is_same(own_settings, self->launch->file);
    free(own_settings);
    Checkpoint *from = NULL;
    Status status = self->launch->from ? checkpoint_open(self->launch->from, &from) : STATUS_OK;
    if (status != STATUS_OK)
        return FAIL(status == STATUS_DAMAGED ? STATUS_BAD_INPUT : status, "--from: %s", error_message());
    status = choose_start(self, from);
    if (from)
        checkpoint_close(from);
    return status;
}

static Status copy_origin(const Folder *self)
{
    const char *folder = self->held.path;
    char *step = run_folder_step_path(folder, control_integer(self->resume->checkpoint, "step"));
    char *last = path_join(folder, RUN_LAST);
    Status status = file_link(self->launch->brief.checkpoint, step);
    if (status == STATUS_OK)
        status = file_link(step, last);
    free(step);
    free(last);
    return status;
}

static Status furnish(Folder *self, json_t *record)
{
    const char *folder = self->held.path;
    TRY(folder_make_within(self, RUN_CHECKPOINTS));
    TRY(mirroring_mark(self->mirroring, folder));
    self->writable = true;
    folder_open_logs(self);
    /* The settings in force are those that the weights came from, so a launch that makes no step has none. */
    if (!resume_is_idle(self->resume) || !folder_holds(folder, RUN_SETTINGS))
        folder_save_settings(self, false);
    folder_save_status(self, record);
    folder_save_choices(self);
    return STATUS_OK;
}

Status folder_open(Folder *self, json_t *record)
{
    if (self->launch->fresh && self->lock.supervisor >= 0)
        TRY(move_aside(self));
    if (self->lock.supervisor < 0)
        TRY(make_and_lock(self));
    const char *folder = self->held.path;
    folder_sweep(folder);
    TRY(furnish(self, record));
    if (self->launch->held_descriptor >= 0)
        TRY(copy_origin(self));
    if (self->resume->checkpoint)
        run_folder_mark_checkpointed(folder);
    return STATUS_OK;
}

Status folder_replace(Folder *self, json_t *record)
{
    lock_release(&self->lock);
    bool name_is_taken =
        lock_marks(self->name) || (folder_exists(self->name) && !file_is_same(self->name, self->held.path));
    if (name_is_taken) {
        char *name = stamped_name(self->name);
        snprintf(self->name, sizeof self->name, "%s", name);
        free(name);
    }
    TRY(make_and_lock(self));
    return furnish(self, record);
}

bool folder_follow_move(Folder *self)
{
    char now[PATH_MAX];
    held_name(self->held.descriptor, now);
    if (strcmp(now, self->seen) == 0 || !file_is_same(now, self->held.path))
        return false;
    console_notice("%s has been moved to %s, and the run goes on there", path_brief(self->name),
                   path_brief(now));
    memcpy(self->seen, now, sizeof now);
    memcpy(self->name, now, sizeof now);
    if (self->holds_source) {
        char *file = path_join(now, RUN_SETTINGS);
        snprintf(self->launch->file, sizeof self->launch->file, "%s", file);
        free(file);
    }
    return true;
}

void folder_close(Folder *self)
{
    lock_release(&self->lock);
    held_close(&self->held);
}
