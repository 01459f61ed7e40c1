/* Brings each stage's process in line with what is wanted of it: spawn, brief, start, dismiss, reap, bury. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "base/memory.h"
#include "launch/runtime.h"
#include "launch/supervisor/supervisor.h"

void stages_create(Supervisor *self)
{
    static const char *const PROGRAMS[] = {[ROW_LOADER] = "loader",
                                           [ROW_LOGGER] = "logger",
                                           [ROW_CHECKPOINTER] = "checkpointer",
                                           [ROW_TRAINER] = "trainer"};
    self->stage_count = ROW_TRAINER + self->brief->local_ranks;
    for (int row = 0; row < self->stage_count; row++) {
        Stage *stage = &self->stages[row];
        *stage = (Stage){.program = PROGRAMS[row < ROW_TRAINER ? row : ROW_TRAINER], .row = row};
        stage->child = CHILD_NONE;
        if (row < ROW_TRAINER)
            snprintf(stage->name, sizeof stage->name, "%s", stage->program);
        else
            snprintf(stage->name, sizeof stage->name, "trainer.%d",
                     self->brief->first_rank + row - ROW_TRAINER);
    }
}

void stages_destroy(Supervisor *self)
{
    for (int row = 0; row < self->stage_count; row++)
        child_close(&self->stages[row].child);
}

bool stages_all(const Supervisor *self, int first, StageState state)
{
    for (int row = first; row < self->stage_count; row++)
        if (self->stages[row].life.state != state)
            return false;
    return true;
}

bool stages_all_ready(const Supervisor *self)
{
    for (int row = 0; row < ROW_TRAINER; row++)
        if (self->stages[row].wanted && self->stages[row].life.state != STAGE_READY)
            return false;
    return stages_all(self, ROW_TRAINER, STAGE_READY);
}

void stages_tell(Supervisor *self, Stage *stage, json_t *message)
{
    if (stage->life.peer.bytes == 0) {
        json_decref(message);
        return;
    }
    control_send(self->control, &stage->life.peer, message);
    bell_ring(board_bell(&self->board, stage->row));
}

void stages_kill(Supervisor *self, Stage *stage)
{
    if (!stage->child.pid)
        return;
    /* One that has already let go of its row is dying of something else, and may be the one to blame. */
    if (stage->life.state < STAGE_DESCRIBED || board_alive(&self->board, stage->row))
        stage->life.written_off = true;
    kill(stage->child.pid, SIGKILL);
}

void stages_dismiss(Supervisor *self, Stage *stage)
{
    if (stage->life.dismissed || stage->life.done || !stage->child.pid)
        return;
    stage->life.dismissed = true;
    if (stage->life.state < STAGE_STARTED || child_condition(&stage->child) == 'T')
        stages_kill(self, stage);
    else
        stages_tell(self, stage, control_message("finish", "{}"));
}

static bool writes(int row)
{
    return row == ROW_LOGGER || row == ROW_CHECKPOINTER;
}

/* The single descriptors below, and the rings. */
enum { MAX_INHERITED = 8 + BOARD_MAX_RANKS * SPLIT_COUNT };

static size_t list_inherited(const Supervisor *self, int row, int list[MAX_INHERITED])
{
    Descriptors own = segments_for(self, row);
    const int singles[] = {
        own.board,
        own.index,
        own.cache,
        own.metrics,
        own.snapshots,
        writes(row) ? self->folder.lock.writers : -1,
        row != ROW_LOADER ? self->folder.held.descriptor : -1,
        row >= ROW_TRAINER ? self->job->held_descriptor : -1,
    };
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(singles); i++)
        if (singles[i] >= 0)
            list[count++] = singles[i];
    for (int rank = 0; rank < self->brief->local_ranks; rank++)
        for (Split split = 0; split < SPLIT_COUNT; split++)
            if (own.rings[rank][split] >= 0)
                list[count++] = own.rings[rank][split];
    return count;
}

static Status spawn(Supervisor *self, Stage *stage)
{
    if (stage->row == ROW_LOADER)
        TRY(segments_prepare_loader(self));
    board_set_phase(&self->board, stage->row, PHASE_STARTING);
    board_set_wait(&self->board, stage->row, WAIT_NONE);
    int64_t generation = ++self->generation;
    char *argv[] = {
        job_program(stage->program),     runtime_endpoint(self->brief->runtime_dir), string_copy(stage->name),
        string_format("%d", stage->row), string_format("%" PRId64, generation),      NULL};
    int inherited[MAX_INHERITED];
    Status status = child_spawn(&stage->child, argv, inherited, list_inherited(self, stage->row, inherited));
    for (size_t i = 0; argv[i]; i++)
        free(argv[i]);
    TRY(status);
    stage->life = (Life){.state = STAGE_SPAWNED, .generation = generation, .heard_at = self->now};
    stage->launches++;
    /* Ranks come and go together, at the state table's word. */
    stage->wanted = stage->row < ROW_TRAINER;
    console_log("started %s as process %d", stage->name, stage->child.pid);
    return STATUS_OK;
}

