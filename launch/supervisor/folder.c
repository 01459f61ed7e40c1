/* The run folder: locking it, choosing what to continue from, and making it. */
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
#include "launch/record.h"
#include "launch/supervisor/supervisor.h"

static const double ORPHAN_LOOK_SECONDS = 0.02;
static const double ORPHAN_NOTICE_SECONDS = 1;

/* A folder that is not yet a run's may be used, as long as that overwrites nothing of the user's. */
static Status check_unmarked(const Supervisor *self, bool *ours)
{
    static const char *const OVERWRITTEN[] = {RUN_SETTINGS, RUN_METRICS, RECORD_STATUS, RECORD_CHOICES};
    const char *folder = self->settings->run.dir;
    if (file_exists(folder))
        return FAIL_SETTING(self, "run.dir", "the run folder %s is a file; choose another",
                            path_brief(folder));
    *ours = folder_holds(folder, RUN_SETTINGS)
                ? folder_has_saved_settings(folder)
                : run_folder_has_checkpoints(folder) || history_has_events(folder);
    for (size_t i = 0; i < COUNT_OF(OVERWRITTEN) && !*ours; i++)
        if (folder_holds(folder, OVERWRITTEN[i]))
            return FAIL_SETTING(
                self, "run.dir",
                "%s holds a %s that the run would overwrite; give run.dir a folder of its own",
                path_brief(folder), OVERWRITTEN[i]);
    return STATUS_OK;
}

static Status hold(Folder *folder)
{
    TRY(held_open(folder->name, &folder->held));
    held_name(folder->held.descriptor, folder->seen);
    return STATUS_OK;
}

/* Orphans end by themselves within their grace. */
static Status take_lock(Supervisor *self)
{
    const char *folder = self->folder.name;
    TRY(hold(&self->folder));
    TRY(lock_take(folder, self->brief->runtime_dir, &self->folder.lock));
    double start = clock_now();
    while (!lock_take_writers(&self->folder.lock)) {
        double waited = clock_now() - start;
        if (waited > ORPHAN_NOTICE_SECONDS)
            messages_notice(self, "waiting for the stages of the previous launch to finish writing");
        if (waited > 2 * self->settings->run.grace_seconds + ORPHAN_NOTICE_SECONDS)
            return FAIL(STATUS_FAILED, "a stage of the previous launch is still writing in %s",
                        path_brief(folder));
        clock_sleep(ORPHAN_LOOK_SECONDS);
    }
    return STATUS_OK;
}

static Status resume_own(Supervisor *self, const Checkpoint *checkpoint)
{
    const char *folder = self->folder.held.path;
    json_t *record = record_read(folder, RECORD_CHOICES);
    bool other_origin = self->job->from && strcmp(self->folder.origin, control_text(record, "origin")) != 0;
    snprintf(self->folder.origin, sizeof self->folder.origin, "%s", control_text(record, "origin"));
    json_object_update(self->brief->choices, json_object_get(record, "choices"));
    json_decref(record);
    if (other_origin)
        return FAIL(STATUS_BAD_INPUT,
                    "--from needs a new run folder, and %s has checkpoints of its own; add --fresh, or --set "
                    "run.dir=...",
                    path_brief(self->folder.name));
    json_object_update_missing_new(self->brief->choices,
                                   json_loads(checkpoint_metadata(checkpoint, CHECKPOINT_CHOICES), 0, NULL));
    snprintf(self->brief->checkpoint, sizeof self->brief->checkpoint, "%s", checkpoint_path(checkpoint));
    self->brief->forget_best = !folder_holds(folder, RUN_BEST);
    return resume_from(self, checkpoint);
}

/* A run that began with --from goes on from its own checkpoints when the same command is given again. */
static Status choose_start(Supervisor *self, const Checkpoint *from)
{
    if (from)
        snprintf(self->folder.origin, sizeof self->folder.origin, "%s",
                 checkpoint_metadata(from, SAFETENSORS_CHECKSUM));
    Checkpoint *own = NULL;
    bool continues = self->folder.lock.supervisor >= 0 && !self->job->fresh;
    if (continues)
        TRY(run_folder_resume(self->folder.held.path, console_notice_text, &own));
    if (own) {
        Status status = resume_own(self, own);
        checkpoint_close(own);
        return status;
    }
    if (continues)
        TRY(history_protect(self->folder.held.path));
    if (!from)
        return STATUS_OK;
    self->brief->forget_best = true;
    TRY(job_hold_checkpoint(self->job, from));
    return resume_from(self, from);
}

