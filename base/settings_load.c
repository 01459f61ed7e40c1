/* Reading settings: the file, then the overrides, then defaults for the rest, then the checks. */
#include "base/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/encoding.h"
#include "base/memory.h"
#include "base/network_file.h"
#include "base/path.h"
#include "base/schema.h"
#include "base/setting_value.h"

enum { MOST_FILE_BYTES = 1 << 20, EXCERPT_BYTES = 100 };

/* Where a value came from: a line of the file, or one of these. */
enum { FROM_DEFAULT = 0, FROM_OVERRIDE = -1 };

typedef struct {
    Settings *settings;
    const char *name; /* of the file */
    char *folder;
    bool stored; /* the settings are ones that we wrote ourselves */
    int origins[SCHEMA_MOST_ROWS];
} Load;

static int *origin_of(Load *load, const SettingRow *row)
{
    return &load->origins[row - SCHEMA.rows];
}

static char *place(const Load *load, int origin, const char *key)
{
    if (origin == FROM_OVERRIDE)
        return string_format("--set %.100s", key);
    return origin > 0 ? string_format("%s:%d", load->name, origin) : string_copy(load->name);
}

/* Starts the message of a failure with its place. */
static Status blame(const Load *load, int origin, const char *key, Status status)
{
    if (status == STATUS_OK)
        return status;
    char *where = place(load, origin, key);
    char *message = text_printable(error_message());
    error_set("%s: %s", where, message);
    free(where);
    free(message);
    return status;
}

static Status refuse_unknown(Load *load, const char *key)
{
    bool has_task = load->stored || *origin_of(load, schema_find(SCHEMA, "run.task")) != FROM_DEFAULT;
    return schema_unknown(SCHEMA, key, has_task ? &load->settings->run.task : NULL);
}

/* ---- Syntax errors ---- */

static const char *syntax_remedy(const char *line, const char *reason)
{
    const char *equals = strchr(line, '=');
    const char *value = equals ? equals + 1 + strspn(equals + 1, " \t") : "";
    if (strstr(reason, "redefine"))
        return "give each key and each [section] once";
    if (strstr(line, "\u201c") || strstr(line, "\u201d") || strstr(line, "\u2018") || strstr(line, "\u00a0"))
        return "use plain quotes and spaces, and not a word processor's";
    if (strchr(value, '\\'))
        return "write a path with / and not with \\";
    if (strncasecmp(value, "true", strlen("true")) == 0 || strncasecmp(value, "false", strlen("false")) == 0)
        return "write true and false in lower case, alone on the line";
    if (isalpha((unsigned char)value[0]) || value[0] == '/' || value[0] == '~' ||
        strstr(value, "./") == value)
        return "put text in quotes";
    if (isdigit((unsigned char)value[0]) || value[0] == '.')
        return "write numbers like 0.5, 1e-3 or 10_000, and put text in quotes";
    return "a line is [section], key = value or a # comment";
}

static Status syntax_error(const char *text, const TomlError *error)
{
    if (error->line == 0)
        return FAIL(STATUS_BAD_INPUT, "this is not a settings file: %s", error->reason);
    for (int line = 1; line < error->line && strchr(text, '\n'); line++)
        text = strchr(text, '\n') + 1;
    text += strspn(text, " \t");
    size_t length = strcspn(text, "\r\n");
    char *line = string_format("%.*s", length < EXCERPT_BYTES ? (int)length : EXCERPT_BYTES, text);
    const char *colon = strstr(error->reason, ": ");
    error_set("`%s` is not valid TOML (%s); %s", line, colon ? colon + 2 : error->reason,
              syntax_remedy(line, error->reason));
    free(line);
    return STATUS_BAD_INPUT;
}

/* ---- The file ---- */

static Status take_value(Load *load, const char *key, const TomlValue *value)
{
    const SettingRow *row = schema_find(SCHEMA, key);
    if (!row)
        return blame(load, value->line, key, refuse_unknown(load, key));
    SettingReading reading = {.folder = load->folder};
    Status status = setting_read(row, value, load->settings, &reading);
    TRY(blame(load, reading.line, key, status));
    *origin_of(load, row) = value->line;

    for (const SettingRow *rival = SCHEMA.rows; rival < SCHEMA.rows + SCHEMA.count; rival++) {
        if (!load->stored && schema_are_rivals(row, rival) && !setting_is_clear(row, load->settings) &&
            !setting_is_clear(rival, load->settings))
            return blame(load, value->line, key,
                         FAIL(STATUS_BAD_INPUT, "%s and %s (line %d) are alternatives; keep one of them", key,
                              rival->key, *origin_of(load, rival)));
    }
    return STATUS_OK;
}