static void spawn_or_fail(Supervisor *self, Stage *stage)
{
    Status status = spawn(self, stage);
    if (status != STATUS_OK) {
        stage->wanted = false;
        states_fail(self, status);
    }
}

static void send_brief(Supervisor *self, Stage *stage)
{
    Brief brief = *self->brief;
    brief.descriptors = segments_for(self, stage->row);
    brief.threads = resources_threads(self, stage->row);
    brief.cache_bytes = segments_cache_bytes(self);
    if (stage->row == ROW_LOADER && !mode_infers(brief.mode))
        brief.dataset = (Dataset){0};
    if (brief.mode == MODE_TRAIN) {
        memcpy(brief.folder, self->folder.held.path, sizeof brief.folder);
        char *log = folder_stage_log(self, stage);
        /* Only the writers are sure to have been started after the folder was made. */
        if (writes(stage->row))
            snprintf(brief.log, sizeof brief.log, "%s", log);
        else
            held_reveal(log, brief.log, sizeof brief.log);
        free(log);
    }
    stages_tell(self, stage, brief_to_message(&brief));
    stage->life.state = STAGE_BRIEFED;
}

static bool may_brief(const Supervisor *self, const Stage *stage)
{
    return stage->row < ROW_TRAINER || self->state == RUN_PLANNING;
}

static bool ranks_may_work(const Supervisor *self)
{
    return self->state == RUN_WORKING || self->state == RUN_HALTING || self->state == RUN_STOPPING;
}

static bool may_start(const Supervisor *self, const Stage *stage)
{
    return stage->row < ROW_TRAINER ? self->sized : ranks_may_work(self);
}

static void send_start(Supervisor *self, Stage *stage)
{
    json_int_t cache_bytes = segments_cache_bytes(self);
    stages_tell(self, stage, control_message("start", "{sI}", "cache_bytes", cache_bytes));
    stage->life.state = STAGE_STARTED;
}

void stages_reap(Supervisor *self)
{
    for (int row = 0; row < self->stage_count; row++) {
        Stage *stage = &self->stages[row];
        if (!stage->child.pid || waitpid(stage->child.pid, &stage->life.wait_status, WNOHANG) <= 0)
            continue;
        stage->child.pid = 0;
        stage->life.state = STAGE_EXITED;
        /* Outside training, rank 0 reports for all. */
        if (self->brief->mode != MODE_TRAIN && row > ROW_TRAINER && stage->life.wait_status == 0)
            stage->life.done = true;
    }
}

static void bury(Supervisor *self, Stage *stage)
{
    const Life *life = &stage->life;
    child_read(&stage->child);
    /* Once its work is complete, a kill takes nothing away; an exit code still reports a fault. */
    bool killed = WIFSIGNALED(life->wait_status) && WTERMSIG(life->wait_status) == SIGKILL;
    bool harmless = (life->done || life->dismissed) && (life->wait_status == 0 || killed);
    if (!harmless)
        deaths_record_exit(self, stage);
    stage->life.state = STAGE_DOWN;
    stage->life.peer.bytes = 0;
}

static bool ranks_have_left(const Supervisor *self)
{
    for (int row = ROW_TRAINER; row < self->stage_count; row++)
        if (self->stages[row].life.state != STAGE_DOWN || !self->stages[row].life.done)
            return false;
    return true;
}

/* What it means that all ranks have exited of their own accord. */
static void note_completion(Supervisor *self)
{
    if (!ranks_may_work(self) || !ranks_have_left(self))
        return;
    if (supervisor_follows(self))
        self->raised[EVENT_LOST] = true; /* only the leader knows what comes next */
    else if (self->brief->mode == MODE_CHECK)
        self->raised[EVENT_FINISHED] = self->job->loader_result != NULL;
    else if (self->state == RUN_WORKING || self->complete)
        self->raised[EVENT_FINISHED] = true;
}

bool stages_tend(Supervisor *self)
{
    bool buried = false;
    for (int row = 0; row < self->stage_count; row++) {
        Stage *stage = &self->stages[row];
        StageState state = stage->life.state;
        if (state == STAGE_DOWN && stage->wanted && self->now >= stage->not_before) {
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
