/* From a field to TOML, and what a key accepts in words. */
#include "base/setting_value.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"

static const void *field_of(const SettingRow *row, const void *record)
{
    return (const char *)record + row->offset;
}

/* Every kind of list starts with its count. */
static size_t list_count(const void *field)
{
    const int *count = field;
    return (size_t)*count;
}

const char *setting_word(const SettingRow *row, const void *record)
{
    const void *field = field_of(row, record);
    return row->type == SETTING_CHOICE ? row->choices[*(const int *)field] : field;
}

bool setting_is_clear(const SettingRow *row, const void *record)
{
    const void *field = field_of(row, record);
    switch (row->type) {
    case SETTING_BOOLEAN:
        return !*(const bool *)field;
    case SETTING_INTEGER:
    case SETTING_BYTES:
        return *(const int64_t *)field == 0;
    case SETTING_NUMBER:
        return *(const double *)field == 0;
    case SETTING_CHOICE:
        return false;
    case SETTING_NAME:
    case SETTING_PATH:
        return *(const char *)field == '\0';
    default:
        return list_count(field) == 0;
    }
}

void setting_write_string(const char *string, Text *text)
{
    text_add(text, "\"");
    for (const char *at = string, *end = at + strlen(at); at < end;) {
        uint32_t character = 0;
        size_t length = text_decode(at, (size_t)(end - at), &character);
        if (length == 0 || character < ' ' || character == 0x7f || character >= SETTING_RAW_BYTES) {
            text_add(text, "\\U%08X", SETTING_RAW_BYTES + (unsigned char)*at++);
            continue;
        }
        text_add(text, "%s%.*s", *at == '"' || *at == '\\' ? "\\" : "", (int)length, at);
        at += length;
    }
    text_add(text, "\"");
}

static void write_number(const SettingRow *row, double number, Text *text)
{
    if (row->automatic && number < 0)
        text_add(text, "\"auto\"");
    else if (fabs(number) >= 1e15) /* as an integer it might not fit */
        text_add(text, "%.17e", number);
    else
        text_add(text, "%s", text_exact(number).text);
}

static void write_bytes(int64_t bytes, Text *text)
{
    static const char *const units[] = {"B", "kB", "MB", "GB"};
    size_t unit = 0;
    for (; bytes > 0 && bytes % 1000 == 0 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1000;
    if (bytes > 0)
        text_add(text, "\"%" PRId64 "%s\"", bytes, units[unit]);
    else
        text_add(text, "\"%s\"", bytes < 0 ? "auto" : "off");
}

static void write_item(const SettingRow *row, const void *field, size_t index, Text *text)
{
    if (row->type == SETTING_NAMES)
        setting_write_string(setting_list_name(field, index), text);
    else if (row->type == SETTING_NUMBERS)
        write_number(row, *setting_list_number(field, index), text);
    else if (row->type == SETTING_NUMBER)
        write_number(row, ((const double *)field)[index], text);
    else if (row->automatic && ((const int64_t *)field)[index] == 0)
        text_add(text, "\"auto\"");
    else
        text_add(text, "%" PRId64, ((const int64_t *)field)[index]);
}

static void write_items(const SettingRow *row, const void *field, Text *text)
{
    if (row->word && *(const int *)field == LIST_IS_WORD) {
        setting_write_string(row->word, text);
        return;
    }
    bool fixed = row->type == SETTING_INTEGER || row->type == SETTING_NUMBER;
    size_t count = fixed ? setting_length(row) : list_count(field);
    /* Comparing the array with itself, one item along, shows whether all items are equal. */
    bool uniform = fixed && memcmp(field, (const double *)field + 1, row->bytes - sizeof(double)) == 0;
    if (uniform && (count == 1 || row->spreads)) {
        write_item(row, field, 0, text);
        return;
    }
    text_add(text, "[");
    for (size_t i = 0; i < count; i++) {
        text_add(text, "%s", i ? ", " : "");
        write_item(row, field, i, text);
    }
    text_add(text, "]");
}

static void write_groups(const OptimizerSettings *optimizer, Text *text)
{
    text_add(text, "[");
    for (int group = 0; group < optimizer->group_count; group++) {
        text_add(text, "%s{", group ? ", " : "");
        for (size_t i = 0; i < GROUP_SCHEMA.count; i++) {
            const SettingRow *row = &GROUP_SCHEMA.rows[i];
            text_add(text, "%s%s = ", i ? ", " : "", row->key);
            write_items(row, field_of(row, &optimizer->groups[group]), text);
        }
        text_add(text, "}");
    }
    text_add(text, "]");
}

void setting_write(const SettingRow *row, const void *record, Text *text)
{
    const void *field = field_of(row, record);
    switch (row->type) {
    case SETTING_BOOLEAN:
        text_add(text, "%s", *(const bool *)field ? "true" : "false");
        break;
    case SETTING_BYTES:
        write_bytes(*(const int64_t *)field, text);
        break;
    case SETTING_CHOICE:
    case SETTING_NAME:
    case SETTING_PATH:
        setting_write_string(setting_word(row, record), text);
        break;
    case SETTING_GROUPS:
        write_groups(&((const Settings *)record)->optimizer, text);
        break;
    default:
        write_items(row, field, text);
    }
}

static ShortText bound(double value)
{
    return value == floor(value) ? text_count((int64_t)value) : text_exact(value);
}

static void describe_range(SettingRange range, Text *text)
{
    bool endless = isinf(range.most);
    text_add(text, " %s %s", range.above ? "above" : "from", bound(range.least).text);
    if (endless)
        text_add(text, "%s", range.above ? "" : " up");
    else
        text_add(text, " %s%s %s", range.above ? "and up to" : "to", range.below ? " below" : "",
                 bound(range.most).text);
}

static void describe_numbers(const SettingRow *row, Text *text)
{
    const char *noun = row->type == SETTING_INTEGER ? "whole number" : "number";
    if (row->type == SETTING_NUMBERS)
        text_add(text, "a list of %ss", noun);
    else if (setting_length(row) == 1)
        text_add(text, "a %s", noun);
    else
        text_add(text, "%s%zu %ss", row->spreads ? "1 or " : "", setting_length(row), noun);
    describe_range(row->range, text);
    if (row->automatic || row->word)
        text_add(text, ", or \"%s\"", row->word ? row->word : "auto");
}

void setting_describe(const SettingRow *row, Text *text)
{
    static const char *const phrases[] = {
        [SETTING_BOOLEAN] = "true or false", [SETTING_BYTES] = "\"auto\", \"off\" or a size such as \"8GB\"",
        [SETTING_NAME] = "a name in quotes", [SETTING_PATH] = "a path in quotes",
        [SETTING_NAMES] = "a list of names", [SETTING_GROUPS] = "tables, each under [[optimizer.group]]",
    };
    if (row->choices) {
        for (const char *const *choice = row->choices; *choice; choice++) {
            const char *separator = choice[1] ? ", " : " or ";
            text_add(text, "%s\"%s\"", choice > row->choices ? separator : "", *choice);
        }
        text_add(text, "%s", row->type == SETTING_PATH ? ", or a path" : "");
    } else if (phrases[row->type]) {
        text_add(text, "%s", phrases[row->type]);
    } else {
        describe_numbers(row, text);
    }
}
