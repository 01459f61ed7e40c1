/* From TOML to a field. Whatever has one clear meaning is accepted: 1 for 1.0, "1e-3" in quotes, "AdamW". */
#include "base/setting_value.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hub_name.h"
#include "base/memory.h"
#include "base/path.h"

/* Beyond this a double no longer holds every whole number. */
#define EXACT_LIMIT 0x1p53

static void add_given(const TomlValue *value, Text *text)
{
    if (value->type == TOML_STRING)
        text_add(text, "\"%.100s\"", value->text);
    else if (value->type == TOML_INTEGER)
        text_add(text, "%" PRId64, value->integer);
    else if (value->type == TOML_FLOAT)
        text_add(text, "%s", text_exact(value->number).text);
    else if (value->type == TOML_BOOLEAN)
        text_add(text, "%s", value->integer ? "true" : "false");
    else if (value->type == TOML_ARRAY)
        text_add(text, "a list of %zu", value->count);
    else
        text_add(text, "%s", value->type == TOML_TABLE ? "a table" : "a date or time");
}

static Status refuse(const SettingRow *row, const TomlValue *value)
{
    Text text = {0};
    text_add(&text, "%s must be ", row->key);
    setting_describe(row, &text);
    text_add(&text, ", not ");
    add_given(value, &text);
    size_t count = 0;
    while (row->choices && row->choices[count])
        count++;
    const char *nearest = value->text ? text_nearest(value->text, row->choices, count) : NULL;
    if (nearest)
        text_add(&text, "; did you mean \"%s\"?", nearest);
    error_set("%s", text.data);
    text_free(&text);
    return STATUS_BAD_INPUT;
}

/* In any case, and with hyphens for underscores. */
static bool is_word(const TomlValue *value, const char *word)
{
    if (value->type != TOML_STRING)
        return false;
    const char *given = value->text;
    for (; *word && (*given == '-' ? '_' : tolower((unsigned char)*given)) == *word; given++)
        word++;
    return !*word && !*given;
}

/* ---- Numbers ---- */

static bool to_number(const TomlValue *value, double *number)
{
    char *end = NULL;
    if (value->type == TOML_STRING)
        *number = strtod(value->text, &end);
    else
        *number = value->type == TOML_INTEGER ? (double)value->integer : value->number;
    *number += 0.0; /* no negative zero */
    bool parsed = end && end > value->text && !*end;
    return (parsed || value->type == TOML_INTEGER || value->type == TOML_FLOAT) && isfinite(*number);
}

static bool in_range(SettingRange range, double number)
{
    return (range.above ? number > range.least : number >= range.least) &&
           (range.below ? number < range.most : number <= range.most);
}

static Status read_number(const SettingRow *row, const TomlValue *value, double *field)
{
    if (row->automatic && is_word(value, "auto"))
        *field = SETTING_AUTO_NUMBER;
    else if (!to_number(value, field) || !in_range(row->range, *field))
        return refuse(row, value);
    return STATUS_OK;
}

static Status read_integer(const SettingRow *row, const TomlValue *value, int64_t *field)
{
    double number = 0;
    bool numeric = to_number(value, &number);
    bool whole = value->type == TOML_INTEGER || (number == floor(number) && fabs(number) < EXACT_LIMIT);
    if (row->automatic && (is_word(value, "auto") || (numeric && number == 0)))
        *field = 0;
    else if (numeric && whole && in_range(row->range, number))
        *field = value->type == TOML_INTEGER ? value->integer : (int64_t)number;
    else
        return refuse(row, value);
    return STATUS_OK;
}

