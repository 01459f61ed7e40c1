/* `launch init`: a short, commented run.toml that fits the data. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/setting_value.h"
#include "launch/commands/commands.h"
#include "launch/commands/output.h"
#include "launch/task.h"

enum { COMMENT_COLUMN = 28, FEW_SAMPLES = 1000 };

#define GENERATED_FOLDER "data"

/* Written even at their defaults, being the first that people change. */
static const char *const USUAL_KEYS[] = {"run.epochs",    "data.size",      "data.batch",  "model.arch",
                                         "model.weights", "optimizer.kind", "optimizer.lr"};

typedef struct {
    const InitTask *task;
    char *folder;
    char *file;
    bool generated;
    Survey survey;
    Settings settings;
    Text fitted; /* a line that starts "section.key = " for each key that was chosen */
} Init;

static bool is_wanted(const Init *init, const SettingRow *row)
{
    char *line = string_format("\n%s = ", row->key);
    bool wanted = strstr(init->fitted.data, line) != NULL;
    free(line);
    for (size_t i = 0; i < COUNT_OF(USUAL_KEYS); i++)
        wanted |= strcmp(row->key, USUAL_KEYS[i]) == 0;
    return wanted && schema_applies(row, init->settings.run.task) &&
           !schema_yields_to_rival(row, &init->settings);
}

static void add_line(const Init *init, const SettingRow *row, Text *text)
{
    size_t start = text->length;
    const char *name = schema_name(row);
    if (row->type != SETTING_PATH) {
        text_add(text, "%s = ", name);
        setting_write(row, &init->settings, text);
    } else {
        /* Relative where that lets the folder be moved as a whole. */
        const char *path = path_within(setting_word(row, &init->settings), init->folder);
        text_add(text, "%s%s = ", path[0] ? "" : "# ", name);
        setting_write_string(path[0] ? path : "FILE", text);
    }
    int width = (int)(text->length - start);
    text_add(text, "%*s # %s\n", width < COMMENT_COLUMN ? COMMENT_COLUMN - width : 1, "", row->help);
}

static Status write_settings(const Init *init)
{
    Text text = {0};
    text_add(&text, "# Settings of a Millrace run. docs/settings.md lists every key and its default.\n");
    const SettingRow *previous = NULL;
    for (const SettingRow *row = SCHEMA.rows; row < SCHEMA.rows + SCHEMA.count; row++) {
        if (!is_wanted(init, row))
            continue;
        if (!schema_same_section(row, previous))
            text_add(&text, "\n[%.*s]\n", schema_section_length(row), row->key);
        previous = row;
        add_line(init, row, &text);
    }
    Status status = folder_make(init->folder);
    if (status == STATUS_OK)
        status = file_create(init->file, text.data, text.length);
    text_free(&text);
    return status;
}

static Status fit_settings(Init *init)
{
    const Survey *survey = &init->survey;
    Text *fitted = &init->fitted;
    text_add(fitted, "\nrun.task = '%s'\ndata.train = ", settings_task_name(init->settings.run.task));
    setting_write_string(survey->train, fitted);
    if (survey->val) {
        text_add(fitted, "\ndata.val = ");
        setting_write_string(survey->val, fitted);
    } else if (survey->samples >= init->task->least_to_hold_out) {
        text_add(fitted, "\ndata.val_fraction = %s", survey->samples < FEW_SAMPLES ? "0.2" : "0.1");
    }
    text_add(fitted, "\n%s", init->generated ? init->task->generated : "");
    init->task->fit(survey, fitted);
    return settings_parse(fitted->data, init->file, &init->settings);
}

static Status take_overrides(Init *init, const Arguments *arguments)
{
    TRY(settings_override(&init->settings, arguments->overrides, arguments->override_count));
    for (int i = 0; i < arguments->override_count; i++)
        text_add(&init->fitted, "\n%.*s = ", (int)strcspn(arguments->overrides[i], " ="),
                 arguments->overrides[i]);
    return STATUS_OK;
}

static Status choose_settings(Init *init, const Arguments *arguments)
{
    TRY(fit_settings(init));
    TRY(take_overrides(init, arguments));
    if (!init->task->look_again || !init->task->look_again(&init->settings, &init->survey))
        return STATUS_OK;
    text_free(&init->fitted);
    TRY(fit_settings(init));
    return take_overrides(init, arguments);
}

