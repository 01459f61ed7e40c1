/* `launch export`: a checkpoint's weights alone, for PyTorch, or its whole network as ONNX. */
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "base/safetensors.h"
#include "base/weights.h"
#include "ipc/onnx.h"
#include "launch/commands/commands.h"
#include "launch/commands/output.h"
#include "launch/run.h"
#include "launch/suffix.h"
#include "launch/supervisor/child.h"
#include "launch/supervisor/launch.h"

static bool names_onnx(const char *path)
{
    return strcasecmp(path_extension(path), SUFFIX_ONNX) == 0;
}

/* A model starts with its format's version in two bytes, and two more lead to its producer's name. */
static bool is_onnx_export(const char *path)
{
    struct {
        char framing[4];
        char producer[sizeof ONNX_PRODUCER - 1];
    } start;
    int descriptor = -1;
    if (file_open(path, &descriptor) != STATUS_OK)
        return false;
    bool is_read = file_read_at(descriptor, &start, sizeof start, 0, path) == STATUS_OK;
    close(descriptor);
    return is_read && memcmp(start.producer, ONNX_PRODUCER, sizeof start.producer) == 0;
}

/* An earlier export may be replaced, and so may the empty file that mktemp leaves. Nothing else may. */
static Status check_replaceable(const char *path)
{
    struct stat facts;
    if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_size == 0)
        return STATUS_OK;
    if (names_onnx(path) && is_onnx_export(path))
        return STATUS_OK;
    Safetensors file;
    bool weights = safetensors_open(path, &file) == STATUS_OK;
    bool checkpoint = weights && safetensors_metadata(&file, CHECKPOINT_SETTINGS);
    safetensors_close(&file);
    if (weights && !checkpoint)
        return STATUS_OK;
    const char *stranger = names_onnx(path) ? "not an earlier export" : "not a file of weights";
    return FAIL(STATUS_BAD_INPUT, "%s is %s, and would be lost; export to another name", path,
                checkpoint ? "a checkpoint" : stranger);
}

static Status write_weights(const Checkpoint *checkpoint, const char *path)
{
    char *folder = path_folder(path);
    Status status = folder_make(folder);
    free(folder);
    TRY(status);
    TRY(weights_export(checkpoint, path));
    output_line("Wrote %s: the weights of step %" PRId64 ", from %s", path, checkpoint_step(checkpoint),
                path_brief(checkpoint_path(checkpoint)));
    return STATUS_OK;
}

static Status judge_trainer(const Launch *launch, Child *trainer)
{
    int ending = child_await(trainer);
    int code = WIFEXITED(ending) ? WEXITSTATUS(ending) : -1;
    if (code == EXIT_DONE)
        return STATUS_OK;
    if ((code == EXIT_BAD_INPUT || code == EXIT_FAILED) && trainer->tail.length > 0) {
        launch_adopt_error(launch, trainer->tail.data, code == EXIT_BAD_INPUT);
        return code == EXIT_BAD_INPUT ? STATUS_BAD_INPUT : STATUS_FAILED;
    }
    char *lines = child_last_lines(trainer);
    error_set("the trainer ended before the export was written: %s%s",
              WIFSIGNALED(ending) ? strsignal(WTERMSIG(ending)) : "it failed", lines);
    free(lines);
    return STATUS_FAILED;
}

static Status run_trainer(const Arguments *arguments, const Launch *launch)
{
    char *program = launch_program("trainer");
    const char *start[] = {program, ONNX_OPTION, launch->brief.checkpoint, arguments->operands[1]};
    const char **argv = memory_new(COUNT_OF(start) + (size_t)arguments->override_count + 1, sizeof *argv);
    memcpy(argv, start, sizeof start);
    for (int i = 0; i < arguments->override_count; i++)
        argv[COUNT_OF(start) + (size_t)i] = arguments->overrides[i];
    signal(SIGCHLD, SIG_DFL); /* if our parent had it ignored, there would be no exit code to wait for */
    Child trainer = CHILD_NONE;
    Status status = child_spawn(&trainer, (char *const *)argv, &launch->held_descriptor, 1);
    if (status == STATUS_OK)
        status = judge_trainer(launch, &trainer);
    child_close(&trainer);
    free(argv);
    free(program);
    return status;
}

static Status write_onnx(const Arguments *arguments, Launch *launch, const Checkpoint *checkpoint)
{
    TRY(launch_hold_checkpoint(launch, checkpoint));
    TRY(run_trainer(arguments, launch));
    output_line("Wrote %s: the network of step %" PRId64 ", from %s", arguments->operands[1],
                checkpoint_step(checkpoint), path_brief(checkpoint_path(checkpoint)));
    return STATUS_OK;
}

static Status export_chosen(const Arguments *arguments, Launch *launch)
{
    const char *path = arguments->operands[1];
    char folder[PATH_MAX];
    TRY(run_find(arguments, folder));
    TRY(check_replaceable(path));
    if (!names_onnx(path) && suffix_check(path, SUFFIX_SAFETENSORS) != STATUS_OK)
        return FAIL(STATUS_BAD_INPUT, "%s, or in " SUFFIX_ONNX, error_message());
    Checkpoint *checkpoint = NULL;
    TRY(run_folder_choose(folder, arguments->options[OPTION_CHECKPOINT], output_complaint, &checkpoint));
    Status status =
        names_onnx(path) ? write_onnx(arguments, launch, checkpoint) : write_weights(checkpoint, path);
    checkpoint_close(checkpoint);
    return status;
}

Status command_export(const Arguments *arguments)
{
    return launch_perform(MODE_PREDICT, export_chosen, arguments);
}
