/* Reads the progress board, and tells a hung stage from one that is busy or waits. */
#include <stdlib.h>

#include "base/memory.h"
#include "launch/supervisor/nodes.h"

/* Libraries take long to load and to plan, and do not beat meanwhile. A starting process that has used this
 * share of a core is at work. */
static const double BUSY_SHARE = 0.02;

static void follow_step(Supervisor *self)
{
    const Life *life = &self->stages[ROW_TRAINER].life;
    if (!life->worked || life->state == STAGE_DOWN)
        return;
    int64_t step = board_read(&self->board, ROW_TRAINER).step;
    if (step != self->step)
        self->flowing_at = self->now;
    self->step = step;
    if (step > self->highest_step)
        self->highest_step = step;
}

/* Whether there is a good reason for a long silence. */
static bool is_excused(const Supervisor *self, Stage *stage, BoardEntry entry)
{
    Life *life = &stage->life;
    char condition = child_condition(&stage->child);
    if (condition == 'T' || condition == 't')
        return false;
    if (life->state == STAGE_GREETED || life->state == STAGE_DESCRIBED)
        return true;
    if (entry.wait == WAIT_DISK || condition == 'D') {
        if (!life->slow_disk_reported)
            console_notice("%s has been waiting for a disk for %s", stage->name,
                           text_duration(self->now - life->heard_at).text);
        life->slow_disk_reported = true;
        return true;
    }
    if (entry.wait == WAIT_RANKS && self->brief->ranks > 1)
        return true;
    double used = child_cpu_seconds(&stage->child) - life->cpu_seconds;
    life->cpu_seconds += used;
    return !life->worked && used > BUSY_SHARE * self->settings->run.stall_seconds;
}

static void watch_stage(Supervisor *self, Stage *stage)
{
    Life *life = &stage->life;
    BoardEntry entry = board_read(&self->board, stage->row);
    if (entry.beats != life->beats) {
        life->beats = entry.beats;
        life->heard_at = self->now;
        life->slow_disk_reported = false;
    }
    double stall_seconds = self->settings->run.stall_seconds;
    if (self->now - life->heard_at <= stall_seconds)
        return;
    if (is_excused(self, stage, entry)) {
        life->heard_at = self->now;
    } else if (life->done || life->dismissed) {
        stage_kill(self, stage);
    } else {
        char *cause = string_format("hung: no sign of life for %g s (run.stall_seconds)", stall_seconds);
        deaths_record(self, stage, BLAME_DIED, cause);
        free(cause);
    }
}

/* On a GPU, a collective that never completes shows as a training step that the device never finishes. */
static bool waits_for_ranks(const Supervisor *self, const Stage *stage)
{
    BoardEntry entry = board_read(&self->board, stage->row);
    return stage->life.state == STAGE_READY && !stage->life.written_off &&
           (entry.wait == WAIT_RANKS || (entry.wait == WAIT_DEVICE && entry.phase == PHASE_WORKING));
}

/* Twice the stall, so that a rank that hangs is named before those that wait for it. */
bool watch_deadlocked(const Supervisor *self)
{
    return self->now - self->flowing_at > 2 * self->settings->run.stall_seconds;
}

void watch_board(Supervisor *self)
{
    follow_step(self);
    for (int row = 0; row < self->stage_count; row++) {
        Stage *stage = &self->stages[row];
        if (stage->child.pid && !stage->life.written_off)
            watch_stage(self, stage);
        if (row >= ROW_TRAINER && !waits_for_ranks(self, stage))
            self->flowing_at = self->now;
    }
    if (watch_deadlocked(self) && nodes_deadlocked(self))
        deaths_record(self, &self->stages[ROW_TRAINER], BLAME_DIED,
                      "hung: every rank waits for another or for its device");
}
