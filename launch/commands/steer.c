/* `launch save`, `launch stop` and `launch restart`: requests to a live run. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/path.h"
#include "ipc/control.h"
#include "launch/commands/commands.h"
#include "launch/commands/output.h"
#include "launch/run.h"

/* A run that is not there to answer is a plain failure, and not the exit code of a signal. */
static Status ask(const char *folder, json_t *request, json_t **answer)
{
    Status status = run_request(folder, request, answer);
    return status == STATUS_INTERRUPTED ? STATUS_FAILED : status;
}

Status command_save(const Arguments *arguments)
{
    char folder[PATH_MAX];
    TRY(run_find_started(arguments, folder));
    json_t *answer;
    TRY(ask(folder, control_message("save", "{}"), &answer));
    printf("Saved step %" PRId64 ".\n", control_integer(answer, "step"));
    json_decref(answer);
    return STATUS_OK;
}

/* Stopping a run that has ended is no error, so that a script need not race with the end. It is one if the
 * launcher was killed meanwhile, and so recorded no last checkpoint. */
static Status report_ended(const char *folder, bool was_live)
{
    json_t *record;
    TRY(run_status(folder, &record));
    Status status = STATUS_OK;
    if (was_live && json_object_get(record, "reason") && !json_object_get(record, "checkpoint_step"))
        status = FAIL(STATUS_FAILED, "%s", control_text(record, "reason"));
    else
        output_line("%s is not running: it %s at step %" PRId64 ".", path_brief(folder),
                    control_text(record, "state"), control_integer(record, "step"));
    json_decref(record);
    return status;
}

Status command_stop(const Arguments *arguments)
{
    char folder[PATH_MAX];
    TRY(run_find_started(arguments, folder));
    bool live = run_is_live(folder, NULL);
    json_t *answer;
    Status status = run_request(folder, control_message("stop", "{}"), &answer);
    if (status == STATUS_INTERRUPTED)
        return report_ended(folder, live);
    TRY(status);
    printf("Stopped at step %" PRId64 ".\n", control_integer(answer, "step"));
    json_decref(answer);
    return STATUS_OK;
}

Status command_restart(const Arguments *arguments)
{
    char folder[PATH_MAX];
    TRY(run_find_started(arguments, folder));
    json_t *answer;
    json_t *overrides = json_array();
    for (int i = 0; i < arguments->override_count; i++)
        json_array_append_new(overrides,
                              control_bytes(arguments->overrides[i], strlen(arguments->overrides[i])));
    json_t *request = control_message("restart", "{so so}", "stage", control_string(arguments->operands[1]),
                                      "overrides", overrides);
    TRY(ask(folder, request, &answer));
    output_line("%s", control_text(answer, "notes"));
    json_decref(answer);
    return STATUS_OK;
}
