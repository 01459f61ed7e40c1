/* From TOML's trees to JSON's, and from those to text. */
#include "base/setting_json.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/setting_value.h"

/* Bytes that TOML could not hold come back, as \xNN if JSON cannot either. */
static json_t *string_from(const char *stored)
{
    char *raw = setting_raw_string(stored);
    char *valid = text_valid(raw);
    json_t *string = json_string(valid);
    free(valid);
    free(raw);
    return string;
}

static json_t *value_from(const TomlValue *value)
{
    if (value->type == TOML_STRING)
        return string_from(value->text);
    if (value->type == TOML_INTEGER)
        return json_integer(value->integer);
    if (value->type == TOML_FLOAT)
        return json_real(value->number);
    if (value->type == TOML_BOOLEAN)
        return json_boolean(value->integer);
    json_t *items = value->type == TOML_TABLE ? json_object() : json_array();
    for (size_t i = 0; i < value->count; i++) {
        if (value->type == TOML_TABLE)
            json_object_set_new(items, value->items[i].key, value_from(&value->items[i]));
        else
            json_array_append_new(items, value_from(&value->items[i]));
    }
    return items;
}

json_t *settings_to_json(const char *toml)
{
    json_t *flat = json_object();
    TomlValue root;
    if (!toml_parse(toml, strlen(toml), &root, &(TomlError){0}))
        return flat;
    for (size_t section = 0; section < root.count; section++) {
        const TomlValue *table = &root.items[section];
        for (size_t i = 0; i < table->count && table->type == TOML_TABLE; i++) {
            char *key = string_format("%s.%s", table->key, table->items[i].key);
            json_object_set_new(flat, key, value_from(&table->items[i]));
            free(key);
        }
    }
    toml_free(&root);
    json_object_del(flat, "run.dir");
    return flat;
}

static void write_value(const json_t *value, Text *text)
{
    size_t index = 0;
    const char *key = NULL;
    json_t *item = NULL;
    if (json_is_array(value)) {
        text_add(text, "[");
        json_array_foreach (value, index, item) {
            text_add(text, "%s", index ? ", " : "");
            write_value(item, text);
        }
        text_add(text, "]");
    } else if (json_is_object(value)) {
        text_add(text, "{");
        json_object_foreach ((json_t *)value, key, item) {
            text_add(text, "%s%s = ", index++ ? ", " : "", key);
            write_value(item, text);
        }
        text_add(text, "}");
    } else if (json_is_string(value)) {
        setting_write_string(json_string_value(value), text);
    } else if (json_is_integer(value)) {
        text_add(text, "%lld", json_integer_value(value));
    } else if (json_is_real(value)) {
        text_add(text, "%s", text_exact(json_real_value(value)).text);
    } else {
        text_add(text, "%s", json_is_true(value) ? "true" : "false");
    }
}

char *setting_json_text(const json_t *value)
{
    if (json_string_length(value) > 0)
        return string_copy(json_string_value(value));
    Text text = {0};
    write_value(value, &text);
    return text_take(&text);
}
