/* Every kind of label becomes words: a number is the name of its class, as it is in a CSV file. */
#include "loader/datasets/shard_labels.h"

#include <ctype.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define BLANKS " \t\r\n"

static void begin(ShardLabels *labels)
{
    text_truncate(&labels->words, 0);
    *labels = (ShardLabels){.words = labels->words};
}

static void add_word(ShardLabels *labels, const char *word, size_t length)
{
    for (; length > 0 && isspace((unsigned char)*word); length--)
        word++;
    while (length > 0 && isspace((unsigned char)word[length - 1]))
        length--;
    if (length == 0)
        return;
    text_add_bytes(&labels->words, word, length);
    text_add_bytes(&labels->words, "", 1);
    labels->count++;
}

/* Spaces part words only where nothing else does, so that a tag may be several. */
static void add_words(ShardLabels *labels, const char *text, bool several)
{
    static const char punctuation[] = ",;|";
    const char *separators = !several ? "\r\n" : strpbrk(text, punctuation) ? punctuation : BLANKS;
    for (size_t length = 0; *text; text += length + (text[length] != '\0')) {
        length = strcspn(text, separators);
        add_word(labels, text, length);
    }
}

static void note_flags(ShardLabels *labels)
{
    labels->may_be_flags = labels->count >= 2;
    for (size_t at = 0; at < labels->words.length; at += 2)
        labels->may_be_flags =
            labels->may_be_flags && strchr("01", labels->words.data[at]) && !labels->words.data[at + 1];
}

void shard_labels_from_text(const char *text, bool several, ShardLabels *labels)
{
    begin(labels);
    add_words(labels, text, several);
    labels->is_given = several || labels->count > 0;
    note_flags(labels);
}

/* ---- JSON ---- */

/* Python writes numbers that are not finite as words, which JSON lacks. They become empty objects. */
static void blank_out_words(char *text)
{
    for (bool is_quoted = false; *text; text++) {
        if (is_quoted && *text == '\\' && text[1]) {
            text++;
        } else if (*text == '"') {
            is_quoted = !is_quoted;
        } else if (!is_quoted && (text_after(text, "NaN") || text_after(text + (*text == '-'), "Infinity"))) {
            memset(text, ' ', strspn(text, "-NaInfity"));
            text[0] = '{';
            text[1] = '}';
        }
    }
}

static const json_t *find_field(const json_t *record, const char *field, bool several)
{
    static const char *const usual[][8] = {
        {"label", "cls", "class", "category", "target", "class_id", "labels", "tags"},
        {"labels", "tags", "classes", "categories", "label", "cls", "class", "target"}};
    for (size_t i = 0; !field[0] && i < COUNT_OF(usual[0]); i++)
        if (json_object_get(record, usual[several][i]))
            return json_object_get(record, usual[several][i]);
    while (record && strchr(field, '.') && !json_object_get(record, field)) {
        record = json_object_getn(record, field, strcspn(field, "."));
        field = strchr(field, '.') + 1;
    }
    return json_object_get(record, field);
}

static bool add_scalar(ShardLabels *labels, const json_t *value)
{
    double number = json_is_boolean(value) ? json_is_true(value) : json_number_value(value);
    if (json_is_string(value)) {
        add_words(labels, json_string_value(value), false);
    } else if (json_is_number(value) || json_is_boolean(value)) {
        char *word =
            number == floor(number) ? string_format("%.0f", number) : string_copy(text_exact(number).text);
        add_words(labels, word, false);
        free(word);
    } else {
        return false;
    }
    return true;
}

static bool add_value(ShardLabels *labels, json_t *value, bool several)
{
    size_t index = 0;
    const char *key = NULL;
    json_t *item = NULL;
    if (json_is_string(value)) {
        add_words(labels, json_string_value(value), several);
    } else if (json_is_array(value)) {
        json_array_foreach (value, index, item)
            if (!add_scalar(labels, item))
                return false;
    } else if (json_object_size(value) > 0) {
        json_object_foreach (value, key, item)
            if (json_is_true(item) || json_number_value(item) == 1)
                add_words(labels, key, false);
    } else {
        return add_scalar(labels, value);
    }
    return several || labels->count > 0;
}

void shard_labels_from_json(char *text, const char *field, bool several, ShardLabels *labels)
{
    begin(labels);
    blank_out_words(text);
    json_t *record = json_loads(text, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    labels->is_given = add_value(labels, (json_t *)find_field(record, field, several), several);
    note_flags(labels);
    json_decref(record);
}
