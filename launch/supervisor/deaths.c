/* What follows from a death: who is named, how long the successor waits, and when the run gives up. */
#include "launch/supervisor/deaths.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/memory.h"
#include "base/run_folder.h"
#include "launch/console.h"

/* The first restart is immediate. The waits before later ones double. */
static const double FIRST_BACKOFF_SECONDS = 0.1;
static const double LONGEST_BACKOFF_SECONDS = 5;

void deaths_forget(Deaths *self)
{
    free(self->blame.text);
    free(self->blame.last_lines);
    self->blame = (Blame){0};
}

void deaths_blame(Deaths *self, BlameWeight weight, const char *text, const char *last_lines)
{
    if (weight <= self->blame.weight) {
        console_log("%s", text);
        return;
    }
    deaths_forget(self);
    self->blame = (Blame){weight, string_copy(text), string_copy(last_lines)};
}

void deaths_announce(Deaths *self)
{
    if (self->blame.weight != BLAME_NONE && !self->run->raised[TRIGGER_ABORT])
        console_notice("%s" RUN_LOG_RESTARTING "%s", self->blame.text,
                       self->brief->ranks > 1 ? "all ranks" : "it");
    deaths_forget(self);
}

/* Returns false, having ended the run, if the stage has died too often. */
static bool count_death(Deaths *self, Stage *stage, bool progressed, const Blame *blame)
{
    Tally *tally = &self->tallies[stage->row];
    int deaths = tally->deaths = progressed ? 1 : tally->deaths + 1;
    if (deaths > self->brief->settings.run.max_restarts) {
        char *limits = limits_on_memory();
        lifecycle_fail(self->run,
                       FAIL(STATUS_FAILED,
                            "%s; giving up after %d restart%s without progress (run.max_restarts)%s%s%s",
                            blame->text, deaths - 1, deaths == 2 ? "" : "s", limits,
                            *blame->last_lines ? ". Its last lines:" : "", blame->last_lines));
        free(limits);
        return false;
    }
    double backoff = fmin(ldexp(FIRST_BACKOFF_SECONDS, deaths - 2), LONGEST_BACKOFF_SECONDS);
    stage->not_before = self->run->now + (deaths > 1 ? backoff : 0);
    return true;
}

void deaths_judge_ranks(Deaths *self)
{
    if (self->blame.weight == BLAME_NONE)
        return;
    Stage *first = &self->stages->rows[ROW_TRAINER];
    bool progressed = self->run->highest_step > self->tallies[ROW_TRAINER].mark;
    self->tallies[ROW_TRAINER].mark = self->run->highest_step;
    count_death(self, first, progressed, &self->blame);
    for (int row = ROW_TRAINER; row < self->stages->count; row++)
        self->stages->rows[row].not_before = first->not_before;
}

/* A writer with work before it is measured by its own step, since the trainer goes on without it. */
static int64_t progress_mark(const Deaths *self, const Stage *stage)
{
    const Segments *segments = self->segments;
    if (stage->row == ROW_CHECKPOINTER && snapshots_pending(&segments->snapshots))
        return (int64_t)snapshots_durable(&segments->snapshots);
    if (stage->row == ROW_LOGGER &&
        metric_ring_acknowledged(&segments->metrics) < metric_ring_published(&segments->metrics))
        return (int64_t)metric_ring_acknowledged(&segments->metrics);
    return stage->life.worked ? self->run->highest_step : self->tallies[stage->row].mark;
}

/* The loader, the logger and the checkpointer are each replaced alone. */
static void judge_alone(Deaths *self, Stage *stage, const Blame *blame)
{
    if (!stage->wanted) {
        console_log("%s", blame->text);
        return;
    }
    int64_t mark = progress_mark(self, stage);
    bool progressed = mark != self->tallies[stage->row].mark;
    self->tallies[stage->row].mark = mark;
    stage->wanted = count_death(self, stage, progressed, blame);
    if (stage->wanted)
        console_notice("%s" RUN_LOG_RESTARTING "it", blame->text);
}

void deaths_record(Deaths *self, Stage *stage, BlameWeight weight, const char *cause)
{
    if (stage->life.written_off)
        return;
    stages_kill(self->stages, stage);
    stage->life.written_off = true;
    Blame blame = {weight, NULL, child_last_lines(&stage->child)};
    if (self->brief->mode == MODE_TRAIN && self->run->begun)
        blame.text = string_format(RUN_LOG_DEATH "%" PRId64 ", %s %s", self->run->step, stage->name, cause);
    else
        blame.text = string_format("%s %s", stage->name, cause);

    if (stage->life.done || (stage->life.dismissed && !stage->wanted && weight == BLAME_FAILED)) {
        lifecycle_fail(self->run, FAIL(STATUS_FAILED, "%s as it ended%s", blame.text, blame.last_lines));
    } else if (stage->row >= ROW_TRAINER) {
        deaths_blame(self, weight, blame.text, blame.last_lines);
        self->run->raised[TRIGGER_LOST] = true;
    } else {
        judge_alone(self, stage, &blame);
    }
    free(blame.text);
    free(blame.last_lines);
}

/* Says whether the kernel has lately killed for memory, and if so gives up half of the cache. */
static bool relieve_memory(Deaths *self)
{
    if (!oom_claim(&self->oom))
        return false;
    if (segments_halve_cache(self->segments)) {
        stages_kill(self->stages, &self->stages->rows[ROW_LOADER]);
        console_notice("memory ran out; the cache is emptied and cut to %s",
                       text_size((uint64_t)segments_cache_bytes(self->segments)).text);
    }
    return true;
}

void deaths_record_exit(Deaths *self, Stage *stage)
{
    if (stage->life.written_off)
        return;
    int status = stage->life.wait_status;
    char *cause;
    if (!WIFSIGNALED(status))
        cause = string_format("exited with code %d", WEXITSTATUS(status));
    else if (WTERMSIG(status) == SIGKILL && relieve_memory(self))
        cause = string_copy("was killed for want of memory");
    else
        cause = string_format("was killed by signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
    deaths_record(self, stage, WIFSIGNALED(status) ? BLAME_DIED : BLAME_FAILED, cause);
    free(cause);
}
