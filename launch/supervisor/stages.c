/* The table of stages: telling, dismissing, killing and reaping their processes. */
#include "launch/supervisor/stages.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

void stages_create(Stages *self, const Brief *brief)
{
    static const char *const PROGRAMS[] = {[ROW_LOADER] = "loader",
                                           [ROW_LOGGER] = "logger",
                                           [ROW_CHECKPOINTER] = "checkpointer",
                                           [ROW_TRAINER] = "trainer"};
    self->count = ROW_TRAINER + brief->local_ranks;
    for (int row = 0; row < self->count; row++) {
        Stage *stage = &self->rows[row];
        *stage = (Stage){.program = PROGRAMS[row < ROW_TRAINER ? row : ROW_TRAINER], .row = row};
        stage->child = CHILD_NONE;
        if (row < ROW_TRAINER)
            snprintf(stage->name, sizeof stage->name, "%s", stage->program);
        else
            snprintf(stage->name, sizeof stage->name, "trainer.%d", brief->first_rank + row - ROW_TRAINER);
    }
}

void stages_destroy(Stages *self)
{
    for (int row = 0; row < self->count; row++)
        child_close(&self->rows[row].child);
}

bool stages_all(const Stages *self, int first, StageState state)
{
    for (int row = first; row < self->count; row++)
        if (self->rows[row].life.state != state)
            return false;
    return true;
}

bool stages_all_ready(const Stages *self)
{
    for (int row = 0; row < ROW_TRAINER; row++)
        if (self->rows[row].wanted && self->rows[row].life.state != STAGE_READY)
            return false;
    return stages_all(self, ROW_TRAINER, STAGE_READY);
}

void stages_tell(Stages *self, Stage *stage, json_t *message)
{
    if (stage->life.peer.bytes == 0) {
        json_decref(message);
        return;
    }
    listener_send(self->listener, &stage->life.peer, message);
    bell_ring(board_bell(self->board, stage->row));
}

void stages_kill(Stages *self, Stage *stage)
{
    if (!stage->child.pid)
        return;
    /* One that has already let go of its row is dying of something else, and may be the one to blame. */
    if (stage->life.state < STAGE_DESCRIBED || board_alive(self->board, stage->row))
        stage->life.written_off = true;
    kill(stage->child.pid, SIGKILL);
}

void stages_dismiss(Stages *self, Stage *stage)
{
    if (stage->life.dismissed || stage->life.done || !stage->child.pid)
        return;
    stage->life.dismissed = true;
    if (stage->life.state < STAGE_STARTED || child_condition(&stage->child) == 'T')
        stages_kill(self, stage);
    else
        stages_tell(self, stage, control_message("finish", "{}"));
}

void stages_reap(Stages *self, Mode mode)
{
    for (int row = 0; row < self->count; row++) {
        Stage *stage = &self->rows[row];
        if (!stage->child.pid || waitpid(stage->child.pid, &stage->life.wait_status, WNOHANG) <= 0)
            continue;
        stage->child.pid = 0;
        stage->life.state = STAGE_EXITED;
        /* Outside training, rank 0 reports for all. */
        if (mode != MODE_TRAIN && row > ROW_TRAINER && stage->life.wait_status == 0)
            stage->life.done = true;
    }
    for (int row = 0; row < self->count; row++)
        child_read(&self->rows[row].child);
}

Stage *stages_find(Stages *self, const ControlPeer *peer)
{
    for (int row = 0; row < self->count; row++)
        if (control_same_peer(&self->rows[row].life.peer, peer))
            return &self->rows[row];
    return NULL;
}

/* The generation tells a stage's present process from an earlier one whose greeting was under way. */
void stages_greet(Stages *self, const ControlPeer *peer, const json_t *hello)
{
    for (int row = 0; row < self->count; row++) {
        Life *life = &self->rows[row].life;
        if (life->state == STAGE_SPAWNED && life->generation == control_integer(hello, "generation") &&
            strcmp(self->rows[row].name, control_text(hello, "name")) == 0) {
            life->state = STAGE_GREETED;
            life->peer = *peer;
        }
    }
}
