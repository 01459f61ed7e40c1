/* Spawns, briefs, starts and buries the stages' processes. */
#include "launch/supervisor/reconciler.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/memory.h"
#include "launch/console.h"
#include "launch/runtime.h"

static bool writes(int row)
{
    return row == ROW_LOGGER || row == ROW_CHECKPOINTER;
}

/* The single descriptors below, and the rings. */
enum { MAX_INHERITED = 8 + BOARD_MAX_RANKS * SPLIT_COUNT };

static size_t list_inherited(const Reconciler *self, int row, int list[MAX_INHERITED])
{
    Descriptors own = segments_for(self->segments, row);
    const int singles[] = {
        own.board,
        own.index,
        own.cache,
        own.metrics,
        own.snapshots,
        writes(row) ? self->folder->lock.writers : -1,
        row != ROW_LOADER ? self->folder->held.descriptor : -1,
        row >= ROW_TRAINER ? self->launch->held_descriptor : -1,
    };
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(singles); i++)
        if (singles[i] >= 0)
            list[count++] = singles[i];
    for (int rank = 0; rank < self->launch->brief.local_ranks; rank++)
        for (Split split = 0; split < SPLIT_COUNT; split++)
            if (own.rings[rank][split] >= 0)
                list[count++] = own.rings[rank][split];
    return count;
}

static Status spawn(Reconciler *self, Stage *stage)
{
    if (stage->row == ROW_LOADER)
        TRY(segments_prepare_loader(self->segments, self->run->indexed));
    board_set_phase(self->stages->board, stage->row, PHASE_STARTING);
    board_set_wait(self->stages->board, stage->row, WAIT_NONE);
    int64_t generation = ++self->stages->generation;
    char *argv[] = {launch_program(stage->program),
                    runtime_endpoint(self->launch->brief.runtime_dir),
                    string_copy(stage->name),
                    string_format("%d", stage->row),
                    string_format("%" PRId64, generation),
                    NULL};
    int inherited[MAX_INHERITED];
    Status status = child_spawn(&stage->child, argv, inherited, list_inherited(self, stage->row, inherited));
    for (size_t i = 0; argv[i]; i++)
        free(argv[i]);
    TRY(status);
    stage->life = (Life){.state = STAGE_SPAWNED, .generation = generation, .spawned_at = self->run->now};
    stage->launches++;
    /* Ranks come and go together, at the state table's word. */
    stage->wanted = stage->row < ROW_TRAINER;
    console_log("started %s as process %d", stage->name, stage->child.pid);
    return STATUS_OK;
}

static void spawn_or_fail(Reconciler *self, Stage *stage)
{
    Status status = spawn(self, stage);
    if (status != STATUS_OK) {
        stage->wanted = false;
        lifecycle_fail(self->run, status);
    }
}

static void send_brief(Reconciler *self, Stage *stage)
{
    Brief brief = self->launch->brief;
    brief.descriptors = segments_for(self->segments, stage->row);
    brief.threads = resources_threads(self->resources, &self->launch->brief, stage->row);
    brief.cache_bytes = segments_cache_bytes(self->segments);
    if (stage->row == ROW_LOADER && !mode_infers(brief.mode))
        brief.dataset = (Dataset){0};
    if (brief.mode == MODE_TRAIN) {
        memcpy(brief.folder, self->folder->held.path, sizeof brief.folder);
        char *log = folder_stage_log(self->folder, stage);
        /* Only the writers are sure to have been started after the folder was made. */
        if (writes(stage->row))
            snprintf(brief.log, sizeof brief.log, "%s", log);
        else
            held_reveal(log, brief.log, sizeof brief.log);
        free(log);
    }
    stages_tell(self->stages, stage, brief_to_message(&brief));
    stage->life.state = STAGE_BRIEFED;
}

static bool may_brief(const Reconciler *self, const Stage *stage)
{
    return stage->row < ROW_TRAINER || self->run->state == RUN_PLANNING;
}

static bool ranks_may_work(const Reconciler *self)
{
    return self->run->state == RUN_WORKING || self->run->state == RUN_HALTING ||
           self->run->state == RUN_STOPPING;
}

static bool may_start(const Reconciler *self, const Stage *stage)
{
    return stage->row < ROW_TRAINER ? self->run->sized : ranks_may_work(self);
}

static void send_start(Reconciler *self, Stage *stage)
{
    json_int_t cache_bytes = segments_cache_bytes(self->segments);
    stages_tell(self->stages, stage, control_message("start", "{sI}", "cache_bytes", cache_bytes));
    stage->life.state = STAGE_STARTED;
}

static void bury(Reconciler *self, Stage *stage)
{
    const Life *life = &stage->life;
    child_read(&stage->child);
    /* Once its work is complete, a kill takes nothing away; an exit code still reports a fault. */
    bool killed = WIFSIGNALED(life->wait_status) && WTERMSIG(life->wait_status) == SIGKILL;
    bool harmless = (life->done || life->dismissed) && (life->wait_status == 0 || killed);
    if (!harmless)
        deaths_record_exit(self->deaths, stage);
    stage->life.state = STAGE_DOWN;
    stage->life.peer.bytes = 0;
}

static bool ranks_have_left(const Reconciler *self)
{
    for (int row = ROW_TRAINER; row < self->stages->count; row++)
        if (self->stages->rows[row].life.state != STAGE_DOWN || !self->stages->rows[row].life.done)
            return false;
    return true;
}

/* What it means that all ranks have exited of their own accord. */
static void note_completion(Reconciler *self)
{
    if (!ranks_may_work(self) || !ranks_have_left(self))
        return;
    if (launch_follows(self->launch))
        self->run->raised[TRIGGER_LOST] = true; /* only the leader knows what comes next */
    else if (self->launch->brief.mode == MODE_CHECK)
        self->run->raised[TRIGGER_FINISHED] = self->launch->loader_result != NULL;
    else if (self->run->state == RUN_WORKING || self->run->complete)
        self->run->raised[TRIGGER_FINISHED] = true;
}

bool reconciler_tend(Reconciler *self)
{
    bool buried = false;
    for (int row = 0; row < self->stages->count; row++) {
        Stage *stage = &self->stages->rows[row];
        StageState state = stage->life.state;
        if (state == STAGE_DOWN && stage->wanted && self->run->now >= stage->not_before) {
            spawn_or_fail(self, stage);
        } else if (state == STAGE_GREETED && may_brief(self, stage)) {
            send_brief(self, stage);
        } else if (state == STAGE_DESCRIBED && may_start(self, stage)) {
            send_start(self, stage);
        } else if (state == STAGE_EXITED) {
            bury(self, stage);
            buried = true;
        }
    }
    note_completion(self);
    return buried;
}
