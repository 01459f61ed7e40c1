/* What to send, in which order, and what to delete. */
#include "checkpointer/upload.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "base/safetensors.h"
#include "checkpointer/store.h"
#include "ipc/control.h"
#include "storage/mirror/depot.h"
#include "storage/mirror/holdings.h"

typedef struct {
    Uploads *uploads;
    const char *mirror;
    Holdings here;
    Holdings there;
    Safetensors newest; /* these two are held open, since newer ones may replace them meanwhile */
    int best;
} Round;

/* The caller frees it. */
static char *step_name(int64_t step)
{
    char *path = run_folder_step_path("", step);
    return memmove(path, path + 1, strlen(path));
}

static Status allow(void *context)
{
    Uploads *uploads = context;
    return lease_renew(uploads->policy->mirror, uploads->lease, &uploads->is_lost);
}

static Status send_open(const Round *round, const char *name, int descriptor)
{
    struct stat facts;
    if (fstat(descriptor, &facts) != 0)
        return FAIL_ERRNO(errno, "cannot read %s", name);
    char *state =
        string_format("%llu %lld %lld.%ld", (unsigned long long)facts.st_ino, (long long)facts.st_size,
                      (long long)facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec);
    bool is_there =
        holdings_find(&round->there, name) && strcmp(control_text(round->uploads->sent, name), state) == 0;
    char *path = path_join(round->mirror, name);
    Shipment shipment = {descriptor, (uint64_t)facts.st_size, name, allow, round->uploads};
    Status status = is_there ? STATUS_OK : depot_of(round->mirror)->send(&shipment, path);
    json_object_set_new(round->uploads->sent, name, json_string(status == STATUS_OK ? state : ""));
    free(path);
    free(state);
    return status;
}

static Status open_here(const Round *round, const char *name, int *descriptor)
{
    char *path = path_join(round->uploads->folder, name);
    Status status = file_open(path, descriptor);
    free(path);
    return status;
}

static Status send_named(const Round *round, const char *name)
{
    int descriptor = -1;
    TRY(open_here(round, name, &descriptor));
    Status status = send_open(round, name, descriptor);
    close(descriptor);
    return status;
}

static Status remove_named(const Round *round, const char *name)
{
    TRY(allow(round->uploads));
    char *path = path_join(round->mirror, name);
    Status status = depot_of(round->mirror)->remove(path);
    free(path);
    return status;
}

static Status for_step(Status (*action)(const Round *, const char *), const Round *round, int64_t step)
{
    char *name = step_name(step);
    Status status = action(round, name);
    free(name);
    return status;
}

/* Event files that only the mirror has are of steps that a lost machine made in vain. */
static Status send_records(const Round *round)
{
    const Contents *here = &round->here.top;
    const Contents *there = &round->there.top;
    for (size_t i = 0; i < here->count; i++) {
        const char *name = contents_name(here, &here->items[i]);
        if (holdings_is_record(name) || strcmp(name, RUN_SETTINGS) == 0)
            TRY(send_named(round, name));
    }
    for (size_t i = 0; i < there->count; i++) {
        const char *name = contents_name(there, &there->items[i]);
        if (run_folder_is_events(name) && !contents_find(here, name))
            TRY(remove_named(round, name));
    }
    return STATUS_OK;
}

static bool has_step(const Holdings *holdings, int64_t step)
{
    for (size_t i = 0; i < holdings->step_count; i++)
        if (holdings->steps[i] == step)
            return true;
    return false;
}

/* Retention goes by the steps of both places, because a new machine has only the newest of the old ones. */
static Status retain(const Round *round, int64_t newest)
{
    const CheckpointSettings *policy = round->uploads->policy;
    const char *epoch_steps = safetensors_metadata(&round->newest, CHECKPOINT_EPOCH_STEPS);
    int64_t period = policy->keep_every_epochs * strtoll(epoch_steps ? epoch_steps : "0", NULL, 10);
    int64_t *steps = memory_new(round->here.step_count + round->there.step_count, sizeof *steps);
    size_t count = round->there.step_count;
    memcpy(steps, round->there.steps, count * sizeof *steps);
    for (size_t i = 0; i < round->here.step_count; i++)
        if (!has_step(&round->there, round->here.steps[i]))
            steps[count++] = round->here.steps[i];
    run_folder_sort_steps(steps, count);

    Status status = STATUS_OK;
    int64_t kept = 1;
    for (size_t i = count; i-- > 0 && status == STATUS_OK;) {
        bool is_there = has_step(&round->there, steps[i]);
        if (steps[i] >= newest)
            continue;
        if (store_is_spared(steps, i, period)) {
            status = is_there ? STATUS_OK : for_step(send_named, round, steps[i]);
            kept++;
        } else if (is_there && kept++ >= policy->keep) {
            status = for_step(remove_named, round, steps[i]);
        }
    }
    free(steps);
    return status;
}

/* Each file is opened or listed after those that must not get ahead of it. */
static Status take_stock(Round *round)
{
    const char *folder = round->uploads->folder;
    TRY(holdings_list(folder, &round->here));
    if (round->here.step_count > 0) {
        char *path = run_folder_step_path(folder, holdings_newest(&round->here));
        Status status = safetensors_open(path, &round->newest);
        free(path);
        TRY(status);
    }
    if (folder_holds(folder, RUN_BEST))
        TRY(open_here(round, RUN_BEST, &round->best));
    contents_free(&round->here.top);
    return folder_depot.list(folder, &round->here.top);
}

static void sweep(const Round *round)
{
    char *checkpoints = path_join(round->mirror, RUN_CHECKPOINTS);
    depot_of(round->mirror)->sweep(round->mirror);
    depot_of(round->mirror)->sweep(checkpoints);
    free(checkpoints);
}

static Status perform(Round *round, int64_t *step)
{
    TRY(take_stock(round));
    if (!holdings_can_continue(&round->here))
        return STATUS_OK;
    TRY(allow(round->uploads));
    if (!round->uploads->is_swept)
        sweep(round);
    TRY(holdings_list(round->mirror, &round->there));
    TRY(send_records(round));
    if (round->best >= 0)
        TRY(send_open(round, RUN_BEST, round->best));
    if (round->here.step_count == 0)
        return STATUS_OK;
    *step = holdings_newest(&round->here);
    char *name = step_name(*step);
    Status status = send_open(round, name, round->newest.descriptor);
    free(name);
    return status == STATUS_OK ? retain(round, *step) : status;
}

Status upload_round(Uploads *uploads, int64_t *step)
{
    Round round = {uploads, uploads->policy->mirror, .best = -1};
    *step = 0;
    Status status = perform(&round, step);
    uploads->is_swept = status == STATUS_OK && (uploads->is_swept || holdings_can_continue(&round.here));
    if (round.newest.path)
        safetensors_close(&round.newest);
    if (round.best >= 0)
        close(round.best);
    holdings_free(&round.here);
    holdings_free(&round.there);
    return status;
}