static bool is_section(const char *name)
{
    for (const SettingRow *row = SCHEMA.rows; row < SCHEMA.rows + SCHEMA.count; row++) {
        if ((size_t)schema_section_length(row) == strlen(name) && strncmp(row->key, name, strlen(name)) == 0)
            return true;
    }
    return false;
}

static Status take_section(Load *load, const TomlValue *section)
{
    bool known = is_section(section->key);
    if (known && section->type == TOML_ARRAY)
        return blame(load, section->line, "",
                     FAIL(STATUS_BAD_INPUT, "%s is a section; write [%s], in single brackets", section->key,
                          section->key));
    if (section->type != TOML_TABLE || (!known && section->count == 0))
        return take_value(load, section->key, section);
    for (const TomlValue *item = section->items; item < section->items + section->count; item++) {
        char *key = string_format("%s.%s", section->key, item->key);
        Status status = take_value(load, key, item);
        free(key);
        TRY(status);
    }
    return STATUS_OK;
}

static Status take_document(Load *load, const char *text, size_t bytes)
{
    memset(load->settings, 0, sizeof *load->settings);
    TomlValue root;
    TomlError error;
    if (!toml_parse(text, bytes, &root, &error))
        return blame(load, error.line, "", syntax_error(text, &error));
    Status status = STATUS_OK;
    for (size_t i = 0; i < root.count && status == STATUS_OK; i++)
        status = take_section(load, &root.items[i]);
    toml_free(&root);
    return status;
}

/* ---- Overrides ---- */

static Status take_override_value(Load *load, const char *key, const char *value)
{
    const SettingRow *row = schema_find(SCHEMA, key);
    if (!row)
        return refuse_unknown(load, key);
    if (!value)
        return FAIL(STATUS_BAD_INPUT, "the value is missing; write --set %s=VALUE", key);
    TRY(setting_read_text(row, value + strspn(value, " "), load->settings));
    *origin_of(load, row) = FROM_OVERRIDE;
    for (const SettingRow *rival = SCHEMA.rows; rival < SCHEMA.rows + SCHEMA.count; rival++) {
        if (schema_are_rivals(row, rival)) {
            memset((char *)load->settings + rival->offset, 0, rival->bytes);
            if (*origin_of(load, rival) != FROM_DEFAULT)
                *origin_of(load, rival) = FROM_OVERRIDE;
        }
    }
    return STATUS_OK;
}

static Status take_override(Load *load, const char *override)
{
    const char *equals = strchr(override, '=');
    int length = (int)strcspn(override, "=");
    while (length > 0 && override[length - 1] == ' ')
        length--;
    char *key = string_format("%.*s", length, override);
    Status status =
        blame(load, FROM_OVERRIDE, key, take_override_value(load, key, equals ? equals + 1 : NULL));
    free(key);
    return status;
}

/* ---- Defaults and checks ---- */

/* Whether the key, or one of its alternatives, was given. */
static bool is_settled(Load *load, const SettingRow *row)
{
    for (const SettingRow *other = SCHEMA.rows; other < SCHEMA.rows + SCHEMA.count; other++) {
        if ((other == row || schema_are_rivals(row, other)) && *origin_of(load, other) != FROM_DEFAULT)
            return true;
    }
    return false;
}

/* Plain defaults go first, because the others may depend on them. */
static Status fill_defaults(Load *load)
{
    for (int conditional = 0; conditional <= 1; conditional++) {
        for (const SettingRow *row = SCHEMA.rows; row < SCHEMA.rows + SCHEMA.count; row++) {
            if ((row->when[0].key != NULL) != conditional || is_settled(load, row))
                continue;
            const char *value = schema_default(row, load->settings);
            if (value)
                TRY(setting_read_text(row, value, load->settings));
        }
    }
    return STATUS_OK;
}

static Status take_published(Load *load, const SettingRow *row, const json_t *preprocessing)
{
    char *value = json_dumps(json_object_get(preprocessing, schema_name(row)), JSON_ENCODE_ANY);
    Status status = value ? setting_read_text(row, value, load->settings) : STATUS_OK;
    free(value);
    if (status != STATUS_OK)
        return FAIL(status, "%s gives a wrong default: %s; set that key",
                    settings_network_file(load->settings), error_message());
    return STATUS_OK;
}

