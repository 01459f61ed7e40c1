/* `launch eval`, `predict`, `encode` and `decode`: one pass with a checkpoint, under that checkpoint's
 * settings. */
#include "launch/commands/inference.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "base/text.h"
#include "ipc/control.h"
#include "launch/commands/commands.h"
#include "launch/commands/output.h"
#include "launch/console.h"
#include "launch/moves.h"
#include "launch/run.h"
#include "launch/suffix.h"
#include "launch/supervisor/supervisor.h"
#include "launch/task.h"

#define DETAIL_PREFIX "val_class/"

/* A live run may delete the chosen file before it can be held. */
enum { CHECKPOINT_TRIES = 3 };

static Status adopt_checkpoint(Launch *launch, const Checkpoint *checkpoint)
{
    TRY(launch_checkpoint_settings(checkpoint, &launch->brief.settings));
    json_t *classes = json_loads(checkpoint_metadata(checkpoint, CHECKPOINT_CLASSES), 0, NULL);
    dataset_free(&launch->brief.dataset);
    launch->brief.dataset = (Dataset){0};
    launch->brief.dataset.classes = control_strings(classes, &launch->brief.dataset.class_count);
    json_decref(classes);
    return launch_hold_checkpoint(launch, checkpoint);
}

static Status choose_checkpoint(const Arguments *arguments, Launch *launch)
{
    /* --set is for the checkpoint's settings, but may also say where the run is. */
    char folder[PATH_MAX];
    TRY(run_find(arguments, folder));
    Status status = STATUS_FAILED;
    for (int tries = 0; tries < CHECKPOINT_TRIES && status != STATUS_OK; tries++) {
        Checkpoint *checkpoint;
        TRY(run_folder_choose(folder, arguments->options[OPTION_CHECKPOINT], console_notice_text,
                              &checkpoint));
        status = adopt_checkpoint(launch, checkpoint);
        checkpoint_close(checkpoint);
    }
    return status;
}

/* The checkpoint may be another run's, so its own place says where its run folder is now. */
static void follow_move(const Arguments *arguments, Launch *launch)
{
    char *checkpoints = path_folder(launch->held_path);
    char *folder = path_absolute("..", checkpoints);
    free(checkpoints);
    char file[PATH_MAX];
    Settings current;
    bool is_own = run_settings(arguments, file, &(SettingsSource){0}, &current) == STATUS_OK &&
                  file_is_same(current.run.dir, folder);
    Settings *settings = &launch->brief.settings;
    char *stored = string_copy(settings->data.val);
    moves_follow(settings, folder, is_own ? &current : NULL);
    bool uses_it = launch->brief.mode == MODE_EVAL && !launch->brief.on_training &&
                   !arguments->options[OPTION_DATA] &&
                   !settings_overridden(arguments->overrides, arguments->override_count, "data.val");
    if (uses_it && strcmp(stored, settings->data.val) != 0)
        console_notice("data.val was %s in training, and is now taken from %s", stored, settings->data.val);
    free(stored);
    free(folder);
}

static Status prepare(const Arguments *arguments, Launch *launch)
{
    TRY(choose_checkpoint(arguments, launch));
    Settings *settings = &launch->brief.settings;
    follow_move(arguments, launch);
    /* What was trained on a GPU can be used where there is none. */
    if (settings->run.device == DEVICE_CUDA)
        settings->run.device = DEVICE_AUTO;
    settings->model.weights[0] = '\0';
    return settings_override(settings, arguments->overrides, arguments->override_count);
}

/* ---- eval ---- */

static void choose_validation_data(const char *given, Settings *settings)
{
    char *path = path_absolute(given, NULL);
    snprintf(settings->data.val, sizeof settings->data.val, "%s", path);
    settings->data.val_fraction = 0;
    free(path);
}

Status inference_evaluate(const Arguments *arguments, Launch *launch)
{
    TRY(prepare(arguments, launch));
    if (arguments->options[OPTION_DATA] && !launch->brief.on_training) {
        TRY(path_check_remote(arguments->options[OPTION_DATA]));
        choose_validation_data(arguments->options[OPTION_DATA], &launch->brief.settings);
    }
    return supervisor_run(launch);
}