/* A bare number is in bytes, and one below a megabyte has surely lost its unit. */
static bool to_bytes(const TomlValue *value, double *bytes)
{
    static const char prefixes[] = "kmgt";
    if (to_number(value, bytes))
        return *bytes == 0 || *bytes >= 1e6;
    if (value->type != TOML_STRING)
        return false;
    char *unit = NULL;
    *bytes = strtod(value->text, &unit);
    if (unit == value->text)
        return false;
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    if (prefix) {
        bool binary = tolower((unsigned char)unit[1]) == 'i';
        *bytes *= pow(binary ? 1024 : 1000, (double)(prefix - prefixes + 1));
        unit += 1 + binary;
    }
    return strcasecmp(unit, "b") == 0 || (prefix && !*unit);
}

static Status read_bytes(const SettingRow *row, const TomlValue *value, int64_t *field)
{
    double bytes = 0;
    bool boolean = value->type == TOML_BOOLEAN;
    if (is_word(value, "auto") || (boolean && value->integer))
        *field = SETTING_AUTO_NUMBER;
    else if (is_word(value, "off") || boolean)
        *field = 0;
    else if (to_bytes(value, &bytes) && bytes >= 0 && bytes < EXACT_LIMIT)
        *field = llround(bytes);
    else
        return refuse(row, value);
    return STATUS_OK;
}

/* ---- Words and paths ---- */

static Status read_boolean(const SettingRow *row, const TomlValue *value, bool *field)
{
    bool numeric = value->type == TOML_BOOLEAN || value->type == TOML_INTEGER;
    *field = numeric ? value->integer == 1 : is_word(value, "true");
    bool is_false = numeric ? value->integer == 0 : is_word(value, "false");
    return *field || is_false ? STATUS_OK : refuse(row, value);
}

static Status read_choice(const SettingRow *row, const TomlValue *value, int *field)
{
    for (*field = 0; row->choices[*field]; ++*field) {
        if (is_word(value, row->choices[*field]))
            return STATUS_OK;
    }
    *field = 0;
    return refuse(row, value);
}

static Status store_string(const SettingRow *row, const char *string, char *field, size_t bytes)
{
    if (strlen(string) >= bytes)
        return FAIL(STATUS_BAD_INPUT, "%s is too long; the limit is %zu bytes", row->key, bytes - 1);
    memset(field, 0, bytes);
    memcpy(field, string, strlen(string) + 1);
    return STATUS_OK;
}

char *setting_raw_string(const char *stored)
{
    Text text = {0};
    for (const char *at = stored, *end = at + strlen(at); at < end;) {
        uint32_t character = 0;
        size_t length = text_decode(at, (size_t)(end - at), &character);
        bool raw = character > SETTING_RAW_BYTES && character <= SETTING_RAW_BYTES + UCHAR_MAX;
        unsigned char byte = raw ? (unsigned char)character : (unsigned char)*at;
        text_add_bytes(&text, &byte, 1);
        at += raw ? length : 1;
    }
    return text_take(&text);
}

static Status read_string(const SettingRow *row, const TomlValue *value, char *field, size_t bytes)
{
    if (row->numerals && value->type == TOML_INTEGER) {
        snprintf(field, bytes, "%" PRId64, value->integer);
        return STATUS_OK;
    }
    if (value->type != TOML_STRING)
        return refuse(row, value);
    bool control = false;
    for (const char *at = value->text; *at; at++)
        control |= (unsigned char)*at < ' ';
    char *raw = setting_raw_string(value->text);
    Status status = store_string(row, raw, field, bytes);
    free(raw);
    if (control)
        return FAIL(STATUS_BAD_INPUT, "%s holds a control character; write a path with / and not with \\",
                    row->key);
    return status;
}

static Status read_name(const SettingRow *row, const TomlValue *value, char *field)
{
    if (!row->choices)
        return read_string(row, value, field, row->bytes);
    int choice = 0;
    TRY(read_choice(row, value, &choice));
    return store_string(row, row->choices[choice], field, row->bytes);
}

static Status check_hub_name(const SettingRow *row, const char *text)
{
    if (hub_name_parse(text, &(HubName){0}) == STATUS_OK)
        return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "%s is \"%.200s\": %s", row->key, text, error_message());
}