/* The preprocessing that an imported network was published with takes the place of the usual defaults. */
static Status fill_from_network(Load *load, const char *from)
{
    static const char *const KEYS[] = {"data.size", "data.mean", "data.std", "data.crop_fraction",
                                       "data.interpolation"};
    TaskKind task = load->settings->run.task;
    const SettingRow *network = schema_find(SCHEMA, settings_network_key(load->settings));
    int origin = *origin_of(load, network);
    if (origin == FROM_DEFAULT || !settings_network_file(load->settings)[0] || !schema_applies(network, task))
        return STATUS_OK;
    json_t *description = NULL;
    Status status = STATUS_OK;
    /* A backbone's size is that of its classifier, which says nothing of what a pyramid needs. */
    for (size_t i = settings_has_pyramid(load->settings); i < COUNT_OF(KEYS) && status == STATUS_OK; i++) {
        const SettingRow *row = schema_find(SCHEMA, KEYS[i]);
        if (is_settled(load, row) || !schema_applies(row, task))
            continue;
        if (!description)
            status = network_file_find(load->settings, from, &description);
        if (status == STATUS_OK)
            status = take_published(load, row, json_object_get(description, "preprocessing"));
    }
    json_decref(description);
    return blame(load, origin, network->key,
                 status == STATUS_OK ? status : FAIL(status, "%s: %s", network->key, error_message()));
}

static Status fill_run_folder(Load *load)
{
    if (load->settings->run.dir[0])
        return STATUS_OK;
    char *stem = path_stem(load->name);
    TomlValue value = {.type = TOML_STRING, .text = string_format("runs/%s", stem)};
    SettingReading reading = {.folder = load->folder};
    Status status = setting_read(schema_find(SCHEMA, "run.dir"), &value, load->settings, &reading);
    free(stem);
    toml_free(&value);
    return blame(load, FROM_DEFAULT, "", status);
}

static Status check_row(const Load *load, const SettingRow *row, int origin)
{
    const Settings *settings = load->settings;
    bool given = origin != FROM_DEFAULT || load->stored;
    if (origin != FROM_DEFAULT && !schema_applies(row, settings->run.task))
        return FAIL(STATUS_BAD_INPUT, "the %s task has no %s; remove it",
                    settings_task_name(settings->run.task), row->key);
    if (!row->required || (given && !setting_is_clear(row, settings)))
        return STATUS_OK;
    Text accepted = {0};
    setting_describe(row, &accepted);
    int section = schema_section_length(row);
    error_set("%s is missing; under [%.*s], set %s to %s", row->key, section, row->key, schema_name(row),
              accepted.data);
    text_free(&accepted);
    return STATUS_BAD_INPUT;
}

static Status check(Load *load)
{
    for (const SettingRow *row = SCHEMA.rows; row < SCHEMA.rows + SCHEMA.count; row++) {
        int origin = *origin_of(load, row);
        TRY(blame(load, origin, row->key, check_row(load, row, origin)));
    }
    const char *key = NULL;
    Status status = schema_check(load->settings, &key);
    return key ? blame(load, *origin_of(load, schema_find(SCHEMA, key)), key, status) : status;
}

static Status take_source(Load *load, const SettingsSource *source)
{
    char *text = NULL;
    size_t bytes = 0;
    TRY(encoding_read(source->path, MOST_FILE_BYTES, &text, &bytes));
    Status status = take_document(load, text, bytes);
    free(text);
    TRY(status);
    for (int i = 0; i < source->override_count; i++)
        TRY(take_override(load, source->overrides[i]));
    TRY(fill_defaults(load));
    TRY(fill_run_folder(load));
    TRY(fill_from_network(load, source->from));
    return check(load);
}

static Status load_source(Load *load, const SettingsSource *source)
{
    load->name = source->path;
    load->folder = path_folder(source->path);
    Status status = take_source(load, source);
    free(load->folder);
    return status;
}

Status settings_load(const SettingsSource *source, Settings *settings)
{
    Load load = {.settings = settings};
    return load_source(&load, source);
}

char *settings_locate(const SettingsSource *source, const char *key)
{
    /* The caller is about to report an error, which this reading must not replace. */
    char *message = string_copy(error_message());
    Load load = {.settings = memory_new(1, sizeof(Settings))};
    load_source(&load, source);
    free(load.settings);
    error_set("%s", message);
    free(message);
    const SettingRow *row = schema_find(SCHEMA, key);
    return place(&load, row ? *origin_of(&load, row) : FROM_DEFAULT, key);
}

Status settings_parse(const char *text, const char *origin, Settings *settings)
{
    Load load = {.settings = settings, .name = origin, .stored = true};
    TRY(take_document(&load, text, strlen(text)));
    return fill_defaults(&load);
}

bool settings_overridden(const char *const *overrides, int count, const char *key)
{
    for (int i = 0; i < count; i++) {
        const char *rest = text_after(overrides[i], key);
        if (rest && strchr("= ", *rest))
            return true;
    }
    return false;
}

Status settings_override(Settings *settings, const char *const *overrides, int count)
{
    Load load = {.settings = settings, .name = "--set", .stored = true};
    for (int i = 0; i < count; i++)
        TRY(take_override(&load, overrides[i]));
    TRY(fill_from_network(&load, NULL));
    return count > 0 ? check(&load) : STATUS_OK;
}
