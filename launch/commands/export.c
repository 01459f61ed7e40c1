/* `launch export`: a checkpoint's weights alone, for PyTorch. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "base/safetensors.h"
#include "base/weights.h"
#include "launch/commands/commands.h"
#include "launch/commands/output.h"
#include "launch/run.h"
#include "launch/suffix.h"

/* An earlier export may be replaced, and so may the empty file that mktemp leaves. Nothing else may. */
static Status check_replaceable(const char *path)
{
    struct stat facts;
    if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_size == 0)
        return STATUS_OK;
    Safetensors file;
    bool weights = safetensors_open(path, &file) == STATUS_OK;
    bool checkpoint = weights && safetensors_metadata(&file, CHECKPOINT_SETTINGS);
    safetensors_close(&file);
    if (weights && !checkpoint)
        return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "%s is %s, and would be lost; export to another name", path,
                checkpoint ? "a checkpoint" : "not a file of weights");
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

Status command_export(const Arguments *arguments)
{
    const char *path = arguments->operands[1];
    char folder[PATH_MAX];
    TRY(run_find(arguments, folder));
    TRY(check_replaceable(path));
    TRY(suffix_check(path, SUFFIX_SAFETENSORS));
    Checkpoint *checkpoint = NULL;
    TRY(run_folder_choose(folder, arguments->options[OPTION_CHECKPOINT], output_complaint, &checkpoint));
    Status status = write_weights(checkpoint, path);
    checkpoint_close(checkpoint);
    return status;
}
