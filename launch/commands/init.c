/* `launch init`: a short, commented run.toml that fits the data and the machine. */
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
#include "launch/console.h"
#include "launch/task.h"
#include "storage/mount.h"
#include "storage/policy.h"

enum { FEW_SAMPLES = 1000, OUTAGE_SECONDS = 10 };

#define GENERATED_FOLDER "data"

typedef struct {
    const InitTask *task;
    bool generated;
    Survey survey;
    Findings found;
    Draft draft;
} Init;

static Status fit_to_survey(Init *init)
{
    const Survey *survey = &init->survey;
    Text toml = {0};
    text_add(&toml, "run.task = '%s'\ndata.train = ", settings_task_name(init->draft.settings.run.task));
    setting_write_string(survey->train, &toml);
    if (survey->val) {
        text_add(&toml, "\ndata.val = ");
        setting_write_string(survey->val, &toml);
    } else if (survey->samples >= init->task->least_to_hold_out) {
        text_add(&toml, "\ndata.val_fraction = %s", survey->samples < FEW_SAMPLES ? "0.2" : "0.1");
    }
    text_add(&toml, "\n%s", init->generated ? init->task->generated : "");
    init->task->fit(survey, &toml);
    if (draft_is_given(&init->draft, "model.backbone"))
        text_add(&toml, "model.arch = '" ARCH_PYRAMID "'\n");
    json_object_clear(init->draft.lines);
    Status status = draft_choose(&init->draft, "%s", toml.data);
    text_free(&toml);
    return status;
}

static Status choose_settings(Init *init)
{
    const InitTask *task = init->task;
    TRY(fit_to_survey(init));
    if (task->look_again && task->look_again(&init->draft.settings, &init->survey))
        TRY(fit_to_survey(init));
    if (init->generated)
        return STATUS_OK;
    init->found.survey = &init->survey;
    TRY(trial_run(&init->draft, &init->found));
    return task->tailor ? task->tailor(&init->draft, &init->found) : machine_fit_memory(&init->draft);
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
    if (path_within(init->draft.file, init->survey.train) != init->draft.file)
        return FAIL(
            STATUS_BAD_INPUT,
            "%s lies within the training data, where its runs would pass for samples; choose a folder "
            "outside it",
            init->draft.folder);
    return STATUS_OK;
}

static void report_recipe(const Init *init)
{
    const Settings *settings = &init->draft.settings;
    const LaunchTask *task = launch_task(settings->run.task);
    if (task->sample_size)
        printf("  model:      %s on %d %s\n", settings_model_name(settings), (int)task->sample_size(settings),
               task->sample_unit);
    else
        printf("  model:      %s at %d px\n", settings_model_name(settings), (int)settings->data.size[0]);
    if (settings->model.weights[0] || !settings_network_file(settings)[0])
        output_line("  weights:    %s%s",
                    settings->model.weights[0] ? settings->model.weights : "from scratch",
                    settings->model.freeze.count > 0 ? ", with frozen layers" : "");
    if (settings->data.balance)
        printf("  classes:    drawn equally, as the largest has %.1f times the samples of the smallest\n",
               init->found.skew);
    if (init->found.seconds > 0)
        printf("  length:     %d epoch%s, about %s on this machine\n", (int)settings->run.epochs,
               settings->run.epochs == 1 ? "" : "s", text_duration(init->found.seconds).text);
}

static void report(const Init *init)
{
    const Settings *settings = &init->draft.settings;
    const char *file = path_brief(init->draft.file);
    output_line("Wrote %s%s\n  training:   %s", file,
                init->generated ? " and a small generated data set" : "", path_brief(settings->data.train));
    if (settings->data.val[0])
        output_line("  validation: %s", path_brief(settings->data.val));
    else if (settings->data.val_fraction == 0)
        printf("  validation: none, as there is too little to hold any out; set data.val\n");
    else
        printf("  validation: %.0f%% of the training data\n", 100 * settings->data.val_fraction);
    report_recipe(init);
    char *word = text_shell_word(file);
    output_line("Next: launch check %s, then launch %s", word, word);
    free(word);
}

static Status run_init(Init *init, const char *task, const char *data)
{
    Draft *draft = &init->draft;
    TRY(setting_read_text(schema_find(SCHEMA, "run.task"), task, &draft->settings));
    init->task = &launch_task(draft->settings.run.task)->init;
    if (file_exists(draft->folder))
        return FAIL(STATUS_BAD_INPUT, "%s is a file; name a folder", path_brief(draft->folder));
    if (is_taken(draft->file))
        return FAIL(STATUS_BAD_INPUT, "%s exists; edit it, or name another folder", path_brief(draft->file));
    TRY(find_data(init, data));
    Status status = choose_settings(init);
    console_close();
    TRY(status);
    TRY(draft_write(draft));
    report(init);
    return STATUS_OK;
}

Status command_init(const Arguments *arguments)
{
    const char *given = arguments->options[OPTION_DATA];
    TRY(given ? path_check_remote(given) : STATUS_OK);
    bool caches = !settings_overridden(arguments->overrides, arguments->override_count, "data.disk_cache");
    storage_configure(
        (StoragePolicy){OUTAGE_SECONDS, caches ? CACHE_AUTO : 0, .notice = console_notice_once});
    Init init = {.generated = !given};
    draft_open(&init.draft, arguments->operands[1], arguments);
    char *data = given ? path_absolute(given, NULL) : path_join(init.draft.folder, GENERATED_FOLDER);
    mount_begin();
    Status status = run_init(&init, arguments->operands[0], data);
    mount_end();
    free(data);
    survey_free(&init.survey);
    draft_close(&init.draft);
    return status;
}
