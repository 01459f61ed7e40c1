/* Guessing which key an unknown one was meant to be. No guess is better than an unrelated one. */
#include "base/schema.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* Words that add nothing to a name, as in "num_epochs" and "train_dir". */
#define FILLERS "n num max total use dir folder file path name"

/* Names that mean nothing without their section: "model.path" is no misplaced "data.path". */
#define VAGUE "name type kind path root scale ratio size width depth unit enabled test threshold every_steps"

/* From the least to the most convincing. */
typedef enum { LIKE_NOTHING, LIKE_PART, LIKE_SLIP, LIKE_SAME } Likeness;

typedef struct {
    char *section; /* "" if it has none */
    const char *name;
} Key;

static Key key_split(const char *key)
{
    const char *dot = strrchr(key, '.');
    return (Key){string_format("%.*s", dot ? (int)(dot - key) : 0, key), dot ? dot + 1 : key};
}

static char *without_fillers(const char *name)
{
    Text kept = {0};
    char *words = string_copy(name);
    for (char *rest = words, *word = NULL; (word = strsep(&rest, "_-"));)
        if (!text_has_words(FILLERS, word, ' '))
            text_add(&kept, "%s%s", kept.length ? "_" : "", word);
    free(words);
    return text_take(&kept);
}

static Likeness compare_names(const char *given, const char *own, const char *synonyms)
{
    if (strcasecmp(given, own) == 0 || text_has_words(synonyms, given, ' '))
        return LIKE_SAME;
    if (text_is_slip(given, own))
        return LIKE_SLIP;
    char *core = without_fillers(given);
    bool part = text_has_words(own, core, '_');
    free(core);
    return part ? LIKE_PART : LIKE_NOTHING;
}

/* 0 if the row is out of the question. Keys often land under the wrong heading, but there only the very name
 * counts, and less than any likeness under the right one. */
static int plausibility(const SettingRow *row, Key given)
{
    Key own = key_split(row->key);
    Likeness likeness = compare_names(given.name, own.name, row->elsewhere);
    bool at_home = strcmp(given.section, own.section) == 0 || text_is_slip(given.section, own.section);
    free(own.section);
    if (at_home && likeness != LIKE_NOTHING)
        return LIKE_SAME + (int)likeness;
    Likeness needed = given.section[0] ? LIKE_SAME : LIKE_SLIP;
    return likeness >= needed && !text_has_words(VAGUE, given.name, ' ') ? (int)likeness : 0;
}

/* Adds the row's key as briefly as it can be written where the given one stands. */
static void offer(Text *offers, const SettingRow *row, Key given)
{
    Key own = key_split(row->key);
    text_add(offers, "%s\"%s\"", offers->length ? " or " : "",
             strcmp(own.section, given.section) == 0 ? own.name : row->key);
    free(own.section);
}

Status schema_unknown(Schema schema, const char *key, const TaskKind *task)
{
    Key given = key_split(key);
    Text offers = {0};
    int best = 1;
    for (const SettingRow *row = schema.rows; row < schema.rows + schema.count; row++) {
        int score = !task || schema_applies(row, *task) ? plausibility(row, given) : 0;
        if (score > best) {
            best = score;
            text_free(&offers);
        }
        if (score == best)
            offer(&offers, row, given);
    }
    if (offers.length)
        error_set("unknown key \"%.100s\"; did you mean %s?", key, offers.data);
    else
        error_set("unknown key \"%.100s\"; docs/settings.md lists the keys", key);
    text_free(&offers);
    free(given.section);
    return STATUS_BAD_INPUT;
}
