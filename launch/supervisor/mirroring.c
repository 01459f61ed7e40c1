/* All that is done here comes before the first stage starts or after the last has ended, so it may take its
 * time. */
#include "launch/supervisor/mirroring.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/run_folder.h"
#include "ipc/control.h"
#include "launch/console.h"
#include "launch/record.h"
#include "storage/mirror/depot.h"
#include "storage/policy.h"

static const double LONGEST_LOOK_SECONDS = 1;
static const double RELEASE_SECONDS = 2; /* a lease that cannot be let go runs out by itself */

enum { MOST_CLAIMS = 8 };

static const char *mirror_of(const Mirroring *self)
{
    return self->settings->checkpoint.mirror;
}

/* ---- The lease ---- */

static void describe_place(const Mirroring *self, char place[LEASE_PLACE_BYTES])
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    char *whole = string_format("%s:%s", host, self->settings->run.dir);
    char *valid = text_valid(whole);
    snprintf(place, LEASE_PLACE_BYTES, "%s", valid);
    free(valid);
    free(whole);
}

/* Returns once the lease is free or has run out, with the record as it then stands. */
static Status await_lease(const Mirroring *self, Lease *lease)
{
    const Lease first = *lease;
    console_notice("the mirror is held by a launch in %s; waiting up to %g s to see whether that is alive",
                   first.place, first.seconds);
    for (double start = clock_now(); lease->holder[0] && clock_now() - start < first.seconds;) {
        clock_sleep(fmin(first.seconds / (2 * LEASE_RENEWALS_A_TERM), LONGEST_LOOK_SECONDS));
        TRY(lease_read(mirror_of(self), lease));
        if (lease->holder[0] && strcmp(lease->version, first.version) != 0)
            return FAIL(STATUS_BAD_INPUT,
                        "%s is in use by the live run in %s; stop that, or name another mirror",
                        mirror_of(self), lease->place);
    }
    return STATUS_OK;
}

static Status check_belonging(const Mirroring *self, const Lease *lease, const char *own_run,
                              const Checkpoint *own)
{
    const Holdings *found = &self->found;
    bool has_run = holdings_can_continue(found);
    if (!lease->run[0] &&
        (has_run || holdings_find(found, RUN_SETTINGS) || holdings_find(found, RUN_METRICS)))
        return FAIL(STATUS_BAD_INPUT,
                    "%s is no mirror, and holds files that one would overwrite; name an empty place",
                    mirror_of(self));
    if (has_run && self->launch->fresh)
        return FAIL(STATUS_BAD_INPUT,
                    "%s holds a run, and --fresh erases none; empty it, or name another mirror",
                    mirror_of(self));
    if (has_run && own && strcmp(lease->run, own_run) != 0)
        return FAIL(
            STATUS_BAD_INPUT,
            "%s holds another run than %s; name another mirror, or another run.dir to continue that run",
            mirror_of(self), path_brief(self->settings->run.dir));
    return STATUS_OK;
}

/* With the lock of the holder's own folder, we know that it is dead and need not wait. */
static Status try_claim(Mirroring *self, const char *own_run, bool has_lock, const Checkpoint *own)
{
    char place[LEASE_PLACE_BYTES];
    describe_place(self, place);
    Lease *lease = &self->lease;
    char holder[LEASE_ID_BYTES];
    memcpy(holder, lease->holder, sizeof holder);
    TRY(lease_read(mirror_of(self), lease));
    bool is_ours = strcmp(lease->holder, holder) == 0; /* the answer to the last try was lost */
    if (lease->holder[0] && !is_ours && !(has_lock && strcmp(lease->place, place) == 0))
        TRY(await_lease(self, lease));
    holdings_free(&self->found);
    TRY(holdings_list(mirror_of(self), &self->found));
    TRY(check_belonging(self, lease, own_run, own));

    if (!holdings_can_continue(&self->found) && own && own_run[0])
        snprintf(lease->run, sizeof lease->run, "%s", own_run);
    else if (!holdings_can_continue(&self->found))
        lease_draw_id(lease->run);
    memcpy(lease->holder, holder, sizeof holder);
    memcpy(lease->place, place, sizeof place);
    lease->seconds = self->settings->checkpoint.lease_seconds;
    return lease_write(mirror_of(self), lease, &self->is_held);
}

