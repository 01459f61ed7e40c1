/* Finding rows of the schema, and what follows from them. */
#include "base/schema.h"

#include <string.h>

#include "base/memory.h"
#include "base/setting_value.h"

const SettingRow *schema_find(Schema schema, const char *key)
{
    for (size_t i = 0; i < schema.count; i++) {
        if (strcmp(schema.rows[i].key, key) == 0)
            return &schema.rows[i];
    }
    return NULL;
}

bool schema_applies(const SettingRow *row, TaskKind task)
{
    return row->tasks == 0 || (row->tasks & TASK_BIT(task)) != 0;
}

bool schema_yields_to_rival(const SettingRow *row, const Settings *settings)
{
    if (row->rivals == RIVALS_NONE || !setting_is_clear(row, settings))
        return false;
    for (const SettingRow *rival = SCHEMA.rows; rival < SCHEMA.rows + SCHEMA.count; rival++) {
        if (rival->rivals == row->rivals && (rival < row || !setting_is_clear(rival, settings)))
            return true;
    }
    return false;
}

int schema_section_length(const SettingRow *row)
{
    return (int)strcspn(row->key, ".");
}

const char *schema_name(const SettingRow *row)
{
    return row->key + schema_section_length(row) + 1;
}

bool schema_same_section(const SettingRow *row, const SettingRow *other)
{
    return other && strncmp(row->key, other->key, (size_t)schema_section_length(row) + 1) == 0;
}

bool schema_are_rivals(const SettingRow *a, const SettingRow *b)
{
    return a != b && a->rivals != RIVALS_NONE && a->rivals == b->rivals;
}

static bool holds(const SettingDefault *condition, const Settings *settings)
{
    return strcmp(setting_word(schema_find(SCHEMA, condition->key), settings), condition->equals) == 0;
}

const char *schema_default(const SettingRow *row, const Settings *settings)
{
    const char *value = row->fallback;
    bool applies = schema_applies(row, settings->run.task);
    for (size_t i = 0; applies && i < COUNT_OF(row->when) && row->when[i].key; i++) {
        if (holds(&row->when[i], settings))
            value = row->when[i].value;
    }
    return value;
}