static Status read_path(const SettingRow *row, const TomlValue *value, char *field, const char *folder)
{
    TRY(read_string(row, value, field, row->bytes));
    if (!field[0])
        return STATUS_OK;
    if (row->choices && !strpbrk(field, "/."))
        return read_name(row, value, field);
    /* A web address is most likely that of a repository's page, and earns the message with the right form. */
    if (row->on_hub && (hub_is_named(field) || text_after(field, "https://")))
        return check_hub_name(row, field);
    if (row->remote && path_check_remote(field) != STATUS_OK)
        return FAIL(STATUS_BAD_INPUT, "%s: %s", row->key, error_message());
    if (!row->remote && path_is_remote(field))
        return FAIL(STATUS_BAD_INPUT,
                    "%s must be on this machine; only the data and checkpoint.mirror may be remote",
                    row->key);
    char *absolute = path_absolute(field, folder);
    Status status = store_string(row, absolute, field, row->bytes);
    free(absolute);
    return status;
}

/* ---- Lists ---- */

/* "[a, b]" or "a, b" as an array of strings. Commas within a pattern's brackets do not split it. */
static TomlValue split_list(const char *text)
{
    size_t length = strlen(text);
    size_t bracket = length >= 2 && text[0] == '[' && text[length - 1] == ']';
    TomlValue list = {.type = TOML_ARRAY, .items = memory_new(length, sizeof(TomlValue))};
    const char *end = text + length - bracket;
    for (const char *at = text + bracket + strspn(text + bracket, " "); at < end; at += strspn(at, " ")) {
        const char *start = at;
        for (int depth = 0; at < end && (*at != ',' || depth > 0); at++)
            depth += (*at == '[') - (*at == ']');
        int item_length = (int)(at - start);
        while (item_length > 0 && start[item_length - 1] == ' ')
            item_length--;
        list.items[list.count++] =
            (TomlValue){.type = TOML_STRING, .text = string_format("%.*s", item_length, start)};
        at += at < end;
    }
    return list;
}

static Status read_fixed_list(const SettingRow *row, const TomlValue *list, void *field)
{
    size_t length = setting_length(row);
    if (list->count != length && !(list->count == 1 && row->spreads))
        return refuse(row, list->count == 1 ? list->items : list);
    for (size_t i = 0; i < length; i++) {
        const TomlValue *item = &list->items[list->count == 1 ? 0 : i];
        TRY(row->type == SETTING_INTEGER ? read_integer(row, item, (int64_t *)field + i)
                                         : read_number(row, item, (double *)field + i));
    }
    return STATUS_OK;
}

static Status read_items(const SettingRow *row, const TomlValue *list, void *field)
{
    if (row->type == SETTING_INTEGER || row->type == SETTING_NUMBER)
        return read_fixed_list(row, list, field);
    bool numeric = row->type == SETTING_NUMBERS;
    size_t most = numeric ? (row->bytes - offsetof(NumberList, items)) / sizeof(double)
                          : (row->bytes - offsetof(NameList, items)) / SETTINGS_NAME_BYTES;
    if (list->count > most)
        return FAIL(STATUS_BAD_INPUT, "%s has %zu items; the limit is %zu", row->key, list->count, most);
    *(int *)field = (int)list->count;
    for (size_t i = 0; i < list->count; i++)
        TRY(numeric ? read_number(row, &list->items[i], setting_list_number(field, i))
                    : read_string(row, &list->items[i], setting_list_name(field, i), SETTINGS_NAME_BYTES));
    return STATUS_OK;
}

/* Anything but an array or a string counts as a list of one. */
static Status read_list(const SettingRow *row, const TomlValue *value, void *field)
{
    if (row->word && is_word(value, row->word)) {
        *(int *)field = LIST_IS_WORD;
        return STATUS_OK;
    }
    if (value->type == TOML_STRING) {
        TomlValue list = split_list(value->text);
        Status status = read_items(row, &list, field);
        toml_free(&list);
        return status;
    }
    TomlValue only = *value;
    TomlValue wrapped = {.type = TOML_ARRAY, .items = &only, .count = 1};
    return read_items(row, value->type == TOML_ARRAY ? value : &wrapped, field);
}

