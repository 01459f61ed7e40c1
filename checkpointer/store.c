/* Writing checkpoints into the run folder, and deleting old ones. */
#include "checkpointer/store.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "ipc/control.h"
#include "ipc/stage/beat.h"
#include "ipc/stage/notice.h"

void store_sweep(const char *folder)
{
    char *checkpoints = path_join(folder, RUN_CHECKPOINTS);
    folder_sweep(checkpoints);
    free(checkpoints);
}

static Status write_file(const Deposit *deposit, const char *path)
{
    char *folder = path_folder(path);
    Status status = folder_make(folder);
    free(folder);
    TRY(status);
    TRY(checkpoint_write(path, deposit->state, deposit->metadata, stage_beat));
    run_folder_mark_checkpointed(deposit->folder);
    return STATUS_OK;
}

static double score_from(const char *text)
{
    return text && text[0] ? strtod(text, NULL) : NAN;
}

static bool has_same(const Deposit *deposit, const Checkpoint *checkpoint, const char *key)
{
    const char *stored = checkpoint_metadata(checkpoint, key);
    return stored && strcmp(stored, control_text(deposit->metadata, key)) == 0;
}

/* A score of another metric is no rival. */
static bool beats(const Deposit *deposit, const Checkpoint *holder)
{
    double score = score_from(control_text(deposit->metadata, CHECKPOINT_SCORE));
    double record = score_from(checkpoint_metadata(holder, CHECKPOINT_SCORE));
    if (isnan(record) || !has_same(deposit, holder, CHECKPOINT_BEST_TAG))
        return true;
    bool lower_wins = strcmp(control_text(deposit->metadata, CHECKPOINT_BEST_MODE), "min") == 0;
    return lower_wins ? score < record : score > record;
}

static Status should_replace(const Deposit *deposit, const char *path, bool *replace)
{
    *replace = !isnan(score_from(control_text(deposit->metadata, CHECKPOINT_SCORE)));
    if (!*replace || (access(path, F_OK) != 0 && errno == ENOENT))
        return STATUS_OK;
    Checkpoint *holder = NULL;
    Status status = checkpoint_open(path, &holder);
    if (status == STATUS_DAMAGED) {
        stage_notice("%s; it is renamed aside", error_message());
        return run_folder_set_aside(path);
    }
    TRY(status);
    *replace = beats(deposit, holder);
    checkpoint_close(holder);
    return STATUS_OK;
}

/* `best` shares no blocks with a step file, so that one bad sector cannot take both. */
Status store_best(const Deposit *deposit, bool *written)
{
    char *path = path_join(deposit->folder, RUN_BEST);
    bool replace = false;
    Status status = should_replace(deposit, path, &replace);
    if (status == STATUS_OK && replace)
        status = write_file(deposit, path);
    *written = replace && status == STATUS_OK;
    free(path);
    return status;
}

bool store_is_spared(const int64_t *steps, size_t index, int64_t period)
{
    return period > 0 && steps[index] / period > (index ? steps[index - 1] / period : 0);
}

static void delete_old(const Deposit *deposit)
{
    const char *folder = deposit->folder;
    const CheckpointSettings *policy = deposit->policy;
    int64_t epoch_steps = strtoll(control_text(deposit->metadata, CHECKPOINT_EPOCH_STEPS), NULL, 10);
    int64_t *steps = NULL;
    size_t count = 0;
    if (run_folder_steps(folder, &steps, &count) != STATUS_OK)
        stage_log("%s", error_message());
    while (count > 0 && steps[count - 1] > deposit->step)
        count--;
    for (size_t i = 0; i + (size_t)policy->keep < count; i++) {
        char *path = run_folder_step_path(folder, steps[i]);
        if (!store_is_spared(steps, i, policy->keep_every_epochs * epoch_steps) && unlink(path) != 0)
            stage_log("cannot delete %s: %s", path_name(path), strerror(errno));
        free(path);
    }
    free(steps);
}

Status store_step(const Deposit *deposit)
{
    char *path = run_folder_step_path(deposit->folder, deposit->step);
    char *last = path_join(deposit->folder, RUN_LAST);
    Status status = write_file(deposit, path);
    if (status == STATUS_OK)
        status = file_link(path, last);
    if (status == STATUS_OK)
        delete_old(deposit);
    free(path);
    free(last);
    return status;
}
