/* The life of a job's description. */
#include "launch/supervisor/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"

Status job_perform(Mode mode, Status (*command)(const Arguments *arguments, Job *job),
                   const Arguments *arguments)
{
    Job *job = memory_new(1, sizeof *job);
    brief_init(&job->brief);
    job->brief.mode = mode;
    job->brief.choices = json_object();
    job->cluster.nodes = 1;
    job->held_descriptor = -1;
    job->given_overrides = arguments->override_count;

    Status status = command(arguments, job);

    if (job->held_descriptor >= 0)
        close(job->held_descriptor);
    job_keep_overrides(job, 0);
    free(job->overrides);
    dataset_free(&job->brief.dataset);
    json_decref(job->brief.choices);
    json_decref(job->loader_result);
    json_decref(job->trainer_result);
    free(job);
    return status;
}

void job_add_override(Job *job, const char *override)
{
    SettingsSource *source = &job->source;
    const char **longer = memory_new((size_t)source->override_count + 1, sizeof *longer);
    memcpy(longer, source->overrides, (size_t)source->override_count * sizeof *longer);
    longer[source->override_count++] = string_copy(override);
    free(job->overrides);
    source->overrides = job->overrides = longer;
}

void job_keep_overrides(Job *job, int count)
{
    while (job->source.override_count > MAX(count, job->given_overrides))
        free((char *)job->overrides[--job->source.override_count]);
}

Status job_checkpoint_settings(const Checkpoint *checkpoint, Settings *settings)
{
    const char *text = checkpoint_metadata(checkpoint, CHECKPOINT_SETTINGS);
    if (!text)
        return FAIL(STATUS_BAD_INPUT, "%s holds no settings", checkpoint_path(checkpoint));
    return settings_parse(text, checkpoint_path(checkpoint), settings);
}

Status job_hold_checkpoint(Job *job, const Checkpoint *checkpoint)
{
    TRY(file_open(checkpoint_path(checkpoint), &job->held_descriptor));
    snprintf(job->held_path, sizeof job->held_path, "%s", checkpoint_path(checkpoint));
    snprintf(job->brief.checkpoint, sizeof job->brief.checkpoint, "/proc/self/fd/%d", job->held_descriptor);
    json_object_update_new(job->brief.choices,
                           json_loads(checkpoint_metadata(checkpoint, CHECKPOINT_CHOICES), 0, NULL));
    return STATUS_OK;
}

char *job_program(const char *stage)
{
    char *relative = string_format("../libexec/millrace/%s", stage);
    char *path = path_beside_program(relative);
    free(relative);
    return path;
}
