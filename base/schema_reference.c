/* The reference page of the settings, in Markdown. */
#include "base/schema.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/setting_value.h"

static const char INTRODUCTION[] =
    "# Settings\n"
    "\n"
    "<!-- Written by `make docs` from base/schema.c and tasks/*/settings.c. Edit those, not this. -->\n"
    "\n"
    "A run is described by one TOML file. Only `run.task` and `data.train` are required:\n"
    "\n"
    "```toml\n"
    "[run]\n"
    "task = \"{}\"\n"
    "\n"
    "[data]\n"
    "train = \"flowers/train\"\n"
    "```\n"
    "\n"
    "- Paths are relative to the file, and `~` expands.\n"
    "- `--set key=value` overrides a key. Its paths are relative to the current folder, and quotes and\n"
    "  brackets may be left out: `--set optimizer.kind=adamw --set data.size=96,128`.\n"
    "- Some keys are alternatives. A file may give one of each set, and `--set` on one clears the others.\n"
    "- Sizes count in thousands (`\"8GB\"`) or in 1,024s (`\"8GiB\"`). Patterns are the shell's: `*`, `?`, "
    "`[12]`.\n"
    "\n"
    "The column *Edit* says how a change reaches a run that has begun:\n"
    "\n"
    "| Edit | Meaning |\n"
    "| --- | --- |\n"
    "| a stage | `launch restart RUN STAGE` applies it, and so does launching again. |\n"
    "| launch | Stop the run and launch it again. |\n"
    "| never | It needs a new run. |\n"
    "| † | The weights will differ from those of a run without the edit. |\n";

static const char TABLE_HEAD[] =
    "| Key | Value | Default | Edit | Meaning |\n| --- | --- | --- | --- | --- |\n";

/* Defaults are shown as they would stand in a file. */
static void add_value(const SettingRow *row, const char *value, Text *text)
{
    Settings *scratch = memory_new(1, sizeof *scratch);
    setting_read_text(row, value, scratch);
    text_add(text, "`");
    setting_write(row, scratch, text);
    text_add(text, "`");
    free(scratch);
}

static void add_default(const SettingRow *row, Text *text)
{
    size_t start = text->length;
    if (row->fallback)
        add_value(row, row->fallback, text);
    else if (row->type != SETTING_CHOICE || row->required) /* a choice cannot be empty */
        text_add(text, "%s", row->required ? "required" : "none");
    for (size_t i = 0; i < COUNT_OF(row->when) && row->when[i].key; i++) {
        text_add(text, "%s", text->length > start ? "; " : "");
        add_value(row, row->when[i].value, text);
        text_add(text, " for %s", row->when[i].equals);
    }
}

static void add_meaning(const SettingRow *row, Text *text)
{
    for (const char *at = row->help; *at; at++)
        text_add(text, "%s%c", *at == '*' ? "\\" : "", *at);
    for (const SettingRow *rival = SCHEMA.rows; rival < SCHEMA.rows + SCHEMA.count; rival++) {
        if (schema_are_rivals(row, rival))
            text_add(text, " Or: `%s`.", schema_name(rival));
    }
    if (row->tasks == 0)
        return;
    const char *separator = " Only for ";
    for (TaskKind task = 0; task < TASK_COUNT; task++) {
        if (schema_applies(row, task)) {
            text_add(text, "%s%s", separator, settings_task_name(task));
            separator = ", ";
        }
    }
    text_add(text, ".");
}

/* A group's keys are edited as the row `whole` is. */
static void add_row(const SettingRow *row, const char *name, const SettingRow *whole, Text *text)
{
    static const char *const owners[] = {[OWNER_LAUNCH] = "launch",
                                         [OWNER_LOADER] = "loader",
                                         [OWNER_TRAINER] = "trainer",
                                         [OWNER_LOGGER] = "logger",
                                         [OWNER_CHECKPOINTER] = "checkpointer"};
    text_add(text, "| `%s` | ", name);
    setting_describe(row, text);
    text_add(text, " | ");
    add_default(row, text);
    text_add(text, " | %s%s | ", whole->effect == EFFECT_FIXED ? "never" : owners[whole->owner],
             whole->effect == EFFECT_RESULTS ? " †" : "");
    add_meaning(row, text);
    text_add(text, " |\n");
}

char *schema_reference(void)
{
    Text text = {0};
    char *introduction = string_fill(INTRODUCTION, settings_task_name(0));
    text_add(&text, "%s", introduction);
    free(introduction);
    const SettingRow *previous = NULL;
    for (const SettingRow *row = SCHEMA.rows; row < SCHEMA.rows + SCHEMA.count; previous = row++) {
        if (row->type == SETTING_GROUPS) {
            text_add(&text, "\n## `[[%s]]`\n\n%s\n\n%s", row->key, row->help, TABLE_HEAD);
            for (size_t i = 0; i < GROUP_SCHEMA.count; i++)
                add_row(&GROUP_SCHEMA.rows[i], GROUP_SCHEMA.rows[i].key, row, &text);
            continue;
        }
        if (!schema_same_section(row, previous))
            text_add(&text, "\n## `[%.*s]`\n\n%s", schema_section_length(row), row->key, TABLE_HEAD);
        add_row(row, schema_name(row), row, &text);
    }
    return text_take(&text);
}
