/* `launch RUN`: trains. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "launch/commands/commands.h"
#include "launch/commands/output.h"
#include "launch/console.h"
#include "launch/run.h"
#include "launch/supervisor/supervisor.h"

/* For a caller that cannot see the exit status. Failing to write it does not change how the run ended. */
static void leave_exit_code(const char *path, Status status)
{
    char *reason = string_copy(error_message());
    char *line = string_format("%d\n", command_exit_code(status));
    if (file_write(path, line, strlen(line)) != STATUS_OK)
        output_complaint(error_message());
    error_set("%s", reason);
    free(line);
    free(reason);
}

static Status train(const Arguments *arguments, Launch *launch)
{
    TRY(arguments_integer(arguments, OPTION_STOP_AT, 1, &launch->brief.stop_at));
    TRY(run_settings(arguments, launch->file, &launch->source, &launch->brief.settings));
    TRY(cluster_describe(arguments, &launch->cluster));
    launch->fresh = arguments->options[OPTION_FRESH] != NULL;
    launch->from = arguments->options[OPTION_FROM];
    if (arguments->options[OPTION_DETACH]) {
        bool in_child = false;
        TRY(console_detach(&in_child));
        if (!in_child)
            return STATUS_OK;
    }
    Status status = supervisor_run(launch);
    if (arguments->options[OPTION_EXIT_FILE] && launch->cluster.node == 0)
        leave_exit_code(arguments->options[OPTION_EXIT_FILE], status);
    return status;
}

Status command_train(const Arguments *arguments)
{
    Status status = launch_perform(MODE_TRAIN, train, arguments);
    console_release(status);
    return status;
}