/* The trainer gives them as {"val_class/SCORE/CLASS": number}. */
json_t *inference_by_class(const Launch *launch)
{
    json_t *details = json_object_get(launch->trainer_result, "details");
    json_t *groups = json_object();
    const char *tag;
    json_t *value;
    json_object_foreach (details, tag, value) {
        const char *score = text_after(tag, DETAIL_PREFIX);
        if (!score)
            continue;
        size_t length = strcspn(score, "/");
        if (!json_object_getn(groups, score, length))
            json_object_setn_new(groups, score, length, json_object());
        json_object_set(json_object_getn(groups, score, length), score + length + (score[length] == '/'),
                        value);
    }
    return groups;
}

static void print_details(TaskKind task, const char *score, json_t *details)
{
    const char *part = launch_task(task)->scored_by;
    printf("\n%s by %s\n", score, part ? part : "class");
    const char *label;
    json_t *value;
    json_object_foreach (details, label, value) {
        char *printable = text_printable(label);
        printf("  %-22s %10s\n", printable, text_score(output_number(details, label)).text);
        free(printable);
    }
}

static void print_scores(const Launch *launch, json_t *by_class)
{
    const json_t *result = launch->trainer_result;
    json_t *scores = json_object_get(result, "scores");
    output_line("%s, step %" PRId64 ": %.0f samples, %" PRId64 " left out\n", path_brief(launch->held_path),
                control_integer(result, "step"), output_number(scores, "val/samples"),
                control_integer(result, "left_out"));
    printf("%-24s %10s %10s\n", "", "model", "trivial");
    const char *name;
    json_t *value;
    json_object_foreach (scores, name, value) {
        if (strcmp(name, "val/samples") == 0)
            continue;
        const json_t *trivial = json_object_get(result, "trivial");
        printf(json_object_get(trivial, name) ? "%-24s %10s %10s\n" : "%-24s %10s\n", name,
               text_score(output_number(scores, name)).text, text_score(output_number(trivial, name)).text);
    }
    json_object_foreach (by_class, name, value)
        print_details(launch->brief.settings.run.task, name, value);
}

static void print_scores_as_json(const Launch *launch, json_t *by_class)
{
    const json_t *result = launch->trainer_result;
    json_t *all = json_pack("{so sO*}", "checkpoint", control_string(launch->held_path), "step",
                            json_object_get(result, "step"));
    json_object_update(all, json_object_get(result, "scores"));
    json_object_set(all, "val/left_out", json_object_get(result, "left_out"));
    json_object_set(all, "trivial", json_object_get(result, "trivial"));
    json_object_set(all, "by_class", by_class);
    output_json(all);
    json_decref(all);
}

static Status evaluate(const Arguments *arguments, Launch *launch)
{
    int split = SPLIT_VAL;
    TRY(arguments_choice(arguments, OPTION_SPLIT, &split));
    if (split == SPLIT_TRAIN && arguments->options[OPTION_DATA])
        return FAIL(STATUS_BAD_INPUT, "--split train and --data both name the data; keep one of them");
    launch->brief.on_training = split == SPLIT_TRAIN;
    launch->brief.assesses = arguments->options[OPTION_OUT] != NULL;
    TRY(launch_choose_sheet(launch, arguments->options[OPTION_OUT]));
    TRY(inference_evaluate(arguments, launch));
    json_t *by_class = inference_by_class(launch);
    if (arguments->options[OPTION_JSON])
        print_scores_as_json(launch, by_class);
    else
        print_scores(launch, by_class);
    json_decref(by_class);
    return STATUS_OK;
}

Status command_eval(const Arguments *arguments)
{
    return launch_perform(MODE_EVAL, evaluate, arguments);
}

/* ---- predict ---- */

static Status check_inputs(const Brief *brief)
{
    for (int i = 0; i < brief->input_count; i++) {
        const char *input = brief->inputs[i];
        if (strcmp(path_extension(input), SUFFIX_SAFETENSORS) == 0 && !folder_exists(input))
            return FAIL(STATUS_BAD_INPUT, "%s is no input; to predict with it, write --checkpoint %s", input,
                        input);
    }
    return STATUS_OK;
}

