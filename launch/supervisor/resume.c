/* Continuing from a checkpoint: notices what has changed since it was written, and refuses what cannot. */
#include "launch/supervisor/resume.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/held.h"
#include "base/path.h"
#include "base/schema.h"
#include "base/text.h"
#include "ipc/control.h"
#include "launch/console.h"

#define REMEDY "--fresh starts again, and model.weights can bring the weights along"
#define IN_VAIN "no step is left to use it"

/* The caller frees `*changes`. */
static size_t list_changes(const Resume *self, SettingChange **changes)
{
    return settings_compare(&self->trained_with, self->settings, changes);
}

static Status judge_change(Resume *self, const char *file, const SettingChange *change)
{
    if (change->effect == EFFECT_FIXED)
        return FAIL_SETTING(
            self->launch, change->key,
            "%s is %s, but %s was trained with %s, and that cannot change within a run; " REMEDY, change->key,
            change->after, file, change->before);
    if (strcmp(change->key, "checkpoint.best") == 0)
        self->launch->brief.forget_best = true;
    if (strcmp(change->key, "model.weights") == 0) {
        if (self->settings->model.weights[0])
            console_notice("model.weights only starts a run, and is not read; this one continues from %s",
                           file);
        settings_take(self->settings, &self->trained_with, change->key);
    }
    return STATUS_OK;
}

Status resume_from(Resume *self, const Checkpoint *checkpoint)
{
    char file[PATH_MAX];
    held_reveal(checkpoint_path(checkpoint), file, sizeof file);
    TRY(launch_checkpoint_settings(checkpoint, &self->trained_with));
    settings_take(&self->trained_with, self->settings, "run.dir");
    SettingChange *changes;
    size_t count = list_changes(self, &changes);
    Status status = STATUS_OK;
    for (size_t i = 0; i < count && status == STATUS_OK; i++)
        status = judge_change(self, path_brief(file), &changes[i]);
    free(changes);

    self->run->step = self->run->highest_step = self->run->durable_step = checkpoint_step(checkpoint);
    self->checkpoint = json_pack("{so sI so* ss*}", "path", control_string(path_brief(file)), "step",
                                 (json_int_t)self->run->step, "classes",
                                 json_loads(checkpoint_metadata(checkpoint, CHECKPOINT_CLASSES), 0, NULL),
                                 "index_hash", checkpoint_metadata(checkpoint, CHECKPOINT_INDEX_HASH));
    return status;
}

void resume_free(Resume *self)
{
    json_decref(self->checkpoint);
}

Status resume_check_classes(const Resume *self)
{
    if (!self->checkpoint)
        return STATUS_OK;
    const json_t *trained = json_object_get(self->checkpoint, "classes");
    const Dataset *dataset = &self->launch->brief.dataset;
    size_t count = (size_t)dataset->class_count;
    size_t at = 0;
    while (at < count && json_is_string(json_array_get(trained, at)) &&
           strcmp(dataset->classes[at], json_string_value(json_array_get(trained, at))) == 0)
        at++;
    if (at == count && count == json_array_size(trained))
        return STATUS_OK;
    const char *was = json_string_value(json_array_get(trained, at));
    return FAIL_SETTING(self->launch, "data.train",
                        "the classes have changed: the data has %zu and %s has %zu; class %zu is %s now and "
                        "was %s; " REMEDY,
                        count, control_text(self->checkpoint, "path"), json_array_size(trained), at,
                        at < count ? dataset->classes[at] : "missing", was ? was : "missing");
}

static int64_t first_step(const Resume *self)
{
    return control_integer(self->checkpoint, "step");
}

static bool is_finished(const Resume *self)
{
    return first_step(self) >= control_integer(self->run->description, "total_steps");
}

/* What keeps the run from taking another step, or NULL. */
static const char *obstacle(const Resume *self)
{
    int64_t stop_at = self->launch->brief.stop_at;
    if (is_finished(self))
        return "run.epochs or run.steps";
    if (control_flag(self->run->description, "out_of_patience"))
        return "validate.patience";
    return stop_at > 0 && first_step(self) >= stop_at ? "--stop-at" : NULL;
}

bool resume_is_idle(const Resume *self)
{
    return self->checkpoint && obstacle(self);
}

static bool has_other_data(const Resume *self)
{
    return strcmp(control_text(self->checkpoint, "index_hash"), self->launch->brief.dataset.index_hash) != 0;
}

/* A success would pass the old weights off as the result of the new setting. */
static Status refuse_if_in_vain(const Resume *self, const char *folder_name, const SettingChange *change)
{
    bool names_data = schema_find(SCHEMA, change->key)->type == SETTING_PATH;
    if (change->effect == EFFECT_NONE && !(names_data && has_other_data(self)))
        return STATUS_OK;
    return FAIL_SETTING(self->launch, change->key,
                        "%s is %s, but %s came to step %" PRId64 " with %s, and no step is left to use it; "
                        "raise %s to train on, or start again with --fresh",
                        change->key, change->after, path_brief(folder_name), first_step(self), change->before,
                        obstacle(self));
}

Status resume_review(const Resume *self, const char *folder_name)
{
    if (!self->checkpoint)
        return STATUS_OK;
    bool idle = resume_is_idle(self);
    SettingChange *changes;
    size_t count = list_changes(self, &changes);
    Status status = STATUS_OK;
    for (size_t i = 0; i < count && idle && status == STATUS_OK; i++)
        status = refuse_if_in_vain(self, folder_name, &changes[i]);
    for (size_t i = 0; i < count && status == STATUS_OK; i++)
        console_notice("%s has changed from %s to %s since step %" PRId64 "%s", changes[i].key,
                       changes[i].before, changes[i].after, first_step(self), idle ? "; " IN_VAIN : "");
    free(changes);
    if (status == STATUS_OK && has_other_data(self))
        console_notice("the data set has changed since step %" PRId64
                       ": files were added, removed, renamed, reordered or relabelled; %s",
                       first_step(self),
                       idle ? IN_VAIN : "training goes on with the new one, in another order");
    return status;
}
