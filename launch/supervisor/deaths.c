/* What follows from a death: who is named, how long the successor waits, and when the run gives up. */
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/memory.h"
#include "base/schema.h"
#include "launch/supervisor/supervisor.h"

/* The first restart is immediate. The waits before later ones double. */
static const double FIRST_BACKOFF_SECONDS = 0.1;
static const double LONGEST_BACKOFF_SECONDS = 5;

void deaths_forget(Supervisor *self)
{
    free(self->blame.text);
    free(self->blame.last_lines);
    self->blame = (Blame){0};
}

void deaths_blame(Supervisor *self, BlameWeight weight, const char *text, const char *last_lines)
{
    if (weight <= self->blame.weight) {
        console_log("%s", text);
        return;
    }
    deaths_forget(self);
    self->blame = (Blame){weight, string_copy(text), string_copy(last_lines)};
}

void deaths_announce(Supervisor *self)
{
    if (self->blame.weight != BLAME_NONE && !self->raised[EVENT_ABORT])
        console_notice("%s; restarting %s", self->blame.text, self->brief->ranks > 1 ? "all ranks" : "it");
    deaths_forget(self);
}

/* Returns false, having ended the run, if the stage has died too often. */
static bool count_death(Supervisor *self, Stage *stage, bool progressed, const Blame *blame)
{
    int deaths = stage->tally.deaths = progressed ? 1 : stage->tally.deaths + 1;
    if (deaths > self->settings->run.max_restarts) {
        char *limits = limits_on_memory();
        states_fail(self, FAIL(STATUS_FAILED,
                               "%s; giving up after %d restart%s without progress (run.max_restarts)%s%s%s",
                               blame->text, deaths - 1, deaths == 2 ? "" : "s", limits,
                               *blame->last_lines ? ". Its last lines:" : "", blame->last_lines));
        free(limits);
        return false;
    }
    double backoff = fmin(ldexp(FIRST_BACKOFF_SECONDS, deaths - 2), LONGEST_BACKOFF_SECONDS);
    stage->not_before = self->now + (deaths > 1 ? backoff : 0);
    return true;
}

void deaths_judge_ranks(Supervisor *self)
{
    if (self->blame.weight == BLAME_NONE)
        return;
    Stage *first = &self->stages[ROW_TRAINER];
    bool progressed = self->highest_step > first->tally.mark;
    first->tally.mark = self->highest_step;
    count_death(self, first, progressed, &self->blame);
    for (int row = ROW_TRAINER; row < self->stage_count; row++)
        self->stages[row].not_before = first->not_before;
}

/* A writer with work before it is measured by its own step, since the trainer goes on without it. */
static int64_t progress_mark(const Supervisor *self, const Stage *stage)
{
    const Segments *segments = &self->segments;
    if (stage->row == ROW_CHECKPOINTER && snapshots_pending(&segments->snapshots))
        return (int64_t)snapshots_durable(&segments->snapshots);
    if (stage->row == ROW_LOGGER &&
        metric_ring_acknowledged(&segments->metrics) < metric_ring_published(&segments->metrics))
        return (int64_t)metric_ring_acknowledged(&segments->metrics);
    return stage->life.worked ? self->highest_step : stage->tally.mark;
}

/* The loader, the logger and the checkpointer are each replaced alone. */
static void judge_alone(Supervisor *self, Stage *stage, const Blame *blame)
{
    if (!stage->wanted) {
        console_log("%s", blame->text);
        return;
    }
    int64_t mark = progress_mark(self, stage);
    bool progressed = mark != stage->tally.mark;
    stage->tally.mark = mark;
    stage->wanted = count_death(self, stage, progressed, blame);
    if (stage->wanted)
        console_notice("%s; restarting it", blame->text);
}

void deaths_record(Supervisor *self, Stage *stage, BlameWeight weight, const char *cause)
{
    if (stage->life.written_off)
        return;
    stages_kill(self, stage);
    stage->life.written_off = true;
    Blame blame = {weight, NULL, child_last_lines(&stage->child)};
    if (self->brief->mode == MODE_TRAIN && self->begun)
        blame.text = string_format("at step %" PRId64 ", %s %s", self->step, stage->name, cause);
    else
        blame.text = string_format("%s %s", stage->name, cause);

    if (stage->life.done || (stage->life.dismissed && !stage->wanted && weight == BLAME_FAILED)) {
        states_fail(self, FAIL(STATUS_FAILED, "%s as it ended%s", blame.text, blame.last_lines));
    } else if (stage->row >= ROW_TRAINER) {
        deaths_blame(self, weight, blame.text, blame.last_lines);
        self->raised[EVENT_LOST] = true;
    } else {
        judge_alone(self, stage, &blame);
    }
    free(blame.text);
    free(blame.last_lines);
}

void deaths_record_exit(Supervisor *self, Stage *stage)
{
    if (stage->life.written_off)
        return;
    int status = stage->life.wait_status;
    char *cause;
    if (!WIFSIGNALED(status))
        cause = string_format("exited with code %d", WEXITSTATUS(status));
    else if (WTERMSIG(status) == SIGKILL && segments_relieve(self))
        cause = string_copy("was killed for want of memory");
    else
        cause = string_format("was killed by signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
    deaths_record(self, stage, WIFSIGNALED(status) ? BLAME_DIED : BLAME_FAILED, cause);
    free(cause);
}

/* The first key of the settings that the text mentions, or NULL. */
static const char *mentioned_key(const char *text)
{
    const char *first = NULL;
    const char *key = NULL;
    for (size_t i = 0; i < SCHEMA.count; i++) {
        const char *name = SCHEMA.rows[i].key;
        const char *at = strstr(text, name);
        bool whole = at && (at == text || at[-1] == ' ') && strchr(" :;,)", at[strlen(name)]);
        if (whole && (!first || at < first)) {
            first = at;
            key = name;
        }
    }
    return key;
}

/* Makes a stage's message the error, with a held checkpoint under its own name. Bad input gets the place of
 * the setting that it is about, which only the supervisor knows. */
static void adopt_error(const Supervisor *self, const char *message, bool bad_input)
{
    const char *alias = self->brief->checkpoint;
    const char *found = self->job->held_descriptor >= 0 ? strstr(message, alias) : NULL;
    char *text = found ? string_format("%.*s%s%s", (int)(found - message), message, self->job->held_path,
                                       found + strlen(alias))
                       : string_copy(message);
    error_set("%s", text);
    const char *key = bad_input ? mentioned_key(text) : NULL;
    if (key)
        report_setting(self, key);
    free(text);
}

void deaths_record_failure(Supervisor *self, Stage *stage, const json_t *message)
{
    bool bad_input = control_integer(message, "status") == STATUS_BAD_INPUT;
    if (!bad_input && !control_flag(message, "final")) {
        char *cause = string_format("failed (%s)", control_text(message, "text"));
        deaths_record(self, stage, BLAME_FAILED, cause);
        free(cause);
        return;
    }
    stages_kill(self, stage);
    stage->life.written_off = true;
    adopt_error(self, control_text(message, "text"), bad_input);
    const Edit *edit = &self->edit;
    if (edit->applied && edit->changes && !stage->life.worked && stage->life.generation > edit->generation) {
        edits_refuse(self);
        self->raised[EVENT_LOST] |= stage->row >= ROW_TRAINER;
        return;
    }
    stage->wanted = false;
    self->distrusted |= stage->row >= ROW_TRAINER;
    states_fail(self, bad_input ? STATUS_BAD_INPUT : STATUS_FAILED);
}
