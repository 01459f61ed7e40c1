/* `launch restart`: rereads the settings, takes the edits that belong to the stage, and replaces it. */
#include "launch/supervisor/edits.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "launch/console.h"

static const struct {
    const char *name;
    int row;
} STAGES[] = {
    [OWNER_LAUNCH] = {"launch", -1},
    [OWNER_LOADER] = {"loader", ROW_LOADER},
    [OWNER_TRAINER] = {"trainer", ROW_TRAINER},
    [OWNER_LOGGER] = {"logger", ROW_LOGGER},
    [OWNER_CHECKPOINTER] = {"checkpointer", ROW_CHECKPOINTER},
};

const char *edits_stage_name(SettingOwner stage)
{
    return STAGES[stage].name;
}

/* Whether the restart's own --set gives this key. */
static bool is_overridden(const Edits *self, const char *key)
{
    const SettingsSource *source = &self->launch->source;
    int earlier = self->current.earlier_overrides;
    return settings_overridden(source->overrides + earlier, source->override_count - earlier, key);
}

static Status consider(Edits *self, const Settings *edited, const SettingChange *change)
{
    Edit *edit = &self->current;
    if (change->effect == EFFECT_FIXED)
        return FAIL_SETTING(self->launch, change->key,
                            "%s cannot change from %s to %s within a run; undo that edit, or start a new run",
                            change->key, change->before, change->after);
    bool overridden = is_overridden(self, change->key);
    if (overridden && change->owner == OWNER_LAUNCH)
        return FAIL_SETTING(self->launch, change->key,
                            "no restart changes %s; stop the run, and give this --set to the next launch",
                            change->key);
    edit->takes_overrides |= overridden;
    text_add(&edit->notes, "\n  %s: %s -> %s", change->key, change->before, change->after);
    if (change->owner == edit->stage) {
        settings_take(&edit->after, edited, change->key);
        edit->changes = true;
        edit->changes_results |= change->effect == EFFECT_RESULTS;
        edit->shapes_batches |= change->shapes_batches;
        return STATUS_OK;
    }
    edit->leaves_pending = true;
    if (change->owner == OWNER_LAUNCH)
        text_add(&edit->notes, " is pending until the run is stopped and launched again");
    else
        text_add(&edit->notes, " is pending until the %s is restarted", STAGES[change->owner].name);
    return STATUS_OK;
}

/* The keys that were taken must also agree with those that were left. */
static Status check_mixture(const Edit *edit)
{
    char *text = settings_format(&edit->after);
    Settings parsed;
    Status status = settings_parse(text, "with this stage's edits alone", &parsed);
    free(text);
    return status;
}

static Status read_edits(Edits *self)
{
    Settings edited;
    TRY(settings_load(&self->launch->source, &edited));
    memcpy(edited.run.dir, self->settings->run.dir, sizeof edited.run.dir);
    SettingChange *changes;
    size_t count = settings_compare(self->settings, &edited, &changes);
    Status status = STATUS_OK;
    for (size_t i = 0; i < count && status == STATUS_OK; i++)
        status = consider(self, &edited, &changes[i]);
    free(changes);
    return status == STATUS_OK ? check_mixture(&self->current) : status;
}

/* What changes the results must take effect at one step, and so halts the ranks whichever stage it is for. */
static bool restarts_ranks(const Edit *edit)
{
    return edit->stage == OWNER_TRAINER || edit->changes_results;
}

Status edits_begin(Edits *self, SettingOwner stage, const json_t *overrides)
{
    Edit *edit = &self->current;
    *edit = (Edit){.active = true, .stage = stage, .before = *self->settings, .after = *self->settings};
    text_add(&edit->notes, "Restarted the %s.", STAGES[stage].name);
    edit->earlier_overrides = self->launch->source.override_count;
    for (size_t i = 0; i < json_array_size(overrides); i++) {
        char *override = control_read_bytes(json_array_get(overrides, i), NULL);
        launch_add_override(self->launch, override);
        free(override);
    }
    if (read_edits(self) != STATUS_OK) {
        edits_end(self);
        return FAIL(STATUS_BAD_INPUT, "%s; the %s goes on as it was", error_message(), STAGES[stage].name);
    }
    if (restarts_ranks(edit))
        self->run->raised[TRIGGER_RESTART] = true;
    else
        edits_apply(self);
    return STATUS_OK;
}

/* The stage's processes that exist now have the other settings. */
static void put_in_force(Edits *self, const Settings *settings)
{
    Edit *edit = &self->current;
    if (edit->stage == OWNER_LOADER) {
        self->segments->cache_stale |=
            edit->changes_results || settings->data.cache != self->settings->data.cache;
        self->segments->rings_stale |= edit->changes_results;
    }
    self->segments->rings_stale |= edit->shapes_batches;
    *self->settings = *settings;
    edit->generation = self->stages->generation;
    if (edit->stage != OWNER_TRAINER)
        stages_dismiss(self->stages, &self->stages->rows[STAGES[edit->stage].row]);
    if (edit->changes)
        folder_save_settings(self->folder, edit->leaves_pending || edit->refusal);
}

void edits_apply(Edits *self)
{
    Edit *edit = &self->current;
    put_in_force(self, &edit->after);
    if (edit->changes_results)
        text_add(&edit->notes, "\n  in force after step %" PRId64, self->run->step);
    if (edit->takes_overrides)
        text_add(&edit->notes, "\n  --set holds until the run ends, so give it to the next launch too");
    edit->applied = true;
    self->run->raised[TRIGGER_RESTART] = false;
}

bool edits_on_trial(const Edits *self, const Stage *stage)
{
    const Edit *edit = &self->current;
    return edit->applied && edit->changes && !stage->life.worked && stage->life.generation > edit->generation;
}

void edits_refuse(Edits *self)
{
    Edit *edit = &self->current;
    free(edit->refusal);
    edit->refusal = string_copy(error_message());
    console_notice("%s; the edit is not taken", edit->refusal);
    if (edit->applied) {
        put_in_force(self, &edit->before);
        self->run->raised[TRIGGER_LOST] |= edit->changes_results;
    }
    edit->changes = false;
    edit->applied = true;
    self->run->raised[TRIGGER_RESTART] = false;
}

bool edits_is_complete(const Edits *self)
{
    const Edit *edit = &self->current;
    const Stage *stage = &self->stages->rows[STAGES[edit->stage].row];
    return edit->applied && stage->life.state == STAGE_READY && stage->life.generation > edit->generation &&
           (!restarts_ranks(edit) || stages_all(self->stages, ROW_TRAINER, STAGE_READY));
}

void edits_end(Edits *self)
{
    Edit *edit = &self->current;
    if (edit->applied && !edit->refusal)
        console_line("%s", edit->notes.data);
    else if (edit->active)
        launch_keep_overrides(self->launch, edit->earlier_overrides);
    text_free(&edit->notes);
    free(edit->refusal);
    *edit = (Edit){0};
}
