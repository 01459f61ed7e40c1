/* Writing settings out, and comparing them. */
#include "base/settings.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/schema.h"
#include "base/setting_value.h"

static bool is_written(const SettingRow *row, const Settings *settings)
{
    /* "group = []" would forbid whoever edits the file to add an [[optimizer.group]]. */
    if (row->type == SETTING_GROUPS && setting_is_clear(row, settings))
        return false;
    return schema_applies(row, settings->run.task) && !schema_yields_to_rival(row, settings);
}

char *settings_format(const Settings *settings)
{
    Text text = {0};
    const SettingRow *previous = NULL;
    for (const SettingRow *row = SCHEMA.rows; row < SCHEMA.rows + SCHEMA.count; row++) {
        if (!is_written(row, settings))
            continue;
        if (!schema_same_section(row, previous))
            text_add(&text, "%s[%.*s]\n", text.length ? "\n" : "", schema_section_length(row), row->key);
        previous = row;
        text_add(&text, "%s = ", schema_name(row));
        setting_write(row, settings, &text);
        text_add(&text, "\n");
    }
    return text_take(&text);
}

static char *value_text(const SettingRow *row, const Settings *settings)
{
    Text text = {0};
    setting_write(row, settings, &text);
    return text_take(&text);
}

static void copy_shortened(char *field, size_t bytes, const char *text)
{
    size_t length = strlen(text);
    const char *ending = length < bytes ? "" : "...";
    if (*ending)
        length = bytes - strlen(ending) - 1;
    while (!text_is_utf8(text, length))
        length--;
    snprintf(field, bytes, "%.*s%s", (int)length, text, ending);
}

size_t settings_compare(const Settings *before, const Settings *after, SettingChange **changes)
{
    *changes = memory_new(SCHEMA.count, sizeof **changes);
    size_t count = 0;
    for (const SettingRow *row = SCHEMA.rows; row < SCHEMA.rows + SCHEMA.count; row++) {
        char *old_value = value_text(row, before);
        char *new_value = value_text(row, after);
        if (schema_applies(row, after->run.task) && strcmp(old_value, new_value) != 0) {
            SettingChange *change = &(*changes)[count++];
            *change = (SettingChange){.key = row->key,
                                      .owner = row->owner,
                                      .effect = row->effect,
                                      .shapes_batches = row->shapes_batches};
            copy_shortened(change->before, sizeof change->before, old_value);
            copy_shortened(change->after, sizeof change->after, new_value);
        }
        free(old_value);
        free(new_value);
    }
    return count;
}

void settings_take(Settings *settings, const Settings *from, const char *key)
{
    const SettingRow *row = schema_find(SCHEMA, key);
    assert(row);
    memmove((char *)settings + row->offset, (const char *)from + row->offset, row->bytes);
}

const char *settings_task_name(TaskKind task)
{
    return schema_find(SCHEMA, "run.task")->choices[task];
}

const char *settings_model_name(const Settings *settings)
{
    return settings->model.network[0] ? path_name(settings->model.network) : settings->model.arch;
}

bool settings_has_pyramid(const Settings *settings)
{
    return strcmp(settings->model.arch, ARCH_PYRAMID) == 0;
}

const char *settings_network_file(const Settings *settings)
{
    const ModelSettings *model = &settings->model;
    return settings_has_pyramid(settings) && model->backbone[0] == '/' ? model->backbone : model->network;
}

const char *settings_network_key(const Settings *settings)
{
    return settings_has_pyramid(settings) ? "model.backbone" : "model.network";
}

bool settings_loss_is(const Settings *settings, const char *name)
{
    return strcmp(setting_word(schema_find(SCHEMA, "loss.kind"), settings), name) == 0;
}