Status mirroring_claim(Mirroring *self, const char *folder, const Checkpoint *own)
{
    if (!mirror_of(self)[0])
        return STATUS_OK;
    storage_configure((StoragePolicy){self->settings->run.outage_seconds, .notice = console_notice_text});
    json_t *mark = folder ? record_read(folder, LEASE_FILE) : NULL;
    lease_draw_id(self->lease.holder);
    Status status = STATUS_OK;
    for (int claims = 0; status == STATUS_OK && !self->is_held; claims++)
        status = claims < MOST_CLAIMS
                     ? try_claim(self, control_text(mark, "run"), folder != NULL, own)
                     : FAIL(STATUS_FAILED, "other launches keep claiming %s", mirror_of(self));
    json_decref(mark);
    if (status != STATUS_OK)
        return status == STATUS_BAD_INPUT ? launch_locate(self->launch, "checkpoint.mirror") : status;
    char *text = lease_format(&self->lease);
    snprintf(self->launch->brief.lease, sizeof self->launch->brief.lease, "%s", text);
    free(text);
    return STATUS_OK;
}

void mirroring_close(Mirroring *self)
{
    if (self->is_held) {
        storage_configure((StoragePolicy){.outage_seconds = RELEASE_SECONDS});
        if (lease_release(mirror_of(self), &self->lease) != STATUS_OK)
            console_log("%s", error_message());
    }
    self->is_held = false;
    holdings_free(&self->found);
}

/* ---- Bringing a run back ---- */

bool mirroring_is_ahead(const Mirroring *self, const Checkpoint *own)
{
    return own ? holdings_newest(&self->found) > checkpoint_step(own) : holdings_can_continue(&self->found);
}

Status mirroring_mark(const Mirroring *self, const char *folder)
{
    return self->is_held ? record_write(folder, LEASE_FILE, json_pack("{ss}", "run", self->lease.run))
                         : STATUS_OK;
}

/* A download may take longer than a term. */
static Status fetch(const Mirroring *self, const char *folder, const char *name)
{
    TRY(lease_renew(mirror_of(self), &self->lease, &(bool){false}));
    char *source = path_join(mirror_of(self), name);
    char *target = path_join(folder, name);
    FileWriter writer;
    Status status = file_begin(target, &writer);
    if (status == STATUS_OK)
        status = file_finish(&writer, depot_of(source)->fetch(source, &writer));
    free(target);
    free(source);
    return status;
}

/* A damaged one stays, for the resume to tell of. */
static Status fetch_step(const Mirroring *self, const char *folder, int64_t step, bool *is_sound)
{
    char *path = run_folder_step_path(folder, step);
    Status status = fetch(self, folder, path_within(path, folder));
    Checkpoint *checkpoint = NULL;
    *is_sound = status == STATUS_OK && checkpoint_open(path, &checkpoint) != STATUS_DAMAGED;
    checkpoint_close(checkpoint);
    free(path);
    return status;
}

/* In the order in which they were sent, and for the same reason. */
Status mirroring_restore(const Mirroring *self, const char *folder)
{
    const Holdings *found = &self->found;
    console_notice("fetching the run from its mirror, %s", path_brief(mirror_of(self)));
    TRY(mirroring_mark(self, folder));
    for (size_t i = 0; i < found->top.count; i++) {
        const char *name = contents_name(&found->top, &found->top.items[i]);
        if (holdings_is_record(name))
            TRY(fetch(self, folder, name));
    }
    if (found->has_best)
        TRY(fetch(self, folder, RUN_BEST));
    bool is_sound = false;
    size_t left = found->step_count;
    while (left > 0 && !is_sound)
        TRY(fetch_step(self, folder, found->steps[--left], &is_sound));
    /* The damaged ones are kept here. There they would put the mirror ahead of every launch. */
    while (is_sound && ++left < found->step_count) {
        char *path = run_folder_step_path(mirror_of(self), found->steps[left]);
        Status status = depot_of(path)->remove(path);
        free(path);
        TRY(status);
    }
    return STATUS_OK;
}

/* ---- While the run goes on ---- */

void mirroring_hear(Mirroring *self, const json_t *message)
{
    if (control_is(message, "mirrored")) {
        self->has_reported = true;
        self->sequence = (uint64_t)control_integer(message, "sequence");
        self->step = control_integer(message, "step");
        return;
    }
    self->is_held = false;
    lifecycle_fail(self->run, FAIL(STATUS_FAILED, "%s, so this one ends", control_text(message, "text")));
}

bool mirroring_lags(const Mirroring *self, uint64_t durable)
{
    return self->is_held && (!self->has_reported || self->sequence < durable);
}