Status folder_survey(Supervisor *self)
{
    const char *folder = self->settings->run.dir;
    bool ours = lock_marks(folder);
    if (!ours)
        TRY(check_unmarked(self, &ours));
    if (ours)
        TRY(take_lock(self));
    char *own_settings = path_join(folder, RUN_SETTINGS);
    self->folder.holds_source = file_is_same(own_settings, self->job->file);
    free(own_settings);
    Checkpoint *from = NULL;
    Status status = self->job->from ? checkpoint_open(self->job->from, &from) : STATUS_OK;
    if (status != STATUS_OK)
        return FAIL(status == STATUS_DAMAGED ? STATUS_BAD_INPUT : status, "--from: %s", error_message());
    status = choose_start(self, from);
    if (from)
        checkpoint_close(from);
    return status;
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

static Status move_aside(Supervisor *self)
{
    const char *folder = self->folder.name;
    char *aside = stamped_name(folder);
    Status status = STATUS_OK;
    if (rename(folder, aside) == 0)
        console_notice("moved the previous run to %s", path_brief(aside));
    else
        status = FAIL_ERRNO(errno, "cannot move %s aside", path_brief(folder));
    free(aside);
    folder_close(self);
    memcpy(self->folder.name, self->settings->run.dir, sizeof self->folder.name);
    return status;
}

/* A node that follows has only its logs in the folder, and so comes here without having locked it. */
Status folder_make_within(Folder *folder, const char *name)
{
    if (folder->held.descriptor < 0) {
        TRY(folder_make(folder->name));
        TRY(hold(folder));
    }
    char *path = path_join(folder->held.path, name);
    Status status = folder_make(path);
    free(path);
    return status;
}

static Status copy_origin(const Supervisor *self)
{
    const char *folder = self->folder.held.path;
    char *step = run_folder_step_path(folder, control_integer(self->folder.resumed, "step"));
    char *last = path_join(folder, RUN_LAST);
    Status status = file_link(self->brief->checkpoint, step);
    if (status == STATUS_OK)
        status = file_link(step, last);
    free(step);
    free(last);
    return status;
}

static Status make_and_lock(Supervisor *self)
{
    const char *folder = self->folder.name;
    bool taken = lock_marks(folder);
    if (folder_make(folder) != STATUS_OK)
        return FAIL(STATUS_FAILED, "%s; set run.dir to where the run may write", error_message());
    TRY(take_lock(self));
    return taken ? FAIL(STATUS_BAD_INPUT, "another launch has just used %s; try again", path_brief(folder))
                 : STATUS_OK;
}

static Status furnish(Supervisor *self)
{
    const char *folder = self->folder.held.path;
    TRY(folder_make_within(&self->folder, RUN_CHECKPOINTS));
    self->folder.writable = true;
    folder_open_logs(self);
    /* The settings in force are those that the weights came from, so a launch that makes no step has none. */
    if (!resume_is_idle(self) || !folder_holds(folder, RUN_SETTINGS))
        folder_save_settings(self, false);
    folder_save_status(self);
    folder_save_choices(self);
    return STATUS_OK;
}

Status folder_open(Supervisor *self)
{
    if (self->job->fresh && self->folder.lock.supervisor >= 0)
        TRY(move_aside(self));
    if (self->folder.lock.supervisor < 0)
        TRY(make_and_lock(self));
    const char *folder = self->folder.held.path;
    folder_sweep(folder);
    TRY(furnish(self));
    if (self->job->held_descriptor >= 0)
        TRY(copy_origin(self));
    if (self->folder.resumed)
        run_folder_mark_checkpointed(folder);
    return STATUS_OK;
}

Status folder_replace(Supervisor *self)
{
    Folder *folder = &self->folder;
    lock_release(&folder->lock);
    bool name_is_taken = lock_marks(folder->name) ||
                         (folder_exists(folder->name) && !file_is_same(folder->name, folder->held.path));
    if (name_is_taken) {
        char *name = stamped_name(folder->name);
        snprintf(folder->name, sizeof folder->name, "%s", name);
        free(name);
    }
    TRY(make_and_lock(self));
    return furnish(self);
}

void folder_close(Supervisor *self)
{
    lock_release(&self->folder.lock);
    held_close(&self->folder.held);
}
