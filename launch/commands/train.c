/* `launch RUN`: trains. */
#include "launch/commands/commands.h"
#include "launch/console.h"
#include "launch/run.h"
#include "launch/supervisor/job.h"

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
    return job_run(job);
}

Status command_train(const Arguments *arguments)
{
    Status status = job_perform(MODE_TRAIN, train, arguments);
    console_release(status);
    return status;
}