static Status read_plain(const SettingRow *row, const TomlValue *value, void *record, const char *folder)
{
    void *field = (char *)record + row->offset;
    memset(field, 0, row->bytes);
    switch (row->type) {
    case SETTING_BOOLEAN:
        return read_boolean(row, value, field);
    case SETTING_INTEGER:
        return setting_length(row) > 1 ? read_list(row, value, field) : read_integer(row, value, field);
    case SETTING_NUMBER:
        return setting_length(row) > 1 ? read_list(row, value, field) : read_number(row, value, field);
    case SETTING_BYTES:
        return read_bytes(row, value, field);
    case SETTING_CHOICE:
        return read_choice(row, value, field);
    case SETTING_NAME:
        return read_name(row, value, field);
    case SETTING_PATH:
        return read_path(row, value, field, folder);
    default:
        return read_list(row, value, field);
    }
}

static Status read_group(const TomlValue *table, GroupSettings *group, SettingReading *reading)
{
    *group = (GroupSettings){.lr = SETTING_AUTO_NUMBER, .weight_decay = SETTING_AUTO_NUMBER};
    for (const TomlValue *item = table->items; item < table->items + table->count; item++) {
        reading->line = item->line;
        const SettingRow *row = schema_find(GROUP_SCHEMA, item->key);
        Status status =
            row ? read_plain(row, item, group, NULL) : schema_unknown(GROUP_SCHEMA, item->key, NULL);
        if (status != STATUS_OK)
            return FAIL(status, "in optimizer.group: %s", error_message());
    }
    reading->line = table->line;
    if (group->match.count == 0)
        return FAIL(STATUS_BAD_INPUT, "an optimizer.group needs its parameters, such as match = \"fc.*\"");
    return STATUS_OK;
}

static Status read_groups(const SettingRow *row, const TomlValue *value, Settings *settings,
                          SettingReading *reading)
{
    const TomlValue *tables = value->type == TOML_ARRAY ? value->items : value;
    size_t count = value->type == TOML_ARRAY ? value->count : 1;
    if (count > SETTINGS_MAX_GROUPS)
        return FAIL(STATUS_BAD_INPUT, "%s has %zu groups; the limit is %d", row->key, count,
                    SETTINGS_MAX_GROUPS);
    memset((char *)settings + row->offset, 0, row->bytes);
    for (size_t i = 0; i < count; i++) {
        if (tables[i].type != TOML_TABLE)
            return refuse(row, &tables[i]);
        TRY(read_group(&tables[i], &settings->optimizer.groups[settings->optimizer.group_count++], reading));
    }
    return STATUS_OK;
}

Status setting_read(const SettingRow *row, const TomlValue *value, void *record, SettingReading *reading)
{
    reading->line = value->line;
    return row->type == SETTING_GROUPS ? read_groups(row, value, record, reading)
                                       : read_plain(row, value, record, reading->folder);
}

Status setting_read_text(const SettingRow *row, const char *text, void *record)
{
    /* A folder may well be called 2024 or true. */
    bool literal =
        (row->type == SETTING_PATH || row->type == SETTING_NAME) && text[0] != '"' && text[0] != '\'';
    char *document = string_format("value = %s", text);
    TomlValue root = {0};
    TomlError ignored;
    bool parsed = !literal && toml_parse(document, strlen(document), &root, &ignored) && root.count == 1;
    TomlValue bare = {.type = TOML_STRING, .text = document + strlen(document) - strlen(text)};
    SettingReading reading = {0};
    Status status = setting_read(row, parsed ? root.items : &bare, record, &reading);
    toml_free(&root);
    free(document);
    return status;
}
