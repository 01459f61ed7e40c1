/* Reads the progress board, and tells a hung stage from one that is busy or waits. */
#include "launch/supervisor/watch.h"

#include <stdlib.h>

#include "base/memory.h"
#include "launch/console.h"

/* Libraries take long to load and to plan, and do not beat meanwhile. A starting process that has used this
 * share of a core is at work. */
static const double BUSY_SHARE = 0.02;

/* Naming a suspect does no harm, and so need not wait for run.stall_seconds. */
static const double SUSPECT_SECONDS = 5;

static bool is_stopped(char condition)
{
    return condition == 'T' || condition == 't';
}

static void follow_step(Watch *self)
{
    const Life *life = &self->stages->rows[ROW_TRAINER].life;
    if (!life->worked || life->state == STAGE_DOWN)
        return;
    int64_t step = board_read(self->stages->board, ROW_TRAINER).step;
    if (step != self->run->step)
        self->flowing_at = self->run->now;
    self->run->step = step;
    if (step > self->run->highest_step)
        self->run->highest_step = step;
}

/* Whether there is a good reason for a long silence. */
static bool is_excused(Watch *self, Stage *stage, BoardEntry entry)
{
    const Life *life = &stage->life;
    Pulse *pulse = &self->pulses[stage->row];
    char condition = child_condition(&stage->child);
    if (is_stopped(condition))
        return false;
    if (life->state == STAGE_GREETED || life->state == STAGE_DESCRIBED)
        return true;
    if (entry.wait == WAIT_DISK || condition == 'D') {
        if (!pulse->slow_disk_reported)
            console_notice("%s has been waiting for a disk for %s", stage->name,
                           text_duration(self->run->now - pulse->heard_at).text);
        pulse->slow_disk_reported = true;
        return true;
    }
    if (entry.wait == WAIT_RANKS && self->brief->ranks > 1)
        return true;
    double used = child_cpu_seconds(&stage->child) - pulse->cpu_seconds;
    pulse->cpu_seconds += used;
    return !life->worked && used > BUSY_SHARE * self->brief->settings.run.stall_seconds;
}

static void name_suspect(Watch *self, Stage *stage)
{
    Pulse *pulse = &self->pulses[stage->row];
    if (pulse->silence_reported || self->run->now - pulse->heard_at <= SUSPECT_SECONDS)
        return;
    bool stopped = is_stopped(child_condition(&stage->child));
    bool awaited = stage->row >= ROW_TRAINER && self->brief->local_ranks > 1 &&
                   self->run->now - self->unblocked_at > SUSPECT_SECONDS;
    pulse->silence_reported = stopped || awaited;
    if (pulse->silence_reported)
        console_notice("%s %s; if it stays so for %g s (run.stall_seconds), it is replaced", stage->name,
                       stopped ? "is suspended" : "is silent while other ranks wait",
                       self->brief->settings.run.stall_seconds);
}

static void watch_stage(Watch *self, Stage *stage)
{
    const Life *life = &stage->life;
    Pulse *pulse = &self->pulses[stage->row];
    if (pulse->generation != life->generation)
        *pulse = (Pulse){.generation = life->generation, .heard_at = life->spawned_at};
    BoardEntry entry = board_read(self->stages->board, stage->row);
    if (entry.beats != pulse->beats) {
        pulse->beats = entry.beats;
        pulse->heard_at = self->run->now;
        pulse->slow_disk_reported = false;
    }
    double stall_seconds = self->brief->settings.run.stall_seconds;
    if (self->run->now - pulse->heard_at <= stall_seconds) {
        name_suspect(self, stage);
    } else if (is_excused(self, stage, entry)) {
        pulse->heard_at = self->run->now;
    } else if (life->done || life->dismissed) {
        stages_kill(self->stages, stage);
    } else {
        char *cause = string_format("hung: no sign of life for %g s (run.stall_seconds)", stall_seconds);
        deaths_record(self->deaths, stage, BLAME_DIED, cause);
        free(cause);
    }
}

/* On a GPU, a collective that never completes shows as work that the device never finishes. */
static bool waits_for_ranks(const Watch *self, const Stage *stage)
{
    BoardEntry entry = board_read(self->stages->board, stage->row);
    bool started = stage->life.state == STAGE_STARTED || stage->life.state == STAGE_READY;
    return started && !stage->life.written_off && (entry.wait == WAIT_RANKS || entry.wait == WAIT_DEVICE);
}

/* Twice the stall, so that a rank that hangs is named before those that wait for it. */
bool watch_deadlocked(const Watch *self)
{
    return self->run->now - self->flowing_at > 2 * self->brief->settings.run.stall_seconds;
}

/* A validation makes no steps, and shows its progress only by the batches that it uses up. */
static void follow_waits(Watch *self)
{
    int waiting = 0;
    uint64_t validated = 0;
    for (int rank = 0; rank < self->brief->local_ranks; rank++) {
        const Ring *ring = &self->segments->rings[rank][SPLIT_VAL];
        validated += ring->header ? ring_released(ring) : 0;
        waiting += waits_for_ranks(self, &self->stages->rows[ROW_TRAINER + rank]);
    }
    if (waiting == 0)
        self->unblocked_at = self->run->now;
    if (waiting < self->brief->local_ranks || validated != self->validated_batches)
        self->flowing_at = self->run->now;
    self->validated_batches = validated;
}

void watch_board(Watch *self, bool others_deadlocked)
{
    follow_step(self);
    for (int row = 0; row < self->stages->count; row++) {
        Stage *stage = &self->stages->rows[row];
        if (stage->child.pid && !stage->life.written_off)
            watch_stage(self, stage);
    }
    follow_waits(self);
    if (!watch_deadlocked(self) || !others_deadlocked)
        return;
    Stage *first = &self->stages->rows[ROW_TRAINER];
    bool connecting = !first->life.worked && self->brief->ranks > 1;
    deaths_record(self->deaths, first, BLAME_DIED,
                  connecting ? "hung: the ranks cannot connect, and a firewall may be between them"
                             : "hung: every rank waits for another or for its device");
}