static Status try_data(Init *init, const Arguments *arguments, Launch *launch)
{
    launch->brief.settings = init->settings;
    Status status = trial_run(launch);
    if (status == STATUS_BAD_INPUT && strstr(error_message(), "data."))
        error_set("%s\nNothing was written; init takes such a key as --set KEY=VALUE", error_message());
    TRY(status);
    DataSettings *data = &init->settings.data;
    if (data->val_fraction == 0 || trial_can_hold_out(launch, data->val_fraction))
        return STATUS_OK;
    if (settings_overridden(arguments->overrides, arguments->override_count, "data.val_fraction"))
        return FAIL(STATUS_BAD_INPUT,
                    "data.val_fraction = %g leaves one side no samples; change it, or set data.val",
                    data->val_fraction);
    data->val_fraction = 0;
    return STATUS_OK;
}

static bool is_taken(const char *path)
{
    struct stat facts;
    return lstat(path, &facts) == 0;
}

static Status find_data(Init *init, const char *path)
{
    if (init->generated && is_taken(path))
        return FAIL(STATUS_BAD_INPUT, "%s exists; to train on it, add --data %s", path_brief(path),
                    path_brief(path));
    if (init->generated)
        TRY(init->task->generate(path));
    TRY(survey_data(init->task, path, &init->survey));
    if (path_within(init->file, init->survey.train) != init->file)
        return FAIL(
            STATUS_BAD_INPUT,
            "%s lies within the training data, where its runs would pass for samples; choose a folder "
            "outside it",
            init->folder);
    return STATUS_OK;
}

/* The caller frees it. */
static char *as_shell_word(const char *word)
{
    if (!strpbrk(word, " !\"#$&'()*;<>?[]\\`{|}~"))
        return string_copy(word);
    Text text = {0};
    text_add(&text, "'");
    for (; *word; word++)
        text_add(&text, *word == '\'' ? "%c\\''" : "%c", *word);
    text_add(&text, "'");
    return text_take(&text);
}

static void report(const Init *init)
{
    const Settings *settings = &init->settings;
    const char *file = path_brief(init->file);
    output_line("Wrote %s%s\n  training:   %s", file,
                init->generated ? " and a small generated data set" : "", path_brief(settings->data.train));
    if (settings->data.val[0])
        output_line("  validation: %s", path_brief(settings->data.val));
    else if (settings->data.val_fraction == 0)
        printf("  validation: none, as there is too little to hold any out; set data.val\n");
    else
        printf("  validation: %.0f%% of the training data\n", 100 * settings->data.val_fraction);
    const LaunchTask *task = launch_task(settings->run.task);
    if (task->sample_size)
        printf("  model:      %s on %d %s\n", settings_model_name(settings), (int)task->sample_size(settings),
               task->sample_unit);
    else
        printf("  model:      %s at %d px\n", settings_model_name(settings), (int)settings->data.size[0]);
    char *word = as_shell_word(file);
    output_line("Next: launch check %s, then launch %s", word, word);
    free(word);
}

static Status run_init(Init *init, const Arguments *arguments, const char *data, Launch *launch)
{
    TRY(setting_read_text(schema_find(SCHEMA, "run.task"), arguments->operands[0], &init->settings));
    init->task = &launch_task(init->settings.run.task)->init;
    if (file_exists(init->folder))
        return FAIL(STATUS_BAD_INPUT, "%s is a file; name a folder", path_brief(init->folder));
    if (is_taken(init->file))
        return FAIL(STATUS_BAD_INPUT, "%s exists; edit it, or name another folder", path_brief(init->file));
    TRY(find_data(init, data));
    TRY(choose_settings(init, arguments));
    if (!init->generated)
        TRY(try_data(init, arguments, launch));
    TRY(write_settings(init));
    report(init);
    return STATUS_OK;
}

static Status initialise(const Arguments *arguments, Launch *launch)
{
    const char *given = arguments->options[OPTION_DATA];
    Init init = {.folder = path_absolute(arguments->operands[1], NULL), .generated = !given};
    init.file = path_join(init.folder, "run.toml");
    char *data = given ? path_absolute(given, NULL) : path_join(init.folder, GENERATED_FOLDER);
    Status status = run_init(&init, arguments, data, launch);
    free(data);
    free(init.folder);
    free(init.file);
    survey_free(&init.survey);
    text_free(&init.fitted);
    return status;
}

Status command_init(const Arguments *arguments)
{
    return launch_perform(MODE_CHECK, initialise, arguments);
}