static Status predict(const Arguments *arguments, Launch *launch)
{
    Brief *brief = &launch->brief;
    if (!arguments->options[OPTION_OUT])
        return FAIL(STATUS_BAD_INPUT, "predict needs --out DIR, the folder to write to");
    snprintf(brief->output, sizeof brief->output, "%s", arguments->options[OPTION_OUT]);
    if (file_exists(brief->output))
        return FAIL(STATUS_BAD_INPUT, "--out names a folder, and %s is a file", brief->output);
    brief->inputs = arguments->operands + 1;
    brief->input_count = arguments->operand_count - 1;
    TRY(prepare(arguments, launch));
    TRY(check_inputs(brief));
    TRY(supervisor_run(launch));

    int64_t samples = control_integer(launch->trainer_result, "samples");
    output_line("Predicted %" PRId64 " sample%s with %s, and left out %" PRId64 "; see %s", samples,
                samples == 1 ? "" : "s", path_brief(launch->held_path),
                control_integer(launch->trainer_result, "left_out"), brief->output);
    return STATUS_OK;
}

Status command_predict(const Arguments *arguments)
{
    return launch_perform(MODE_PREDICT, predict, arguments);
}

/* ---- encode and decode ---- */

static Status check_coding_paths(Mode mode, const char *from, const char *to)
{
    struct stat facts;
    if (stat(from, &facts) != 0)
        return FAIL(STATUS_BAD_INPUT, "cannot read %s: %s", from, strerror(errno));
    if (!S_ISREG(facts.st_mode))
        return FAIL(STATUS_BAD_INPUT, "%s is %s; name one ordinary file", from,
                    S_ISDIR(facts.st_mode) ? "a folder, which `launch predict` takes" : "a device or a pipe");
    if (folder_exists(to) || file_is_same(from, to))
        return FAIL(STATUS_BAD_INPUT, "%s is %s; name another file to write", to,
                    folder_exists(to) ? "a folder" : "the input");
    if (mode == MODE_DECODE && strcasecmp(path_extension(to), ".png") != 0)
        return FAIL(STATUS_BAD_INPUT, "decode writes a PNG, so end the name %s in .png", to);
    /* Swapped or mistyped operands must not cost a photograph. */
    return suffix_check_target(to, mode == MODE_ENCODE ? ".mrz" : ".png");
}

static Status refuse_as_codec(const Launch *launch)
{
    char *codecs = launch_task_codecs();
    error_set("%s is of the %s task, and only a run of %s is a codec", path_brief(launch->held_path),
              settings_task_name(launch->brief.settings.run.task), codecs);
    free(codecs);
    return STATUS_BAD_INPUT;
}

static Status code(const Arguments *arguments, Launch *launch)
{
    Brief *brief = &launch->brief;
    brief->inputs = arguments->operands + 1;
    brief->input_count = 1;
    snprintf(brief->output, sizeof brief->output, "%s", arguments->operands[2]);
    TRY(check_coding_paths(brief->mode, brief->inputs[0], brief->output));
    TRY(prepare(arguments, launch));
    if (!launch_task(brief->settings.run.task)->is_codec)
        return refuse_as_codec(launch);
    TRY(supervisor_run(launch));

    json_t *coded = json_object_get(launch->trainer_result, "coded");
    json_object_set_new(coded, "checkpoint", control_string(launch->held_path));
    if (arguments->options[OPTION_JSON])
        output_json(coded);
    else
        output_line("Wrote %s with %s: %.0f x %.0f pixels in %s bytes, %.4f bits a pixel", brief->output,
                    path_brief(launch->held_path), output_number(coded, "width"),
                    output_number(coded, "height"), text_count(control_integer(coded, "bytes")).text,
                    output_number(coded, "bpp"));
    return STATUS_OK;
}

Status command_encode(const Arguments *arguments)
{
    return launch_perform(MODE_ENCODE, code, arguments);
}

Status command_decode(const Arguments *arguments)
{
    return launch_perform(MODE_DECODE, code, arguments);
}
