/* The life of a launch's description, and errors in its user's terms. */
#include "launch/supervisor/launch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/schema.h"
#include "launch/suffix.h"

Launch *launch_create(Mode mode)
{
    Launch *launch = memory_new(1, sizeof *launch);
    brief_init(&launch->brief);
    launch->brief.mode = mode;
    launch->brief.choices = json_object();
    launch->cluster.nodes = 1;
    launch->held_descriptor = -1;
    return launch;
}

void launch_destroy(Launch *launch)
{
    if (launch->held_descriptor >= 0)
        close(launch->held_descriptor);
    launch_keep_overrides(launch, 0);
    free(launch->overrides);
    dataset_free(&launch->brief.dataset);
    json_decref(launch->brief.choices);
    json_decref(launch->brief.network);
    json_decref(launch->loader_result);
    json_decref(launch->trainer_result);
    free(launch);
}

Status launch_perform(Mode mode, Status (*command)(const Arguments *arguments, Launch *launch),
                      const Arguments *arguments)
{
    Launch *launch = launch_create(mode);
    launch->given_overrides = arguments->override_count;
    Status status = command(arguments, launch);
    launch_destroy(launch);
    return status;
}

void launch_add_override(Launch *launch, const char *override)
{
    SettingsSource *source = &launch->source;
    const char **longer = memory_new((size_t)source->override_count + 1, sizeof *longer);
    memcpy(longer, source->overrides, (size_t)source->override_count * sizeof *longer);
    longer[source->override_count++] = string_copy(override);
    free(launch->overrides);
    source->overrides = launch->overrides = longer;
}

void launch_keep_overrides(Launch *launch, int count)
{
    while (launch->source.override_count > MAX(count, launch->given_overrides))
        free((char *)launch->overrides[--launch->source.override_count]);
}

Status launch_checkpoint_settings(const Checkpoint *checkpoint, Settings *settings)
{
    const char *text = checkpoint_metadata(checkpoint, CHECKPOINT_SETTINGS);
    if (!text)
        return FAIL(STATUS_BAD_INPUT, "%s holds no settings", checkpoint_path(checkpoint));
    return settings_parse(text, checkpoint_path(checkpoint), settings);
}

Status launch_hold_checkpoint(Launch *launch, const Checkpoint *checkpoint)
{
    TRY(file_open(checkpoint_path(checkpoint), &launch->held_descriptor));
    snprintf(launch->held_path, sizeof launch->held_path, "%s", checkpoint_path(checkpoint));
    snprintf(launch->brief.checkpoint, sizeof launch->brief.checkpoint, "/proc/self/fd/%d",
             launch->held_descriptor);
    json_object_update_new(launch->brief.choices,
                           json_loads(checkpoint_metadata(checkpoint, CHECKPOINT_CHOICES), 0, NULL));
    return STATUS_OK;
}

Status launch_choose_sheet(Launch *launch, const char *path)
{
    if (!path)
        return STATUS_OK;
    snprintf(launch->brief.sheet, sizeof launch->brief.sheet, "%s", path);
    return suffix_check_target(path, ".csv");
}

Status launch_guard_data(const Launch *launch)
{
    const DataSettings *data = &launch->brief.settings.data;
    const char *sheet = launch->brief.sheet;
    if (file_is_same(sheet, data->train) || file_is_same(sheet, data->val) ||
        file_is_same(sheet, data->class_file))
        return FAIL(STATUS_BAD_INPUT, "%s is part of the data; name another file to write", sheet);
    return STATUS_OK;
}

Status launch_locate(const Launch *launch, const char *key)
{
    if (!launch->source.path)
        return STATUS_BAD_INPUT;
    char *place = settings_locate(&launch->source, key);
    error_set("%s: %s", place, error_message());
    free(place);
    return STATUS_BAD_INPUT;
}

/* The first key of the settings that the text mentions, or NULL. */
static const char *mentioned_key(const char *text)
{
    const char *first = NULL;
    const char *key = NULL;
    for (size_t i = 0; i < SCHEMA.count; i++) {
        const char *name = SCHEMA.rows[i].key;
        const char *at = strstr(text, name);
        bool whole = at && (at == text || at[-1] == ' ') && strchr(" :;,)", at[strlen(name)]);
        if (whole && (!first || at < first)) {
            first = at;
            key = name;
        }
    }
    return key;
}

void launch_adopt_error(const Launch *launch, const char *message, bool bad_input)
{
    const char *alias = launch->brief.checkpoint;
    const char *found = launch->held_descriptor >= 0 ? strstr(message, alias) : NULL;
    char *text = found ? string_format("%.*s%s%s", (int)(found - message), message, launch->held_path,
                                       found + strlen(alias))
                       : string_copy(message);
    error_set("%s", text);
    const char *key = bad_input ? mentioned_key(text) : NULL;
    if (key)
        launch_locate(launch, key);
    free(text);
}

char *launch_program(const char *stage)
{
    char *relative = string_format("../libexec/millrace/%s", stage);
    char *path = path_beside_program(relative);
    free(relative);
    return path;
}
