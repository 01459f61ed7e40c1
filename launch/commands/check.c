/* `launch check`: decodes all the data and plans the model, but trains nothing. */
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "ipc/control.h"
#include "launch/commands/commands.h"
#include "launch/commands/output.h"
#include "launch/run.h"
#include "launch/suffix.h"
#include "launch/supervisor/supervisor.h"

enum { CLASSES_SHOWN = 40 };

/* By default beside the settings file, since a check makes no run folder. */
static void choose_picture(const Arguments *arguments, Launch *launch)
{
    char *folder = path_folder(launch->file);
    char *stem = path_stem(launch->file);
    char *beside = string_format("%s/%s-samples.png", folder, stem);
    char *path =
        path_absolute(arguments->options[OPTION_OUT] ? arguments->options[OPTION_OUT] : beside, NULL);
    snprintf(launch->brief.output, sizeof launch->brief.output, "%s", path);
    free(path);
    free(beside);
    free(stem);
    free(folder);
}

static void print_model(const Launch *launch)
{
    static const char *const PARTS[] = {"state", "gradients", "activations", "scratch"};
    const json_t *result = launch->trainer_result;
    output_line("%s", control_text(result, "layers"));
    output_line("%s", control_text(result, "groups"));
    printf("Model    %s, %s parameters\n", settings_model_name(&launch->brief.settings),
           text_count(control_integer(result, "parameters")).text);
    const json_t *memory = json_object_get(result, "memory");
    printf("Memory   %s", text_size((uint64_t)control_integer(memory, "total")).text);
    for (size_t i = 0; i < COUNT_OF(PARTS); i++)
        printf("%s %s %s", i ? "," : ":", PARTS[i],
               text_size((uint64_t)control_integer(memory, PARTS[i])).text);
    output_line("\nStep     %s", control_text(result, "cost"));
}

static void print_classes(const Dataset *dataset, const json_t *counts)
{
    printf("Classes  %d, with these numbers of training samples:\n", dataset->class_count);
    int shown = 0;
    for (int number = 0; number < dataset->class_count; number++) {
        int64_t count = json_integer_value(json_array_get(counts, (size_t)number));
        if (number < CLASSES_SHOWN || count == 0) {
            char *name = text_printable(dataset->classes[number]);
            printf("  %9s  %s\n", text_count(count).text, name);
            free(name);
            shown++;
        }
    }
    if (shown < dataset->class_count)
        printf("  and %d more\n", dataset->class_count - shown);
}

static void print_group(const json_t *group)
{
    const json_t *files = json_object_get(group, "files");
    size_t index;
    const json_t *file;
    json_array_foreach (files, index, file)
        output_line("  %c %-5s %s%s",
                    index == 0                        ? ' '
                    : control_flag(file, "identical") ? '='
                                                      : '~',
                    control_text(file, "split"), control_text(file, "path"),
                    index == 0 && control_flag(group, "relabelled") ? "  (their labels differ)" : "");
    int64_t unlisted = control_integer(group, "size") - (int64_t)json_array_size(files);
    if (unlisted > 0)
        printf("    and %s more\n", text_count(unlisted).text);
}

static void print_duplicates(const json_t *duplicates)
{
    const json_t *groups = json_object_get(duplicates, "groups");
    const json_t *repeated = json_object_get(duplicates, "repeated");
    if (json_array_size(groups) == 0) {
        puts("Copies   no duplicates");
        return;
    }
    printf("Copies   duplicates within training: %s; within validation: %s; of training in validation: %s\n"
           "         = is identical to the first of its group, and ~ looks the same\n",
           text_count(json_integer_value(json_array_get(repeated, SPLIT_TRAIN))).text,
           text_count(json_integer_value(json_array_get(repeated, SPLIT_VAL))).text,
           text_count(control_integer(duplicates, "leaked")).text);
    size_t index;
    const json_t *group;
    json_array_foreach (groups, index, group)
        print_group(group);
    int64_t unlisted = control_integer(duplicates, "group_count") - (int64_t)json_array_size(groups);
    if (unlisted > 0)
        printf("  and %s more groups, which --duplicates FILE.csv lists\n", text_count(unlisted).text);
}

/* Fails if training would. */
static Status print_data(const Launch *launch)
{
    const Dataset *dataset = &launch->brief.dataset;
    const json_t *result = launch->loader_result;
    const json_t *bad = json_object_get(result, "bad");
    if (dataset->class_count > 0)
        print_classes(dataset, json_object_get(result, "class_counts"));
    printf("Data     %s training and %s validation samples; %zu cannot be used\n",
           text_count(dataset->train_samples).text, text_count(dataset->val_samples).text,
           json_array_size(bad));
    size_t index;
    json_t *sample;
    json_array_foreach (bad, index, sample)
        output_line("  %s: %s", control_text(sample, "path"), control_text(sample, "reason"));
    if (json_object_get(result, "duplicates"))
        print_duplicates(json_object_get(result, "duplicates"));
    if (*control_text(result, "picture"))
        output_line("Picture  %s", path_brief(control_text(result, "picture")));

    if (control_integer(result, "unread") > 0)
        return FAIL(STATUS_FAILED,
                    "a run would stop at a file that cannot be read; mend or remove those above");
    double allowed = launch->brief.settings.data.max_bad_fraction;
    if (control_flag(result, "too_many_bad"))
        return FAIL(STATUS_BAD_INPUT,
                    "more samples are bad than data.max_bad_fraction (%g) allows; mend or remove them",
                    allowed);
    const char *refusal = control_text(result, "refusal");
    return refusal[0] ? FAIL(STATUS_BAD_INPUT, "%s", refusal) : STATUS_OK;
}

static Status print_listing(const char *pass, Launch *launch)
{
    snprintf(launch->brief.listed, sizeof launch->brief.listed, "%s", pass);
    launch->brief.glance = true;
    TRY(supervisor_run(launch));
    output_line("%s", control_text(launch->trainer_result, "listing"));
    return STATUS_OK;
}

static Status check(const Arguments *arguments, Launch *launch)
{
    TRY(run_settings(arguments, launch->file, &launch->source, &launch->brief.settings));
    if (arguments->options[OPTION_GRAPH])
        return print_listing(arguments->options[OPTION_GRAPH], launch);
    choose_picture(arguments, launch);
    TRY(suffix_check(launch->brief.output, ".png"));
    TRY(launch_choose_sheet(launch, arguments->options[OPTION_DUPLICATES]));
    TRY(supervisor_run(launch));
    print_model(launch);
    return print_data(launch);
}

Status command_check(const Arguments *arguments)
{
    return launch_perform(MODE_CHECK, check, arguments);
}
