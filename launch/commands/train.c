/* `launch RUN`: trains. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "launch/commands/commands.h"
#include "launch/commands/output.h"
#include "launch/console.h"
#include "launch/run.h"
#include "launch/supervisor/job.h"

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

static Status train(const Arguments *arguments, Job *job)
{
    TRY(arguments_integer(arguments, OPTION_STOP_AT, 1, &job->brief.stop_at));
    TRY(run_settings(arguments, job->file, &job->source, &job->brief.settings));
    TRY(cluster_describe(arguments, &job->cluster));
    job->fresh = arguments->options[OPTION_FRESH] != NULL;
    job->from = arguments->options[OPTION_FROM];
    if (arguments->options[OPTION_DETACH]) {
        bool in_child = false;
        TRY(console_detach(&in_child));
        if (!in_child)
            return STATUS_OK;
    }
    Status status = job_run(job);
    if (arguments->options[OPTION_EXIT_FILE] && job->cluster.node == 0)
        leave_exit_code(arguments->options[OPTION_EXIT_FILE], status);
    return status;
}

Status command_train(const Arguments *arguments)
{
    Status status = job_perform(MODE_TRAIN, train, arguments);
    console_release(status);
    return status;
}
