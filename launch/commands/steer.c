/* `launch save`, `launch stop` and `launch restart`: requests to a live run. */
#include <inttypes.h>
#include <stdio.h>

#include "base/path.h"
#include "ipc/control.h"
#include "launch/commands/commands.h"
#include "launch/commands/output.h"
#include "launch/run.h"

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

/* Stopping a run that has ended is no error, so that a script need not race with the end. */
Status command_stop(const Arguments *arguments)
{
    char folder[PATH_MAX];
    TRY(run_find_started(arguments, folder));
    bool live = run_is_live(folder, NULL);
    json_t *answer = NULL;
    Status status = run_request(folder, control_message("stop", "{}"), &answer);
    if (status == STATUS_OK) {
        printf("Stopped at step %" PRId64 ".\n", control_integer(answer, "step"));
    } else if (status == STATUS_INTERRUPTED && (status = run_status(folder, &answer)) == STATUS_OK) {
        if (live && json_object_get(answer, "reason") && !json_object_get(answer, "checkpoint_step"))
            status = FAIL(STATUS_FAILED, "%s", control_text(answer, "reason"));
        else
            output_line("%s is not running: it %s at step %" PRId64 ".", path_brief(folder),
                        control_text(answer, "state"), control_integer(answer, "step"));
    }
    json_decref(answer);
    return status;
}

Status command_restart(const Arguments *arguments)
{
    char folder[PATH_MAX];
    TRY(run_find_started(arguments, folder));
    json_t *answer;
    TRY(ask(folder, control_message("restart", "{so}", "stage", control_string(arguments->operands[1])),
            &answer));
    puts(control_text(answer, "notes"));
    json_decref(answer);
    return STATUS_OK;
}
