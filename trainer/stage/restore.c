/* Loading the state from a snapshot, a checkpoint or the seed. */
#include "trainer/stage/restore.h"

#include <stdlib.h>

#include "base/path.h"
#include "ipc/snapshot.h"
#include "ipc/stage/life.h"
#include "ipc/stage/notice.h"
#include "ipc/stage/row.h"
#include "trainer/stage/exchange.h"

static Status from_snapshot(Rank *rank, Progress *progress, bool *found)
{
    int descriptor = rank->brief->descriptors.snapshots;
    *found = false;
    if (descriptor < 0 || segment_is_empty(descriptor))
        return STATUS_OK;
    Snapshots snapshots;
    TRY(snapshots_open(descriptor, NULL, &snapshots));

    const State *state = learner_state(rank->learner);
    Snapshot newest;
    Status status = STATUS_OK;
    *found = snapshot_newest(&snapshots, &newest);
    if (*found && snapshots.sizes.state_bytes != state->bytes + sizeof *progress) {
        status = stage_final(FAIL(STATUS_FAILED, "the snapshot in memory is of another model"));
    } else if (*found) {
        memcpy(progress, (char *)newest.state + state->bytes, sizeof *progress);
        status = backend_copy_now(rank->backend, COPY_TO_DEVICE, state->memory, newest.state, state->bytes);
    }
    snapshots_close(&snapshots);
    return status;
}

static Status from_checkpoint(const Brief *brief, StateView state, Progress *progress)
{
    StateTensor tensors[PROGRESS_TENSORS];
    progress_tensors(0, tensors);
    Checkpoint *checkpoint = NULL;
    TRY(checkpoint_open(brief->checkpoint, &checkpoint));
    Status status = checkpoint_read(checkpoint, state);
    if (status == STATUS_OK)
        status = checkpoint_read(checkpoint, (StateView){tensors, PROGRESS_TENSORS, progress});
    checkpoint_close(checkpoint);
    if (brief->forget_best) {
        progress->best_step = 0;
        progress->best_score = 0;
    }
    return status;
}

static Status from_seed(const Rank *rank, void *block)
{
    bool head_is_new = false;
    TRY(learner_starting_state(rank->learner, rank->brief->weights, block, &head_is_new));
    const ModelSettings *model = &rank->settings->model;
    const Adaptable *adaptable = learner_state(rank->learner)->adaptable;
    if (head_is_new && !adaptable->addition[0]) /* on a backbone, a new head goes without saying */
        stage_notice("%s has no \"%s\" for %d classes, so that layer starts afresh",
                     model->weights[0] ? model->weights : path_name(settings_network_file(rank->settings)),
                     adaptable->heads[0], rank->context.dataset->class_count);
    return STATUS_OK;
}

/* Builds the state in host memory: in place if that is where it lives. */
static Status from_files(Rank *rank, Progress *progress)
{
    const State *state = learner_state(rank->learner);
    bool in_place = rank->backend->table->host_memory;
    StateView view = {state->tensors, state->tensor_count, in_place ? state->memory : malloc(state->bytes)};
    if (!view.block)
        return FAIL(STATUS_FAILED, "there is no memory for %zu bytes of weights", state->bytes);

    stage_set_wait(WAIT_DISK);
    Status status = STATUS_OK;
    if (rank->brief->checkpoint[0]) {
        memset(view.block, 0, state->bytes);
        status = from_checkpoint(rank->brief, view, progress);
    } else {
        status = from_seed(rank, view.block);
    }
    if (status == STATUS_OK)
        status = learner_check_state(rank->learner, view.block);
    stage_set_wait(WAIT_NONE);

    if (!in_place) {
        if (status == STATUS_OK)
            status = backend_copy_now(rank->backend, COPY_TO_DEVICE, state->memory, view.block, state->bytes);
        free(view.block);
    }
    return status;
}

Status restore_state(Rank *rank, Progress *progress, bool *on_disk)
{
    *progress = (Progress){0};
    TRY(learner_allocate(rank->learner));
    bool has_snapshot = false;
    if (rank->context.rank == 0) {
        TRY(from_snapshot(rank, progress, &has_snapshot));
        if (!has_snapshot)
            TRY(from_files(rank, progress));
    }
    if (on_disk)
        *on_disk = rank->brief->checkpoint[0] && !has_snapshot;
    return STATUS_OK;
}

Status restore_other_ranks(Rank *rank, Progress *progress)
{
    const State *state = learner_state(rank->learner);
    TRY(exchange_broadcast(rank, state->memory, state->bytes));
    return exchange_follow(rank, progress, sizeof *progress);
}

Status restore_for_inference(Rank *rank, int64_t *step)
{
    Progress progress;
    TRY(restore_state(rank, &progress, NULL));
    TRY(rank_start(rank));
    stage_ready(progress.step);
    stage_set_phase(PHASE_VALIDATING);
    if (step)
        *step = progress.step;
    return STATUS_OK;
}
