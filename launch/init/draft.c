/* Keeps the lines that were chosen, and writes them out as a short, commented run.toml. */
#include "launch/init/draft.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/setting_value.h"

enum { COMMENT_COLUMN = 24, LINE_COLUMNS = 100 };

/* Written even at their defaults. */
static const char *const USUAL_KEYS[] = {"run.epochs",    "data.size",      "data.batch",  "model.arch",
                                         "model.weights", "optimizer.kind", "optimizer.lr"};

void draft_open(Draft *draft, const char *folder, const Arguments *arguments)
{
    *draft = (Draft){arguments, path_absolute(folder, NULL), .lines = json_object()};
    draft->file = path_join(draft->folder, "run.toml");
}

void draft_close(Draft *draft)
{
    free(draft->folder);
    free(draft->file);
    json_decref(draft->lines);
}

static Status settle(Draft *draft)
{
    Text toml = {0};
    const char *key;
    json_t *line;
    json_object_foreach (draft->lines, key, line)
        text_add(&toml, "%s\n", json_string_value(line));
    Status status = settings_parse(toml.data, draft->file, &draft->settings);
    text_free(&toml);
    TRY(status);
    return settings_override(&draft->settings, draft->arguments->overrides, draft->arguments->override_count);
}

Status draft_choose(Draft *draft, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *lines = string_vformat(format, arguments);
    va_end(arguments);
    char *rest = NULL;
    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        json_object_setn_new(draft->lines, line, strcspn(line, " "), json_string_nocheck(line));
    free(lines);
    return settle(draft);
}

void draft_forget(Draft *draft, const char *start)
{
    const char *key;
    json_t *line;
    void *next;
    json_object_foreach_safe(draft->lines, next, key, line) if (text_after(key, start))
        json_object_del(draft->lines, key);
}

bool draft_is_given(const Draft *draft, const char *key)
{
    return settings_overridden(draft->arguments->overrides, draft->arguments->override_count, key);
}

static bool is_wanted(const Draft *draft, const SettingRow *row)
{
    bool wanted = json_object_get(draft->lines, row->key) || draft_is_given(draft, row->key);
    for (size_t i = 0; i < COUNT_OF(USUAL_KEYS); i++)
        wanted |= strcmp(row->key, USUAL_KEYS[i]) == 0;
    return wanted && schema_applies(row, draft->settings.run.task) &&
           !schema_yields_to_rival(row, &draft->settings);
}

/* The caller frees it. */
static char *assignment(const Draft *draft, const SettingRow *row)
{
    Text text = {0};
    if (row->type != SETTING_PATH) {
        text_add(&text, "%s = ", schema_name(row));
        setting_write(row, &draft->settings, &text);
    } else {
        /* Relative where that lets the folder be moved as a whole. */
        const char *path = path_within(setting_word(row, &draft->settings), draft->folder);
        text_add(&text, "%s%s = ", path[0] ? "" : "# ", schema_name(row));
        setting_write_string(path[0] ? path : "FILE", &text);
    }
    return text_take(&text);
}

/* The length of the longest start of `text` that fits `room` and ends with it or at a `mark`; 0 if none does.
 * The mark's last character is left out. */
static int fitting(const char *text, int room, const char *mark)
{
    if ((int)strlen(text) <= room)
        return (int)strlen(text);
    int kept = (int)strlen(mark) - 1;
    int length = room;
    while (length > kept && !text_after(text + length - kept, mark))
        length--;
    return length > kept ? length : 0;
}

/* As many sentences of the help as fit go beside the key. If none does, the help goes above it, unless the
 * key has a path, which speaks for itself. */
static void add_key(const Draft *draft, const SettingRow *row, Text *text)
{
    char *line = assignment(draft, row);
    int column = MAX((int)strlen(line) + 1, COMMENT_COLUMN);
    int beside = fitting(row->help, LINE_COLUMNS - column - (int)strlen(" # "), ". ");
    bool above = !beside && !(row->type == SETTING_PATH && setting_word(row, &draft->settings)[0]);
    for (const char *rest = row->help; above && *rest; rest += strspn(rest, " ")) {
        int length = fitting(rest, LINE_COLUMNS - (int)strlen("# "), " ");
        text_add(text, "# %.*s\n", length, rest);
        rest += length;
    }
    if (beside)
        text_add(text, "%-*s # %.*s\n", column, line, beside, row->help);
    else
        text_add(text, "%s\n", line);
    free(line);
}

Status draft_write(const Draft *draft)
{
    Text text = {0};
    text_add(&text, "# Settings of a Millrace run. docs/settings.md lists every key and its default.\n");
    const SettingRow *previous = NULL;
    for (const SettingRow *row = SCHEMA.rows; row < SCHEMA.rows + SCHEMA.count; row++) {
        if (!is_wanted(draft, row))
            continue;
        if (!schema_same_section(row, previous))
            text_add(&text, "\n[%.*s]\n", schema_section_length(row), row->key);
        previous = row;
        add_key(draft, row, &text);
    }
    Status status = folder_make(draft->folder);
    if (status == STATUS_OK)
        status = file_create(draft->file, text.data, text.length);
    text_free(&text);
    return status;
}
