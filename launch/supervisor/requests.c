/* What commands ask of the supervisor, and when each gets its answer.
 *
 *   save {}           <- answer {step}       when the checkpoint is durable
 *   stop {}           <- answer {step}       when the run has ended
 *   restart {stage, overrides}
 *                     <- answer {notes}      when the new process works
 *
 * Each may get refused {status, text} instead. */
#include "launch/supervisor/requests.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "launch/console.h"

static json_t *refusal(Status status)
{
    return control_message("refused", "{siso}", "status", status, "text", control_string(error_message()));
}

static json_t *answer_with_step(int64_t step)
{
    return control_message("answer", "{sI}", "step", (json_int_t)step);
}

static Status find_stage(const char *name, SettingOwner *stage)
{
    for (*stage = OWNER_LOADER; *stage <= OWNER_CHECKPOINTER; (*stage)++)
        if (strcmp(name, edits_stage_name(*stage)) == 0)
            return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "no stage is called \"%s\"; choose loader, trainer, logger or checkpointer",
                name);
}

static Status enqueue(Requests *self, Request request, const json_t *message)
{
    if (!launch_writes(self->launch))
        return FAIL(STATUS_BAD_INPUT, "only node 0 of a training run takes commands");
    if (request.kind == REQUEST_RESTART)
        TRY(find_stage(control_text(message, "stage"), &request.stage));
    if (request.kind == REQUEST_STOP)
        self->run->raised[TRIGGER_STOP] = true;
    if (self->count == MAX_REQUESTS)
        return FAIL(STATUS_FAILED, "too many commands are waiting for this run; try again later");
    request.ticket = ++self->tickets;
    request.overrides = json_incref(json_object_get(message, "overrides"));
    self->waiting[self->count++] = request;
    return STATUS_OK;
}

void requests_accept(Requests *self, const ControlPeer *peer, const json_t *message)
{
    static const char *const TYPES[] = {
        [REQUEST_SAVE] = "save", [REQUEST_STOP] = "stop", [REQUEST_RESTART] = "restart"};
    for (RequestKind kind = 0; kind < COUNT_OF(TYPES); kind++) {
        if (!control_is(message, TYPES[kind]))
            continue;
        Status status = enqueue(self, (Request){.kind = kind, .peer = *peer}, message);
        if (status != STATUS_OK)
            listener_send(self->listener, peer, refusal(status));
    }
}

void requests_save(Requests *self)
{
    enqueue(self, (Request){.kind = REQUEST_SAVE}, NULL);
}

void requests_saved(Requests *self, const json_t *message)
{
    /* Rank 0 may serve several tickets with one snapshot. */
    for (int i = 0; i < self->count; i++) {
        Request *request = &self->waiting[i];
        if (request->kind == REQUEST_SAVE && request->begun && !request->sequence &&
            request->ticket <= control_integer(message, "ticket")) {
            request->sequence = (uint64_t)control_integer(message, "sequence");
            request->step = control_integer(message, "step");
        }
    }
}

void requests_repeat(Requests *self)
{
    for (int i = 0; i < self->count; i++)
        if (self->waiting[i].kind == REQUEST_SAVE) {
            self->waiting[i].begun = false;
            self->waiting[i].sequence = 0;
        }
}

/* These two return the answer, or NULL if it is not yet due. */
static json_t *tend_save(Requests *self, Request *request)
{
    if (!request->begun && self->run->state == RUN_WORKING) {
        stages_tell(self->stages, &self->stages->rows[ROW_TRAINER],
                    control_message("save", "{sI}", "ticket", (json_int_t)request->ticket));
        request->begun = true;
        request->begun_at = self->run->now;
    }
    if (request->sequence && snapshots_durable(&self->segments->snapshots) >= request->sequence) {
        console_line("Saved step %" PRId64 ".", request->step);
        return answer_with_step(request->step);
    }
    if (!request->begun || self->run->now - request->begun_at <= self->settings->run.grace_seconds)
        return NULL;
    error_set("the checkpoint is not durable after run.grace_seconds (%g); training goes on, and it will be "
              "written when it can be",
              self->settings->run.grace_seconds);
    console_notice("%s", error_message());
    return refusal(STATUS_FAILED);
}

static json_t *tend_restart(Requests *self, Request *request)
{
    const Edit *edit = &self->edits->current;
    if (!request->begun) {
        if (edit->active || self->run->state != RUN_WORKING)
            return NULL;
        Status status = edits_begin(self->edits, request->stage, request->overrides);
        if (status != STATUS_OK)
            return refusal(status);
        request->begun = true;
    }
    if (!edits_is_complete(self->edits))
        return NULL;
    json_t *answer;
    if (edit->refusal)
        answer = refusal(FAIL(STATUS_BAD_INPUT, "%s; the run goes on as it was", edit->refusal));
    else
        answer = control_message("answer", "{so}", "notes", control_string(edit->notes.data));
    edits_end(self->edits);
    return answer;
}

static void reply(Requests *self, const Request *request, json_t *answer)
{
    json_decref(request->overrides);
    if (request->peer.bytes)
        listener_send(self->listener, &request->peer, answer);
    else
        json_decref(answer);
}

void requests_tend(Requests *self)
{
    int kept = 0;
    for (int i = 0; i < self->count; i++) {
        Request *request = &self->waiting[i];
        json_t *answer = NULL;
        if (request->kind == REQUEST_SAVE)
            answer = tend_save(self, request);
        else if (request->kind == REQUEST_RESTART)
            answer = tend_restart(self, request);
        if (answer)
            reply(self, request, answer);
        else
            self->waiting[kept++] = *request;
    }
    self->count = kept;
}

void requests_conclude(Requests *self)
{
    for (int i = 0; i < self->count; i++) {
        json_t *answer;
        if (lifecycle_has_failed(self->run))
            answer = refusal(FAIL(STATUS_FAILED, "the run failed: %s", self->run->failure));
        else if (self->waiting[i].kind == REQUEST_RESTART)
            answer = refusal(FAIL(STATUS_FAILED, "the run ended before the restart was complete"));
        else
            answer = answer_with_step(self->run->durable_step);
        reply(self, &self->waiting[i], answer);
    }
    self->count = 0;
    edits_end(self->edits);
}
