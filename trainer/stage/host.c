/* Lasting choices and the ranks' rendezvous, by way of the supervisor. */
#include "trainer/stage/host.h"

#include "ipc/stage/channel.h"
#include "ipc/stage/notice.h"
#include "ipc/stage/row.h"

void host_open(Host *host, const Brief *brief)
{
    *host = (Host){brief, brief->choices ? json_deep_copy(brief->choices) : json_object()};
}

void host_close(Host *host)
{
    json_decref(host->choices);
    host->choices = NULL;
}

static const char *recall(void *context, const char *key)
{
    return json_string_value(json_object_get(((Host *)context)->choices, key));
}

const char *host_choose(Host *host, const char *key, const char *proposal)
{
    if (recall(host, key))
        return recall(host, key);
    json_t *answer = NULL;
    /* If the supervisor has died the proposal stands, and reaches the checkpoint with the others. */
    if (host->brief->mode == MODE_TRAIN &&
        stage_request(control_message("choose", "{ss so}", "key", key, "value", control_string(proposal)),
                      "chosen", &answer) == STATUS_OK)
        proposal = control_text(answer, "value");
    json_object_set_new(host->choices, key, control_string(proposal));
    json_decref(answer);
    return recall(host, key);
}

static const char *choose(void *context, const char *key, const char *proposal)
{
    return host_choose(context, key, proposal);
}

static Status post(void *context, const char *key, const void *value, size_t bytes)
{
    (void)context;
    stage_send(control_message("post", "{ss so}", "key", key, "value", control_bytes(value, bytes)));
    return STATUS_OK;
}

static Status fetch(void *context, const char *key, void **value, size_t *bytes)
{
    (void)context;
    json_t *answer = NULL;
    TRY(stage_request(control_message("fetch", "{ss}", "key", key), "fetched", &answer));
    *value = control_read_bytes(json_object_get(answer, "value"), bytes);
    json_decref(answer);
    return STATUS_OK;
}

Status host_check_supervisor(void)
{
    return stage_orphaned() ? FAIL(STATUS_INTERRUPTED, "the supervisor has died") : STATUS_OK;
}

/* Orphans on rank 0's node go on until it halts them. Elsewhere, or before they have begun, they have
 * nothing to save. */
static Status waiting(void *context)
{
    stage_set_wait(WAIT_RANKS);
    const Host *host = context;
    bool may_save =
        host->brief->first_rank == 0 && board_read(stage_board(), stage_row()).phase != PHASE_STARTING;
    return may_save ? STATUS_OK : host_check_supervisor();
}

static void notice(void *context, const char *text)
{
    (void)context;
    stage_notice("%s", text);
}

BackendHost host_services(Host *host)
{
    return (BackendHost){host, recall, choose, post, fetch, waiting, notice};
}
